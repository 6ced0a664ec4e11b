cmake_minimum_required(VERSION 3.22)
project(lanewise VERSION 0.1.0 LANGUAGES CXX
        DESCRIPTION "Deep-learning primitives with kernels generated at run time")

option(LANEWISE_BUILD_STATIC "Build a static library beside a shared one" ${PROJECT_IS_TOP_LEVEL})
option(LANEWISE_BUILD_DNNL "Build the adapter for oneDNN's API" ${PROJECT_IS_TOP_LEVEL})
option(LANEWISE_BUILD_CLI "Build the lanewise command" ${PROJECT_IS_TOP_LEVEL})
option(LANEWISE_BUILD_EXAMPLES "Build the examples" ${PROJECT_IS_TOP_LEVEL})
option(LANEWISE_BUILD_TESTS "Build the tests" ${PROJECT_IS_TOP_LEVEL})
option(LANEWISE_BUILD_BENCH "Build the benchmarks against oneDNN" OFF)
option(LANEWISE_BUILD_PYTHON "Build the Python package for Python_EXECUTABLE" OFF)
option(LANEWISE_INSTALL "Have install rules" ${PROJECT_IS_TOP_LEVEL})
option(LANEWISE_WARNINGS_AS_ERRORS "Fail on compiler warnings" OFF)

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)

# A parent project makes these choices itself.
if(PROJECT_IS_TOP_LEVEL)
    option(BUILD_SHARED_LIBS "Build a shared library" ON)
    if(NOT CMAKE_BUILD_TYPE AND NOT CMAKE_CONFIGURATION_TYPES)
        set(CMAKE_BUILD_TYPE Release)
    endif()
    set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
    set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)
    set(CMAKE_ARCHIVE_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)

    find_program(CCACHE ccache)
    if(CCACHE AND NOT CMAKE_CXX_COMPILER_LAUNCHER)
        # With paths relative to the checkout, checkouts in different folders share their results.
        set(CMAKE_CXX_COMPILER_LAUNCHER env CCACHE_BASEDIR=${PROJECT_SOURCE_DIR}
            CCACHE_SLOPPINESS=pch_defines,time_macros,include_file_mtime,include_file_ctime
            CCACHE_DEPEND=1 CCACHE_INODECACHE=1 ${CCACHE})
    endif()
endif()

add_compile_options(-Wall -Wextra -Wpedantic -Wshadow
                    $<$<BOOL:${LANEWISE_WARNINGS_AS_ERRORS}>:-Werror>)

include(cmake/precompiled.cmake)
if(LANEWISE_SANITIZE)
    include(cmake/sanitize.cmake)
endif()
if(LANEWISE_INSTALL)
    include(GNUInstallDirs)
endif()

add_subdirectory(src)

if(LANEWISE_BUILD_CLI OR LANEWISE_BUILD_BENCH)
    add_subdirectory(cli)
    add_subdirectory(bench/gpu)
endif()

if(LANEWISE_BUILD_EXAMPLES OR LANEWISE_BUILD_BENCH)
    add_subdirectory(examples)
endif()

if(LANEWISE_BUILD_BENCH)
    add_subdirectory(bench)
endif()

if(LANEWISE_BUILD_PYTHON)
    add_subdirectory(python)
endif()

if(LANEWISE_BUILD_TESTS)
    enable_testing()
    add_subdirectory(tests)
endif()

if(LANEWISE_INSTALL)
    include(cmake/install.cmake)
endif()
