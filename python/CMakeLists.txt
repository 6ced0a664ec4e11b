find_package(Python 3.11 REQUIRED COMPONENTS Interpreter Development.Module NumPy)
if(NOT nanobind_DIR)
    execute_process(COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir ERROR_QUIET
                    OUTPUT_VARIABLE nanobind_ROOT OUTPUT_STRIP_TRAILING_WHITESPACE)
endif()
find_package(nanobind CONFIG REQUIRED)

# nanobind's own sources are not held to our warnings.
get_directory_property(warnings COMPILE_OPTIONS)
set_directory_properties(PROPERTIES COMPILE_OPTIONS "")

file(GLOB sources CONFIGURE_DEPENDS src/*.cpp)
nanobind_add_module(lanewise_python NB_SUPPRESS_WARNINGS NOMINSIZE NOSTRIP ${sources})
target_compile_options(lanewise_python PRIVATE ${warnings})
target_link_libraries(lanewise_python PRIVATE lanewise::lanewise Python::NumPy ${CMAKE_DL_LIBS})
target_link_options(lanewise_python PRIVATE LINKER:--exclude-libs,ALL)

set(package ${CMAKE_CURRENT_BINARY_DIR}/lanewise)
set_target_properties(lanewise_python PROPERTIES OUTPUT_NAME _core LIBRARY_OUTPUT_DIRECTORY ${package})

if(SKBUILD)
    install(TARGETS lanewise_python DESTINATION lanewise)
    return()
endif()

# With links to the sources beside the module, this build folder serves as a PYTHONPATH.
file(GLOB parts CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR}/lanewise lanewise/*)
list(REMOVE_ITEM parts __pycache__)
file(MAKE_DIRECTORY ${package})
foreach(part ${parts})
    file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR}/lanewise/${part} ${package}/${part} SYMBOLIC)
endforeach()

# There PyTorch finds the entry point too.
set(metadata ${CMAKE_CURRENT_BINARY_DIR}/lanewise.dist-info)
file(WRITE ${metadata}/METADATA "Metadata-Version: 2.1\nName: lanewise\nVersion: ${PROJECT_VERSION}\n")
file(WRITE ${metadata}/entry_points.txt "[torch_dynamo_backends]\nlanewise = lanewise.torch:backend\n")
