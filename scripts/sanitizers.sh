# What the suite `sanitize` and the command `fuzz` share.

: "${root:?}" "${cache:?}" "${jobs:?}"

# TSan cannot see how libgomp synchronises. LLVM's OpenMP tells it, through the tool Archer.
llvm_openmp=$cache/openmp/usr/lib/llvm-19/lib

export ASAN_OPTIONS=allocator_may_return_null=1${ASAN_OPTIONS:+:$ASAN_OPTIONS}
export UBSAN_OPTIONS=halt_on_error=1:print_stacktrace=1${UBSAN_OPTIONS:+:$UBSAN_OPTIONS}
export TSAN_OPTIONS=halt_on_error=1:ignore_noninstrumented_modules=1${TSAN_OPTIONS:+:$TSAN_OPTIONS}

# build_sanitized PRESET TARGET...
build_sanitized() {
    need_build_packages
    need_packages clang-19 libclang-rt-19-dev lld-19 llvm-19
    need_unpacked_packages openmp libomp-19-dev libomp5-19
    CXXFLAGS="-isystem $llvm_openmp/clang/19/include" \
        LDFLAGS="-L$llvm_openmp -Wl,-rpath,$llvm_openmp" \
        cmake -S "$root" --preset "$1" --log-level=WARNING >/dev/null
    cmake --build "$root/build/$1" --parallel "$jobs" --target "${@:2}" >&2
}

# seed_corpus FUZZER FOLDER
seed_corpus() {
    local line number=0
    mkdir -p "$2"
    if [[ $1 == c_api ]]; then
        # Each of these is the seed of one problem.
        for line in {1000..1299}; do printf %s "$line" >"$2/seed$line"; done
    else
        while read -r line; do
            number=$((number + 1))
            printf %b "$line" >"$2/seed$number"
        done <"$root/tests/fuzz/parsers.txt"
    fi
}

# run_fuzzer FUZZER CORPUS OPTION...
# An input that fails is saved in build/asan. Leaks are looked for once, at the end: to libFuzzer
# each kernel that stays in the cache is a reason to search the heap.
run_fuzzer() {
    seed_corpus "$1" "$2"
    "$root/build/asan/bin/fuzz_$1" -max_len=512 -len_control=0 -timeout=60 -print_final_stats=1 \
        -print_funcs=0 -detect_leaks=0 -artifact_prefix="$root/build/asan/$1-" "${@:3}" "$2"
}
