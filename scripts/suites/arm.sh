# The kernels and the operators, built for AArch64 and run under QEMU as several CPUs.

need_build_packages
need_packages qemu-user googletest binutils-aarch64-linux-gnu
have aarch64-linux-gnu-g++ || need_packages g++-aarch64-linux-gnu # On Arm, g++ brings it.

cross=$root/build/arm
cmake -S "$root" --preset arm -DLANEWISE_WARNINGS_AS_ERRORS="${LANEWISE_WARNINGS_AS_ERRORS:-OFF}" \
    --log-level=WARNING >/dev/null
cmake --build "$cross" --parallel "$jobs" --target {arm,jit,core,kernel,operator}_tests >&2

# emulate CPU DETECTED TARGET LABELS
# The library must find the targets DETECTED, the best first. The tests with LABELS run on TARGET.
emulate() {
    say "emulating $1, target $3"
    env -u LANEWISE_TARGET QEMU_CPU="$1" LANEWISE_TEST_DETECTED="$2" LANEWISE_TEST_TARGETS="$3" \
        LANEWISE_TEST_SCALE="${LANEWISE_TEST_SCALE:-0.02}" \
        ctest --test-dir "$cross" --parallel "$jobs" --label-regex "^($4)$" --label-exclude heavy \
        --output-on-failure --no-tests=error
}

every='arm|jit|kernel|operator'
sve=max,sve-default-vector-length # In bytes.
emulate cortex-a72 neon neon "$every"
emulate neoverse-n1 neon neon "$every"
emulate $sve=16 'neon sve128' sve128 "$every"
emulate $sve=32 'sve256 neon' sve256 "$every"
emulate $sve=64 'sve512 neon' sve512 "$every"

# A length that is no power of two, and the longest.
emulate $sve=48 'sve256 neon' sve256 jit
emulate $sve=256 'sve2048 neon' sve2048 jit

# Of the core, only the floating-point controls differ by architecture.
GTEST_FILTER='FloatMode.*' emulate cortex-a72 neon neon core
