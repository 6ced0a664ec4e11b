find_package(OpenMP REQUIRED COMPONENTS CXX)
find_package(Threads REQUIRED)

function(lanewise_find_header variable header package)
    find_path(${variable} ${header})
    if(NOT EXISTS "${${variable}}/${header}")
        message(FATAL_ERROR "Lanewise needs the header ${header}. Install ${package} or its like, "
                            "or set ${variable} to the folder that holds it.")
    endif()
endfunction()

lanewise_find_header(FMT_INCLUDE_DIR fmt/core.h libfmt-dev)
lanewise_find_header(XBYAK_INCLUDE_DIR xbyak/xbyak.h libxbyak-dev)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
list(FILTER sources EXCLUDE REGEX "/src/dnnl/[^/]*$")

# Checks and generators run only while a plan is made, and are built for size.
set(planning_sources ${sources})
list(FILTER planning_sources INCLUDE REGEX "/src/(api|c_api|ops|cpu/kernels|gpu/(access|ir|kernels|opencl|cuda))/[^/]*$")
set(matmul_choices brgemm.cpp few_columns.cpp gemv_scheme.cpp strategies.cpp)
list(TRANSFORM matmul_choices PREPEND ${CMAKE_CURRENT_SOURCE_DIR}/cpu/matmul/)
list(APPEND planning_sources ${matmul_choices})
list(FILTER planning_sources EXCLUDE REGEX "/src/(api/(run|binding|microkernel)|ops/(window|footprint))[.]cpp$")
list(REMOVE_ITEM sources ${planning_sources})

# The objects with their private headers, for the tests that look inside the library.
add_library(lanewise_internal OBJECT ${sources})
add_library(lanewise_planning OBJECT ${planning_sources})
foreach(part lanewise_internal lanewise_planning)
    target_include_directories(${part} PUBLIC . ${PROJECT_SOURCE_DIR}/include)
    target_include_directories(${part} SYSTEM PUBLIC ${FMT_INCLUDE_DIR} ${XBYAK_INCLUDE_DIR})
    target_link_libraries(${part} PUBLIC OpenMP::OpenMP_CXX Threads::Threads ${CMAKE_DL_LIBS})
    target_compile_options(${part} PRIVATE -ffp-contract=off)
    set_target_properties(${part} PROPERTIES
                          POSITION_INDEPENDENT_CODE ON
                          CXX_VISIBILITY_PRESET hidden
                          VISIBILITY_INLINES_HIDDEN ON)
    lanewise_precompile(${part} <fmt/core.h>)
endforeach()
target_compile_options(lanewise_planning PRIVATE $<$<NOT:$<CONFIG:Debug>>:-Os>)
target_sources(lanewise_internal INTERFACE $<TARGET_OBJECTS:lanewise_planning>)
set_source_files_properties(api/machine.cpp PROPERTIES
                            COMPILE_DEFINITIONS LANEWISE_VERSION="${PROJECT_VERSION}")
set_source_files_properties(core/text.cpp PROPERTIES SKIP_PRECOMPILE_HEADERS ON)

# What a program must link beside the static library, even if it is written in C.
set(dependencies ${OpenMP_CXX_LIB_NAMES} ${CMAKE_CXX_IMPLICIT_LINK_LIBRARIES} ${CMAKE_DL_LIBS} pthread)
list(REMOVE_ITEM dependencies c gcc gcc_s)
list(REMOVE_DUPLICATES dependencies)
set(LANEWISE_STATIC_DEPENDENCIES ${dependencies} PARENT_SCOPE)

# lanewise_add_library(<target> <name in lanewise::> [STATIC])
function(lanewise_add_library target name)
    add_library(${target} ${ARGN} $<TARGET_OBJECTS:lanewise_internal> $<TARGET_OBJECTS:lanewise_planning>)
    add_library(lanewise::${name} ALIAS ${target})
    target_include_directories(${target} PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>)
    target_compile_features(${target} PUBLIC cxx_std_20)
    target_link_libraries(${target} PRIVATE $<BUILD_INTERFACE:OpenMP::OpenMP_CXX> ${dependencies})
    set_target_properties(${target} PROPERTIES OUTPUT_NAME lanewise EXPORT_NAME ${name})
endfunction()

lanewise_add_library(lanewise lanewise)
# With nodelete, dlclose leaves the library in place. OpenMP's idle threads would crash if their
# runtime went with it, and its cache of kernels would leak each time.
target_link_options(lanewise PRIVATE LINKER:-Bsymbolic-functions,--gc-sections,-z,nodelete
                    LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
set_target_properties(lanewise PROPERTIES
                      LINK_DEPENDS ${CMAKE_CURRENT_SOURCE_DIR}/exports.map
                      VERSION ${PROJECT_VERSION}
                      SOVERSION ${PROJECT_VERSION_MAJOR})
if(BUILD_SHARED_LIBS AND LANEWISE_BUILD_STATIC)
    lanewise_add_library(lanewise_static static STATIC)
endif()

if(LANEWISE_BUILD_DNNL)
    add_subdirectory(dnnl)
endif()
