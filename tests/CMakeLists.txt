# support/settings.hpp lists the environment variables that narrow or scale a run.

find_package(Threads REQUIRED)

# Test code is mostly assertions, which take far longer to optimise than to run.
if(NOT CMAKE_BUILD_TYPE STREQUAL "Debug")
    add_compile_options(-Og)
endif()

if(CMAKE_CROSSCOMPILING)
    set(GOOGLETEST_SOURCES /usr/src/googletest/googletest CACHE PATH "GoogleTest's sources")
    add_library(gtest_main STATIC ${GOOGLETEST_SOURCES}/src/gtest-all.cc
                                  ${GOOGLETEST_SOURCES}/src/gtest_main.cc)
    target_include_directories(gtest_main SYSTEM PUBLIC ${GOOGLETEST_SOURCES}/include
                                                 PRIVATE ${GOOGLETEST_SOURCES})
    target_compile_options(gtest_main PRIVATE -w -O0)
    target_link_libraries(gtest_main PUBLIC Threads::Threads)
    add_library(GTest::gtest_main ALIAS gtest_main)
else()
    find_package(GTest REQUIRED)
endif()

# It uses the public API alone, and leaves it to each executable to link the library.
file(GLOB support_sources CONFIGURE_DEPENDS support/*.cpp)
add_library(test_support STATIC ${support_sources})
target_include_directories(test_support PUBLIC . ${PROJECT_SOURCE_DIR}/include)
target_link_libraries(test_support PUBLIC GTest::gtest_main Threads::Threads)
target_compile_options(test_support PRIVATE $<$<NOT:$<CONFIG:Debug>>:-O1>)
if(NOT CMAKE_BUILD_TYPE STREQUAL "Debug")
    # The references and the conversions of elements, which a test spends a third of its time in.
    foreach(name array buffer epilogue expected numbers products)
        set_source_files_properties(support/${name}.cpp PROPERTIES SKIP_PRECOMPILE_HEADERS ON
                                    COMPILE_OPTIONS "-O2;-ftree-vectorize")
    endforeach()
endif()
lanewise_precompile(test_support <gtest/gtest.h>)

# lanewise_add_tests(<name> SOURCES <file>... LIBRARIES <target>... [LABEL <label>] [SHARDS <count>]
#                    [HEAVY])
#
# Makes the GoogleTest executable <name>_tests, and ctest entries with the label <name> or LABEL.
# LIBRARIES has `lanewise`, or `lanewise_internal` for tests that look inside the library.
# SHARDS deals the tests to several entries, which ctest can run side by side.
# HEAVY says that there are suites named Heavy*, too slow to emulate. They get an entry of their
# own, which also has the label `heavy`.
function(lanewise_add_tests name)
    cmake_parse_arguments(PARSE_ARGV 1 given "HEAVY" "LABEL;SHARDS" "SOURCES;LIBRARIES")
    add_executable(${name}_tests ${given_SOURCES})
    target_link_libraries(${name}_tests PRIVATE test_support ${given_LIBRARIES})
    if(LANEWISE_PRECOMPILE AND given_LIBRARIES STREQUAL lanewise)
        target_precompile_headers(${name}_tests REUSE_FROM test_support)
    else()
        lanewise_precompile(${name}_tests <gtest/gtest.h>)
    endif()

    # Threads that spin while they wait would take the core of the entry beside them.
    set(environment OMP_WAIT_POLICY=passive)
    if(NOT given_LABEL)
        set(given_LABEL ${name})
    endif()
    if(NOT given_SHARDS)
        set(given_SHARDS 1)
    endif()
    math(EXPR last_shard "${given_SHARDS} - 1")
    foreach(shard RANGE ${last_shard})
        set(entry ${name})
        if(given_SHARDS GREATER 1)
            set(entry ${name}.${shard})
        endif()
        add_test(NAME ${entry} COMMAND ${name}_tests $<$<BOOL:${given_HEAVY}>:--gtest_filter=-Heavy*>
                 COMMAND_EXPAND_LISTS)
        set_tests_properties(${entry} PROPERTIES LABELS ${given_LABEL} ENVIRONMENT
            "${environment};GTEST_TOTAL_SHARDS=${given_SHARDS};GTEST_SHARD_INDEX=${shard}")
    endforeach()
    if(given_HEAVY)
        add_test(NAME ${name}.heavy COMMAND ${name}_tests --gtest_filter=Heavy*)
        set_tests_properties(${name}.heavy PROPERTIES LABELS "${given_LABEL};heavy"
                                                      ENVIRONMENT "${environment}")
    endif()
endfunction()

# Each folder of operators/ is an executable, and all have the label `operator`.
add_custom_target(operator_tests)
file(GLOB families CONFIGURE_DEPENDS LIST_DIRECTORIES true operators/*)
foreach(family IN LISTS families)
    file(GLOB sources CONFIGURE_DEPENDS ${family}/*.cpp)
    cmake_path(GET family FILENAME name)
    lanewise_add_tests(${name} SOURCES ${sources} LIBRARIES lanewise LABEL operator SHARDS 2 HEAVY)
    add_dependencies(operator_tests ${name}_tests)
endforeach()

# Every folder with a CMakeLists.txt of its own.
file(GLOB folders CONFIGURE_DEPENDS */CMakeLists.txt)
foreach(folder IN LISTS folders)
    cmake_path(GET folder PARENT_PATH folder)
    add_subdirectory(${folder})
endforeach()
