# lanewise_add_fuzzer(<name> SOURCES <file>... LIBRARIES <target>...)
#
# Makes fuzz_<name>, which needs libFuzzer. Other builds get its objects.
function(lanewise_add_fuzzer name)
    cmake_parse_arguments(PARSE_ARGV 1 given "" "" "SOURCES;LIBRARIES")
    if(LANEWISE_SANITIZE STREQUAL address)
        add_executable(fuzz_${name} ${given_SOURCES})
        target_link_options(fuzz_${name} PRIVATE -fsanitize=fuzzer)
    else()
        add_library(fuzz_${name} OBJECT EXCLUDE_FROM_ALL ${given_SOURCES})
    endif()
    target_include_directories(fuzz_${name} PRIVATE ..)
    target_compile_options(fuzz_${name} PRIVATE -Wno-missing-field-initializers)
    target_link_libraries(fuzz_${name} PRIVATE ${given_LIBRARIES})
endfunction()

lanewise_add_fuzzer(c_api
    SOURCES c_api.cpp descriptions.cpp exercise.cpp
    LIBRARIES lanewise test_support)

if(NOT LANEWISE_SANITIZE)
    add_executable(fuzz_c_api_seeds seeds.cpp)
    target_link_libraries(fuzz_c_api_seeds PRIVATE fuzz_c_api lanewise test_support)
    add_test(NAME fuzz.seeds COMMAND fuzz_c_api_seeds 0 10000)
endif()

if(TARGET lanewise_cli_common AND TARGET resnet50_files)
    lanewise_add_fuzzer(parsers SOURCES parsers.cpp LIBRARIES lanewise)
    target_include_directories(fuzz_parsers PRIVATE ../../cli ../../examples)
    if(LANEWISE_SANITIZE STREQUAL address)
        # Only the parsers: the rest of their libraries would take longer to build than they do.
        find_package(fmt REQUIRED)
        file(GLOB_RECURSE workload CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/cli/workload/*.cpp)
        set(model config.cpp files.cpp jpeg.cpp safetensors.cpp)
        list(TRANSFORM model PREPEND ${PROJECT_SOURCE_DIR}/examples/resnet50/)
        target_sources(fuzz_parsers PRIVATE ${workload} ${model} ../../cli/common/elements.cpp)
        target_link_libraries(fuzz_parsers PRIVATE fmt::fmt)
        lanewise_precompile(fuzz_parsers <filesystem> <fmt/core.h>)
    endif()
endif()
