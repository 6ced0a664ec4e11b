# Every test, on each target that this CPU runs; on x86-64 also a few as older and newer CPUs.

need_packages python3 binutils-x86-64-linux-gnu binutils-aarch64-linux-gnu
build_targets tests/all cli/all
ctest --test-dir "$build" --parallel "$jobs" --label-exclude gpu --output-on-failure --no-tests=error

result=$(run_script commands digits | tail -n 1)
[[ $result =~ \ (9[7-9]|100)\.[0-9]%$ ]] || die "the digits example must reach 97%, but is $result"
say "the digits example is $result"

# Random problems are small, so they exceed only caches that seem tiny.
small=(env LD_PRELOAD="$build/lib/libsmall_caches.so")
explain=("$build/bin/lanewise" explain matmul m=512 k=2048 n=512)
if [[ $("${small[@]}" "${explain[@]}") != "$("${explain[@]}")" ]]; then
    best=$("${explain[@]}" | sed -n 's/^target: //p')
    for family in "$root"/tests/operators/*; do
        command_line "${small[@]}" OMP_WAIT_POLICY=passive LANEWISE_TEST_TARGETS="$best" \
            "$build/bin/${family##*/}_tests" '--gtest_filter=*Random*-Heavy*'
    done | side_by_side || die "tests failed with tiny caches"
    say "each operator's random problems pass with tiny caches"
elif [[ -e /sys/devices/system/cpu/cpu0/cache/index2/level ]]; then
    die "libsmall_caches.so changes no plan"
else
    say "tiny caches were not tested: this system does not list its caches"
fi

[[ $(uname -m) == x86_64 ]] || return 0
need_packages qemu-user

# first_problems CPU TARGETS LAUNCHER...
first_problems() {
    local cpu=$1 targets=$2 family seed filter='--gtest_filter=*Random*-Heavy*'
    shift 2
    [[ $("$build/bin/convolution_tests" "$filter" --gtest_list_tests) == *Random* ]] ||
        die "no test would run on $cpu"
    for family in "$root"/tests/operators/*; do
        for seed in 0 1 2; do
            command_line env OMP_WAIT_POLICY=passive LANEWISE_TEST_SEED=$seed \
                LANEWISE_TEST_TARGETS="$targets" "$@" "$build/bin/${family##*/}_tests" "$filter"
        done
    done | side_by_side || die "tests failed on $cpu"
    say "emulated $cpu: each operator's first random problems pass on $targets"
}

# emulate CPU TARGET
# The library must choose TARGET by itself, and use no instruction that the CPU lacks.
emulate() {
    local qemu=(env -u LANEWISE_TARGET qemu-x86_64 -cpu "$1,check=off")
    local output
    output=$("${qemu[@]}" "$build/bin/lanewise" explain softmax dims=8)
    grep -qx "target: $2" <<<"$output" || die "on $1 the target should be $2, but:"$'\n'"$output"
    first_problems "$1" "$2" "${qemu[@]}"
}

emulate Haswell avx2
emulate Nehalem interpreter

# Of the two targets that between them have every dot product, those that run, under any launcher.
newest_targets() {
    env -u LANEWISE_TEST_TARGETS "$@" "$build/bin/jit_tests" --gtest_list_tests |
        sed -nE 's,.*/(avx512_bf16|avx2_vnni)_dot .*,\1,p' | paste -sd,
}

# QEMU has neither, so tests/newer_cpu supplies the instructions that this CPU lacks.
newer=(env LD_PRELOAD="$build/lib/libnewer_cpu.so")
newest=$(newest_targets "${newer[@]}")
if [[ $newest != "$(newest_targets)" ]]; then
    LANEWISE_TEST_TARGETS=$newest "${newer[@]}" "$build/bin/jit_tests" --gtest_brief=1 \
        --gtest_filter='*_dot:Atoms.Multiply*:Targets.*'
    first_problems "a newer CPU" "$newest" "${newer[@]}"
elif [[ $newest != *,* ]]; then
    say "not all of VNNI and BF16 were tested: this system cannot make CPUID fault, or lacks AVX-512"
fi
