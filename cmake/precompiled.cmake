# Parsing the standard library is about half of the time that most files take to compile.
option(LANEWISE_PRECOMPILE "Precompile the headers of the standard library" ON)

# lanewise_precompile(<target> [<header>...])
function(lanewise_precompile target)
    if(LANEWISE_PRECOMPILE)
        target_precompile_headers(${target} PRIVATE <algorithm> <array> <bit> <chrono> <cmath>
                                  <functional> <map> <memory> <numeric> <optional> <span> <string>
                                  <variant> <vector> ${ARGN})
    endif()
endfunction()
