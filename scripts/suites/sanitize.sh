# A share of the tests under ASan with UBSan and under TSan, and a short run of each fuzzer.

source "$root/scripts/sanitizers.sh"
export OMP_WAIT_POLICY=passive

families=("$root"/tests/operators/*)
tests=(reliability core "${families[@]##*/}" c_api)
tests=("${tests[@]/%/_tests}")

address_sanitizer() {
    # Of each random test the first problem, unless the caller asks for more.
    [[ -n ${LANEWISE_TEST_SCALE:-} ]] || export LANEWISE_TEST_SEED=${LANEWISE_TEST_SEED:-0}
    export LANEWISE_TEST_SCALE=${LANEWISE_TEST_SCALE:-0.02}
    if grep -qw avx512vl /proc/cpuinfo; then
        export LANEWISE_TEST_TARGETS=${LANEWISE_TEST_TARGETS:-avx512,interpreter}
    fi
    # Beside the heavy tests, those that take over ten seconds here. TSan runs the first two.
    local slow='Heavy*:SixteenThreads.*:CodeCache.Threads*:OutOfMemory.InGeneratingKernels'
    slow+=':Callers.FloatingPointControls*:FloatMode.*:NoExecutableMemory.GivesTheSame*'
    printf '%s\n' "${tests[@]/#/$root/build/asan/bin/}" |
        xargs -P "$jobs" -I {} env {} --gtest_brief=1 --gtest_filter="-$slow"
}

# fuzz FUZZER RUNS
fuzz() {
    local corpus=$root/build/asan/seeded-$1
    rm -rf "$corpus"
    run_fuzzer "$1" "$corpus" -seed=1 -runs="$2" &>"$corpus.log" ||
        die "the fuzzer $1 has found something:"$'\n'"$(grep -v '^#[0-9]' "$corpus.log")"
    say "the fuzzer $1 has found nothing in $2 runs"
}

# race EXECUTABLE SCALE FILTER
race() {
    LANEWISE_TEST_SCALE=${LANEWISE_TEST_SCALE:-$2} "$root/build/tsan/bin/$1" --gtest_brief=1 \
        --gtest_filter="$3"
}

build_sanitized asan "${tests[@]}" fuzz_{c_api,parsers}
build_sanitized tsan {core,reliability}_tests

say "ASan and UBSan"
(address_sanitizer)

say "TSan, and the fuzzers beside it"
(fuzz c_api 400 && fuzz parsers 600) &
fuzzers=$!
status=0
race reliability_tests 0.2 'SixteenThreads.*:Callers.InsideAnOpenMpRegion' || status=1
race core_tests 0.02 'Executors.*:Threads.*:Fork.*:CodeCache.Threads*' || status=1
wait "$fuzzers" || status=1
((status == 0)) || die "TSan or a fuzzer has found something"
