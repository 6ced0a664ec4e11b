find_package(OpenMP REQUIRED COMPONENTS CXX)
find_package(Threads REQUIRED)
find_path(FMT_INCLUDE_DIR fmt/core.h REQUIRED)
find_path(XBYAK_INCLUDE_DIR xbyak/xbyak.h REQUIRED)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)

# The objects with their private headers, for the tests that look inside the library.
add_library(lanewise_internal OBJECT ${sources})
target_include_directories(lanewise_internal PUBLIC . ${PROJECT_SOURCE_DIR}/include)
target_include_directories(lanewise_internal SYSTEM PUBLIC ${FMT_INCLUDE_DIR} ${XBYAK_INCLUDE_DIR})
target_link_libraries(lanewise_internal PUBLIC OpenMP::OpenMP_CXX Threads::Threads ${CMAKE_DL_LIBS})
target_compile_options(lanewise_internal PRIVATE -ffp-contract=off)
set_source_files_properties(api/machine.cpp PROPERTIES
                            COMPILE_DEFINITIONS LANEWISE_VERSION="${PROJECT_VERSION}")
set_target_properties(lanewise_internal PROPERTIES
                      POSITION_INDEPENDENT_CODE ON
                      CXX_VISIBILITY_PRESET hidden
                      VISIBILITY_INLINES_HIDDEN ON)

lanewise_precompile(lanewise_internal <fmt/core.h>)
set_source_files_properties(core/text.cpp PROPERTIES SKIP_PRECOMPILE_HEADERS ON)

add_library(lanewise $<TARGET_OBJECTS:lanewise_internal>)
add_library(lanewise::lanewise ALIAS lanewise)
target_include_directories(lanewise PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>)
target_compile_features(lanewise PUBLIC cxx_std_20)
target_link_libraries(lanewise PRIVATE OpenMP::OpenMP_CXX Threads::Threads ${CMAKE_DL_LIBS})
target_link_options(lanewise PRIVATE LINKER:-Bsymbolic-functions)
set_target_properties(lanewise PROPERTIES
                      VERSION ${PROJECT_VERSION}
                      SOVERSION ${PROJECT_VERSION_MAJOR})
