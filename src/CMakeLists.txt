find_package(OpenMP REQUIRED COMPONENTS CXX)
find_package(Threads REQUIRED)
find_path(FMT_INCLUDE_DIR fmt/core.h REQUIRED)
find_path(XBYAK_INCLUDE_DIR xbyak/xbyak.h REQUIRED)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
list(FILTER sources EXCLUDE REGEX "/src/dnnl/[^/]*$")

# Checks and generators run only while a plan is made, and are built for size.
set(planning_sources ${sources})
list(FILTER planning_sources INCLUDE REGEX "/src/(api|c_api|ops|cpu/kernels|gpu/(access|ir|kernels|opencl|cuda))/[^/]*$")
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

add_library(lanewise $<TARGET_OBJECTS:lanewise_internal> $<TARGET_OBJECTS:lanewise_planning>)
add_library(lanewise::lanewise ALIAS lanewise)
target_include_directories(lanewise PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>)
target_compile_features(lanewise PUBLIC cxx_std_20)
target_link_libraries(lanewise PRIVATE OpenMP::OpenMP_CXX Threads::Threads ${CMAKE_DL_LIBS})
target_link_options(lanewise PRIVATE LINKER:-Bsymbolic-functions)
set_target_properties(lanewise PROPERTIES
                      VERSION ${PROJECT_VERSION}
                      SOVERSION ${PROJECT_VERSION_MAJOR})

add_subdirectory(dnnl)
