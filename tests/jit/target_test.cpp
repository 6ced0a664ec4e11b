#include <algorithm>
#include <cfenv>
#include <cstdio>
#include <cstdlib>
#include <limits>

#include "cpu/jit/float_mode.hpp"
#include "jit/harness.hpp"
#include "support/errors.hpp"

#if defined(__x86_64__)
#include <xmmintrin.h>
#endif

namespace lanewise::jit {
namespace {

TEST(Targets, AreFoundByName) {
    for (const Target& target : targets()) EXPECT_EQ(&find_target(target.name), &target);
    EXPECT_EQ(targets().back().name, "interpreter");
    EXPECT_TRUE(targets().back().runnable);
}

TEST(Targets, AnUnknownNameListsTheKnownOnes) {
    const auto find = [] { return find_target("mmx"); };
    test::expect_error(find, "target: \"mmx\" is unknown; the targets are avx512_");
    test::expect_error(find, ", avx512, avx2_vnni, avx2, ");
    test::expect_error(find, ", interpreter");
}

[[noreturn]] void print_default_target() {
    try {
        std::fprintf(stderr, "default %s", find_target("").name.c_str());
    } catch (const Error& error) {
        std::fputs(error.what(), stderr);
    }
    std::_Exit(1);
}

// The variable is read once, so this starts the executable anew.
void expect_default(const char* variable, const std::string& message) {
    GTEST_FLAG_SET(death_test_style, "threadsafe");
    setenv("LANEWISE_TARGET", variable, 1);
    EXPECT_DEATH(print_default_target(), message);
    unsetenv("LANEWISE_TARGET");
}

TEST(Targets, TheEnvironmentChoosesTheDefault) {
#if !defined(__x86_64__)
    GTEST_SKIP() << "an emulated process cannot start itself again";
#endif
    expect_default("", "default " + std::ranges::find(targets(), true, &Target::runnable)->name);
    expect_default("interpreter", "default interpreter");
    expect_default("mmx", "mmx. .from LANEWISE_TARGET. is unknown");
}

// Generators size their tiles by these figures.
TEST(Targets, DescribeTheirBackEnds) {
    for (const Target& target : targets()) {
        if (!target.backend) continue;
        SCOPED_TRACE(target.name);
        EXPECT_EQ(target.vector_registers, std::ssize(target.backend->registers().vectors));
        for (const DotAtom& atom : target.atoms) {
            const Instruction dot{
                .op = Op::dot, .immediate = atom.by_lane ? 0 : -1, .dot = atom.dot};
            EXPECT_LE(target.backend->needs(dot).temporaries, atom.temporaries);
        }
    }
}

// Adds at run time, and at this very point.
float sum(float a, float b) {
    const volatile float opaque = a;
    const volatile float result = opaque + b;
    return result;
}

TEST(StandardFloatMode, RoundsToNearestAndThenRestores) {
    std::fesetround(FE_UPWARD);
    {
        const StandardFloatMode mode;
        EXPECT_EQ(sum(1, 0x1p-30F), 1);
    }
    const float afterwards = sum(1, 0x1p-30F);
    std::fesetround(FE_TONEAREST);
    EXPECT_GT(afterwards, 1);
}

#if defined(__x86_64__)

TEST(StandardFloatMode, KeepsSubnormalsAndTrapsOnNothing) {
    constexpr unsigned flush_and_trap = 0x8040;
    const unsigned own = _mm_getcsr();
    _mm_setcsr(flush_and_trap);
    float tiny = 0;
    float huge = 0;
    {
        const StandardFloatMode mode;
        tiny = sum(0x1p-149F, 0x1p-149F);
        huge = sum(0x1p127F, 0x1p127F);
    }
    const unsigned afterwards = _mm_getcsr();
    _mm_setcsr(own);
    EXPECT_EQ(afterwards, flush_and_trap);
    EXPECT_EQ(tiny, 0x1p-148F);
    EXPECT_EQ(huge, std::numeric_limits<float>::infinity());
}

TEST(Targets, AgreeWithTheCompilerOnWhatRuns) {
    const bool avx2 = __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma");
    const bool avx512 = __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512bw") &&
                        __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512vl");
    EXPECT_EQ(find_target("avx2").runnable, avx2);
    EXPECT_EQ(find_target("avx512").runnable, avx512);
    const bool vnni = avx512 && __builtin_cpu_supports("avx512vnni");
    EXPECT_EQ(find_target("avx512_vnni").runnable, vnni);
    EXPECT_EQ(find_target("avx512_bf16").runnable, vnni && __builtin_cpu_supports("avx512bf16"));
}

#endif

}  // namespace
}  // namespace lanewise::jit
