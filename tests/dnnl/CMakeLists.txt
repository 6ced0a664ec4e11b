# It is linked to oneDNN itself, and meets the adapter by the library path alone. Since it takes two
# runs, scripts/suites/dnnl.sh runs it, and ctest does not.
if(NOT LANEWISE_BUILD_BENCH)
    return()
endif()

find_package(dnnl 3.13 CONFIG REQUIRED HINTS ${LANEWISE_PEERS})
find_package(fmt REQUIRED)

file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_executable(dnnl_tests EXCLUDE_FROM_ALL ${sources})
target_link_libraries(dnnl_tests PRIVATE test_support lanewise DNNL::dnnl fmt::fmt)
target_link_options(dnnl_tests PRIVATE LINKER:--allow-shlib-undefined,--enable-new-dtags)
lanewise_precompile(dnnl_tests <fmt/format.h> <fmt/ranges.h>)
