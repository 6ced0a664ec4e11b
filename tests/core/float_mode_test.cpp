#include <gtest/gtest.h>

#include <algorithm>
#include <bit>
#include <cfenv>
#include <cmath>

#include "lanewise/machine.hpp"
#include "sample.hpp"
#include "support/executor.hpp"
#include "support/float_mode.hpp"
#include "support/settings.hpp"

namespace lanewise::test {
namespace {

// Runs each sample under the mode that `set_mode` sets: on this thread, then on new ones, which
// inherit it.
void check_mode(const std::vector<Sample>& all, void (*set_mode)()) {
    for (const Sample& each : all) {
        const Bits expected = each.run_serially();
        CountingExecutor executor(3, CountingExecutor::Mode::threads);
        set_mode();
        const std::uint64_t before = float_controls();
        const Bits serial = each.run_serially();
        const Bits threaded = each.run(&executor);
        const std::uint64_t after = float_controls();
        std::fesetenv(FE_DFL_ENV);
        EXPECT_EQ(after, before) << each.plan.explain();
        EXPECT_TRUE(serial == expected && threaded == expected) << each.plan.explain();
    }
}

bool is_subnormal(std::uint32_t bits) {
    return std::fpclassify(std::bit_cast<float>(bits)) == FP_SUBNORMAL;
}

TEST(FloatMode, TheCallersRoundingIsNeitherUsedNorChanged) {
    for (const std::string& target : test_targets()) {
        check_mode(samples(target), [] { std::fesetround(FE_UPWARD); });
    }
}

TEST(FloatMode, TheCallersFlushingAndTrapsAreNeitherUsedNorChanged) {
    const std::vector<Sample> all = samples(test_targets().front(), 1e-40F);
    EXPECT_TRUE(std::ranges::any_of(all.front().run(), is_subnormal));
    check_mode(all, [] {
        flush_subnormals();
        feenableexcept(FE_UNDERFLOW | FE_OVERFLOW | FE_INVALID | FE_DIVBYZERO);
    });
}

// Cost models, constants and Winograd's weights are computed in floating point too.
TEST(FloatMode, TheRoundingWhilePlanningAndPackingDoesNotMatter) {
    const std::string& target = test_targets().front();
    const std::size_t capacity = code_cache_statistics().capacity;
    set_code_cache_capacity(0);
    const std::vector<Sample> standard = samples(target);
    for (const int rounding : {FE_UPWARD, FE_TOWARDZERO}) {
        std::fesetround(rounding);
        const std::vector<Sample> all = samples(target);
        std::fesetround(FE_TONEAREST);
        ASSERT_EQ(all.size(), standard.size());
        for (std::size_t i = 0; i < all.size(); ++i) {
            Bits dst;
            Arguments arguments = standard[i].arguments(dst);
            Packed packed;
            if (!standard[i].weights.empty()) {
                std::fesetround(rounding);
                packed = all[i].plan.pack(standard[i].weights.data());
                std::fesetround(FE_TONEAREST);
                arguments.weights = packed;
            }
            all[i].plan.run(arguments);
            EXPECT_TRUE(dst == standard[i].run()) << all[i].plan.explain();
        }
    }
    set_code_cache_capacity(capacity);
}

}  // namespace
}  // namespace lanewise::test
