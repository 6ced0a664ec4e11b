# The kernels and the operators, built for AArch64 and run under QEMU as several CPUs.

need_build_packages
need_packages qemu-user googletest binutils-aarch64-linux-gnu
have aarch64-linux-gnu-g++ || need_packages g++-aarch64-linux-gnu # On Arm, g++ brings it.

cross=$root/build/arm
cmake -S "$root" --preset arm -DLANEWISE_WARNINGS_AS_ERRORS="${LANEWISE_WARNINGS_AS_ERRORS:-OFF}" \
    --log-level=WARNING >/dev/null
cmake --build "$cross" --parallel "$jobs" --target {arm,jit,core,kernel,operator}_tests >&2

# emulate CPU DETECTED TARGET TESTS
# The library must find the targets DETECTED, the best first. The ctest entries of the executables
# TESTS run on TARGET.
emulate() {
    say "emulating $1, target $3"
    env -u LANEWISE_TARGET QEMU_CPU="$1" LANEWISE_TEST_DETECTED="$2" LANEWISE_TEST_TARGETS="$3" \
        LANEWISE_TEST_SCALE="${LANEWISE_TEST_SCALE:-0.02}" \
        ctest --test-dir "$cross" --parallel "$jobs" --tests-regex "^($4)([.][0-9]+)?$" \
        --output-on-failure --no-tests=error
}

# Every operator runs on each back end. The other targets differ in their dot products or length.
families=$(basename --multiple "$root"/tests/operators/* | paste -sd'|')
every="arm|jit|kernel|$families"
products='precision|language'
sve=max,sve-default-vector-length # In bytes.
neons='neon_i8mm neon_dot neon'
emulate cortex-a72 neon neon "$every"
emulate $sve=32 "sve256_i8mm sve256 $neons" sve256_i8mm "$every"
emulate neoverse-n1 'neon_dot neon' neon_dot "arm|$products" # neon_i8mm has all its instructions.
emulate $sve=16 "$neons sve128_i8mm sve128" neon_i8mm "arm|jit|$products"
emulate $sve=64 "sve512_i8mm sve512 $neons" sve512 "arm|jit|$products"

# The shortest length, one that is no power of two, and the longest.
emulate $sve=16 "$neons sve128_i8mm sve128" sve128_i8mm jit
emulate $sve=48 "sve256_i8mm sve256 $neons" sve256 jit
emulate $sve=256 "sve2048_i8mm sve2048 $neons" sve2048_i8mm jit

# Of the core, only the floating-point controls differ by architecture.
GTEST_FILTER='FloatMode.*' emulate cortex-a72 neon neon core
