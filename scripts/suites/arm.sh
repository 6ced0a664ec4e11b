# The kernels and the operators, built for AArch64 and run under QEMU as several CPUs.

need_build_packages
need_packages qemu-user googletest binutils-aarch64-linux-gnu
have aarch64-linux-gnu-g++ || need_packages g++-aarch64-linux-gnu # On Arm, g++ brings it.

cross=$root/build/arm
cmake -S "$root" --preset arm -DLANEWISE_WARNINGS_AS_ERRORS="${LANEWISE_WARNINGS_AS_ERRORS:-OFF}" \
    --log-level=WARNING >/dev/null
cmake --build "$cross" --parallel "$jobs" --target {arm,jit,core,kernel,operator}_tests >&2

# emulate CPU DETECTED TARGET TESTS...
# Prints a command for each of the executables TESTS, which run on TARGET. The library must find the
# targets DETECTED, the best first.
emulate() {
    local cpu=$1 detected=$2 target=$3 name
    shift 3
    for name; do
        command_line env -u LANEWISE_TARGET OMP_WAIT_POLICY=passive \
            LANEWISE_TEST_DETECTED="$detected" LANEWISE_TEST_TARGETS="$target" \
            LANEWISE_TEST_SCALE="${LANEWISE_TEST_SCALE:-0.02}" \
            qemu-aarch64 -L /usr/aarch64-linux-gnu -cpu "$cpu" "$cross/bin/${name}_tests" \
            --gtest_brief=1 --gtest_filter="${GTEST_FILTER:--Heavy*}"
    done
}

mapfile -t families < <(basename --multiple "$root"/tests/operators/*)
products=(precision language)
sve=max,sve-default-vector-length # In bytes.
neons='neon_i8mm neon_dot neon'

say "emulating CPUs with NEON and SVE, which takes some minutes"
{
    # Of the core, only the floating-point controls differ by architecture.
    GTEST_FILTER='FloatMode.*' emulate cortex-a72 neon neon core

    # Every operator runs on each back end. The other targets differ in their dot products or length.
    emulate cortex-a72 neon neon "${families[@]}" arm jit kernel
    emulate $sve=32 "sve256_i8mm sve256 $neons" sve256_i8mm "${families[@]}" arm jit kernel
    emulate neoverse-n1 'neon_dot neon' neon_dot arm "${products[@]}" # neon_i8mm has all its instructions.
    emulate $sve=16 "$neons sve128_i8mm sve128" neon_i8mm arm jit "${products[@]}"
    emulate $sve=64 "sve512_i8mm sve512 $neons" sve512 arm jit "${products[@]}"

    # The longest length, one that is no power of two, and the shortest.
    emulate $sve=256 "sve2048_i8mm sve2048 $neons" sve2048_i8mm jit
    GTEST_FILTER='Convolution.BlockedImages' \
        emulate $sve=256 "sve2048_i8mm sve2048 $neons" sve2048_i8mm convolution
    emulate $sve=48 "sve256_i8mm sve256 $neons" sve256 jit
    emulate $sve=16 "$neons sve128_i8mm sve128" sve128_i8mm jit
} | side_by_side || die "tests failed under QEMU"
