set(LANEWISE_PEERS "" CACHE PATH "The prefix under which oneDNN and LIBXSMM are installed")

find_package(dnnl 3.13 CONFIG REQUIRED HINTS ${LANEWISE_PEERS})
if(NOT DNNL_CPU_RUNTIME STREQUAL "OMP")
    message(FATAL_ERROR "Both sides must share OpenMP's threads, but oneDNN uses ${DNNL_CPU_RUNTIME}")
endif()

# oneDNN, for any benchmark to link. Its prefix may hold newer C++ and OpenMP runtimes than the
# system's. The process then loads those, once, for both sides.
add_library(lanewise::onednn INTERFACE IMPORTED)
target_link_libraries(lanewise::onednn INTERFACE DNNL::dnnl)
target_link_options(lanewise::onednn INTERFACE -fopenmp LINKER:--allow-shlib-undefined)

file(GLOB families CONFIGURE_DEPENDS families/*.cpp)
add_library(lanewise_peer STATIC peer.cpp primitive.cpp ${families})
target_include_directories(lanewise_peer PRIVATE .)
target_link_libraries(lanewise_peer PUBLIC lanewise_cli_common PRIVATE lanewise::onednn)

foreach(name compare planning)
    add_executable(lanewise-${name} ${name}.cpp)
    target_link_libraries(lanewise-${name} PRIVATE lanewise_peer)
    target_compile_definitions(lanewise-${name} PRIVATE
                               LANEWISE_WORKLOADS="${CMAKE_CURRENT_SOURCE_DIR}/workloads")
endforeach()

add_executable(lanewise-growth growth.cpp)
target_link_libraries(lanewise-growth PRIVATE lanewise_cli_common)

find_library(XSMM_LIBRARY xsmm HINTS ${LANEWISE_PEERS}/lib REQUIRED)
add_executable(lanewise-microkernel microkernel.cpp)
target_link_libraries(lanewise-microkernel PRIVATE lanewise_cli_common lanewise::onednn ${XSMM_LIBRARY})

add_subdirectory(hunt)
add_subdirectory(network)
add_subdirectory(pytorch)
