# The flags of the presets asan and tsan, which need clang. Little is optimised, since -O1 would double
# the time to build.

if(LANEWISE_SANITIZE STREQUAL address)
    set(sanitizers -fsanitize=address,undefined,float-cast-overflow -fno-sanitize=function,vptr)
    # The fuzzers share this build. They need only its counters of edges, which cost little.
    add_compile_options(-fsanitize=fuzzer-no-link
                        -fno-sanitize-coverage=trace-cmp,stack-depth,indirect-calls)
elseif(LANEWISE_SANITIZE STREQUAL thread)
    set(sanitizers -fsanitize=thread)
else()
    message(FATAL_ERROR "LANEWISE_SANITIZE is ${LANEWISE_SANITIZE}, but must be address or thread")
endif()

add_compile_options(${sanitizers})
add_link_options(${sanitizers} -fuse-ld=lld-19)
add_compile_definitions(LANEWISE_SANITIZED)

# clang would blame callers of std::stable_sort for what libstdc++ 12 calls inside it.
add_compile_options(-Wno-deprecated-declarations)

# These do arithmetic element by element. The tests' references need no watching.
function(lanewise_speed_up_arithmetic)
    set(references array buffer epilogue expected guarded_memory numbers pooling products softmax)
    list(TRANSFORM references REPLACE .+ tests/support/\\0.cpp)
    set_source_files_properties(src/cpu/jit/interpreter/interpreter.cpp DIRECTORY src PROPERTIES
                                SKIP_PRECOMPILE_HEADERS ON COMPILE_OPTIONS -O1)
    if(LANEWISE_BUILD_TESTS)
        set_source_files_properties(${references} DIRECTORY tests PROPERTIES
                                    SKIP_PRECOMPILE_HEADERS ON COMPILE_OPTIONS "-O1;-fno-sanitize=all")
    endif()
endfunction()
cmake_language(DEFER CALL lanewise_speed_up_arithmetic)

# The GPU's code is a fifth of the library, and no test under TSan reaches it.
function(lanewise_leave_out_gpus)
    file(GLOB_RECURSE sources src/gpu/*.cpp src/api/gpu_*.cpp)
    set_source_files_properties(${sources} DIRECTORY src PROPERTIES HEADER_FILE_ONLY ON)
endfunction()
if(LANEWISE_SANITIZE STREQUAL thread)
    cmake_language(DEFER CALL lanewise_leave_out_gpus)
    add_link_options(LINKER:--allow-shlib-undefined,--unresolved-symbols=ignore-all)
endif()

# So that checkouts share ccache's results. A precompiled header names its source relative to the
# build folder, and the two options with absolute paths have a form that ccache can leave out.
set(relative_to_build -Xclang=-isysroot${PROJECT_BINARY_DIR})
set(CMAKE_CXX_COMPILE_OPTIONS_CREATE_PCH -Xclang -emit-pch -Xclang -fno-pch-timestamp
    -Xclang -relocatable-pch ${relative_to_build} -Xclang=-include<PCH_HEADER> -x c++-header)
set(CMAKE_CXX_COMPILE_OPTIONS_USE_PCH -Xclang -include-pch -Xclang <PCH_FILE> ${relative_to_build})
list(PREPEND CMAKE_CXX_COMPILER_LAUNCHER env CCACHE_IGNOREOPTIONS=-Xclang=-i*)
add_compile_options(-fdebug-prefix-map=${PROJECT_BINARY_DIR}=.)
