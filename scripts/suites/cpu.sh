# Every test, on each target that this CPU runs; on x86-64 also a few on emulated older CPUs.

need_packages binutils-x86-64-linux-gnu binutils-aarch64-linux-gnu
build_targets tests/all cli/all
ctest --test-dir "$build" --parallel "$jobs" --label-exclude gpu --output-on-failure --no-tests=error

[[ $(uname -m) == x86_64 ]] || return 0
need_packages qemu-user

# emulate CPU TARGET
# The library must choose TARGET by itself, and use no instruction that the CPU lacks.
emulate() {
    local qemu=(env -u LANEWISE_TARGET -u LANEWISE_TEST_TARGETS qemu-x86_64 -cpu "$1,check=off")
    local output
    output=$("${qemu[@]}" "$build/bin/lanewise" explain softmax dims=8)
    grep -qx "target: $2" <<<"$output" || die "on $1 the target should be $2, but:"$'\n'"$output"

    local family seed ran=0
    for family in "$root"/tests/operators/*; do
        for seed in 0 1 2; do
            output=$(OMP_WAIT_POLICY=passive LANEWISE_TEST_SEED=$seed "${qemu[@]}" \
                -E LANEWISE_TEST_TARGETS="$2" "$build/bin/${family##*/}_tests" --gtest_brief=1 \
                --gtest_filter='*Random*-Heavy*' 2>&1) || die "tests failed on $1:"$'\n'"$output"
            if grep -q 'PASSED  ] [1-9]' <<<"$output"; then ran=$((ran + 1)); fi
        done
    done
    ((ran > 0)) || die "no test ran on $1"
    say "emulated $1: each operator's first random problems pass on $2"
}

emulate Haswell avx2
emulate Nehalem interpreter
