# These start the lanewise command, so they run natively and are never emulated.
if(TARGET lanewise_cli AND NOT CMAKE_CROSSCOMPILING)
    find_package(nlohmann_json REQUIRED)
    lanewise_add_tests(cli
                       SOURCES command_test.cpp workload_test.cpp
                       LIBRARIES lanewise_cli_common nlohmann_json::nlohmann_json)
    add_dependencies(cli_tests lanewise_cli)
    target_compile_definitions(cli_tests PRIVATE LANEWISE_COMMAND="$<TARGET_FILE:lanewise_cli>"
                               LANEWISE_WORKLOADS="${PROJECT_SOURCE_DIR}/bench/workloads")
endif()
