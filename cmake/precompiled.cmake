# Parsing the standard library is about half of the time that most files take to compile.
option(LANEWISE_PRECOMPILE "Precompile the headers of the standard library" ON)

# lanewise_use_precompiled(<target> <group> [<header>...])
#
# The targets of a group must have the same flags, as they share the first one's result.
function(lanewise_use_precompiled target group)
    if(NOT LANEWISE_PRECOMPILE)
        return()
    endif()
    get_property(first GLOBAL PROPERTY lanewise_precompiled_${group})
    if(first)
        target_precompile_headers(${target} REUSE_FROM ${first})
        return()
    endif()
    set_property(GLOBAL PROPERTY lanewise_precompiled_${group} ${target})
    target_precompile_headers(${target} PRIVATE <algorithm> <array> <bit> <chrono> <cmath>
                              <functional> <map> <memory> <numeric> <optional> <span> <string>
                              <variant> <vector> ${ARGN})
endfunction()
