# libdnnl.so.3: oneDNN's C API over our public one. It needs oneDNN's headers, but not its library.
find_path(LANEWISE_DNNL_INCLUDE_DIR oneapi/dnnl/dnnl_ukernel.h HINTS ${LANEWISE_PEERS}/include
          DOC "The folder with the headers of oneDNN 3.13")
set(headers ${LANEWISE_DNNL_INCLUDE_DIR}/oneapi/dnnl)
if(EXISTS ${headers}/dnnl_version.h)
    file(STRINGS ${headers}/dnnl_version.h version REGEX "define DNNL_VERSION_M")
endif()
if(NOT version MATCHES "MAJOR +3;.*MINOR +13$")
    message(NOTICE "Leaving out libdnnl.so.3: LANEWISE_DNNL_INCLUDE_DIR has no headers of oneDNN 3.13")
    return()
endif()

include(generate.cmake)
lanewise_generate_names(${headers} ${CMAKE_CURRENT_BINARY_DIR}/names.inc)
lanewise_generate_stubs(${headers} ${CMAKE_CURRENT_BINARY_DIR}/stubs.inc)

file(GLOB adapter_sources CONFIGURE_DEPENDS *.cpp)
add_library(lanewise_dnnl SHARED ${adapter_sources})
target_include_directories(lanewise_dnnl SYSTEM PRIVATE ${LANEWISE_DNNL_INCLUDE_DIR}
                           ${CMAKE_CURRENT_BINARY_DIR})
target_compile_definitions(lanewise_dnnl PRIVATE DNNL_EXPERIMENTAL_UKERNEL)
target_compile_options(lanewise_dnnl PRIVATE -fno-semantic-interposition)
target_link_libraries(lanewise_dnnl PRIVATE lanewise)
target_link_options(lanewise_dnnl PRIVATE LINKER:--no-undefined LINKER:-Bsymbolic-functions
                    LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
lanewise_precompile(lanewise_dnnl <mutex>)

# In a folder of its own, so that it never shadows a system's oneDNN.
set_target_properties(lanewise_dnnl PROPERTIES
                      OUTPUT_NAME dnnl
                      SOVERSION 3
                      LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib/dnnl
                      INSTALL_RPATH $ORIGIN/../..)
if(LANEWISE_INSTALL)
    install(TARGETS lanewise_dnnl LIBRARY DESTINATION ${CMAKE_INSTALL_LIBDIR}/lanewise/dnnl)
endif()
