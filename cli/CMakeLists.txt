find_package(CLI11 REQUIRED)
find_package(nlohmann_json REQUIRED)

# A cross build cannot link the host's {fmt}, but can use its headers.
if(CMAKE_CROSSCOMPILING)
    add_library(fmt::fmt INTERFACE IMPORTED)
    target_include_directories(fmt::fmt INTERFACE ${FMT_INCLUDE_DIR})
    target_compile_definitions(fmt::fmt INTERFACE FMT_HEADER_ONLY)
else()
    find_package(fmt REQUIRED)
endif()

# The workload reader and the timing, which the command shares with the benchmarks.
file(GLOB common CONFIGURE_DEPENDS common/*.cpp)
file(GLOB_RECURSE workload CONFIGURE_DEPENDS workload/*.cpp)
add_library(lanewise_cli_common STATIC ${common} ${workload})
target_include_directories(lanewise_cli_common PUBLIC .)
target_link_libraries(lanewise_cli_common
                      PUBLIC lanewise::lanewise fmt::fmt
                      PRIVATE CLI11::CLI11 nlohmann_json::nlohmann_json)

# Nothing in these is hot, and optimising their libraries' headers would triple the time to build.
set_source_files_properties(common/command_line.cpp common/json.cpp ${workload}
                            PROPERTIES COMPILE_OPTIONS -O0)

if(LANEWISE_BUILD_CLI)
    add_executable(lanewise_cli bench.cpp device.cpp disassemble.cpp explain.cpp info.cpp main.cpp
                                roofline.cpp)
    target_link_libraries(lanewise_cli PRIVATE lanewise_cli_common)
    set_target_properties(lanewise_cli PROPERTIES OUTPUT_NAME lanewise)
endif()
