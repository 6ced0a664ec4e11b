# The library reads its environment variables once, so each of their tests starts this program.
add_executable(environment_probe probe/main.cpp)
target_link_libraries(environment_probe PRIVATE lanewise)

file(GLOB sources CONFIGURE_DEPENDS *.cpp)
find_package(OpenMP REQUIRED COMPONENTS CXX)
lanewise_add_tests(core SOURCES ${sources} LIBRARIES lanewise OpenMP::OpenMP_CXX)
add_dependencies(core_tests environment_probe)

list(JOIN CMAKE_CROSSCOMPILING_EMULATOR " " emulator)
set_source_files_properties(environment_test.cpp PROPERTIES
                            COMPILE_DEFINITIONS "LANEWISE_EMULATOR=\"${emulator}\"")
