#include <gtest/gtest-spi.h>
#include <gtest/gtest.h>

#include <cmath>

#include "support/buffer.hpp"
#include "support/products.hpp"

// The other tests are worth only as much as their checks can fail.
namespace lanewise::test {
namespace {

const Matmul product{.src = Tensor::dense(f32, {3, 5}), .weights = Tensor::dense(f32, {5, 4})};

TEST(Harness, FindsEachFaultOfADestination) {
    // Two elements, a gap, one element and padding.
    Buffer dst({f32, Layout::from_pieces({3}, {{{2, 3}, {2, 1}}})});
    auto* floats = static_cast<float*>(dst.data());
    EXPECT_EQ(dst.destination_fault(), "dst(0) was not written");
    dst.write({{3}, {1, std::nan(""), 3}});
    floats[4] = -0.0F;
    EXPECT_EQ(dst.destination_fault(), "the padding of dst at offset 4 is not zero");
    floats[4] = 0;
    EXPECT_EQ(dst.destination_fault(), "");
    floats[2] = 0;
    EXPECT_EQ(dst.destination_fault(), "the gap in dst at offset 2 was written");
    floats[-1] = 0;
    EXPECT_EQ(dst.destination_fault(), "memory outside dst was written");
}

TEST(Harness, AllowsNoErrorPastTheBound) {
    const double nan = std::nan("");
    const Expected expected{.values = {{2}, {1, nan}}, .bound = 0.25};
    EXPECT_EQ(mismatch({{2}, {1.25, nan}}, expected), "");
    EXPECT_EQ(mismatch({{2}, {0.5, nan}}, expected),
              "dst(0) is 0.5, not 1 within 0.25; 1 of 2 are wrong");
    EXPECT_NE(mismatch({{2}, {nan, nan}}, expected), "");
    EXPECT_NE(mismatch({{2}, {1, 1}}, expected), "");
    EXPECT_DOUBLE_EQ(error_bound({{2}, {-3, nan}}, {{2}, {4, 1}}), 3e-5);
    EXPECT_DOUBLE_EQ(error_bound({{2}, {-3, 1}}, {{2}, {4, 25}}), 5e-5);
}

TEST(Harness, AWrongResultPrintsHowToRepeatIt) {
    Random random(1);
    Trial trial = make_trial(product, random);
    trial.expected.values[7] += 2 * trial.expected.bound;
    EXPECT_NONFATAL_FAILURE(check(trial), "1 of 12 are wrong | matmul: src f32 (3, 5), weights");
    EXPECT_NONFATAL_FAILURE(check(trial), "--gtest_filter=Harness.AWrongResultPrintsHowToRepeatIt");
}

TEST(HarnessDeathTest, SoDoesAReadPastATensor) {
    Random random(1);
    Trial trial = make_trial(product, random);
    trial.src = random_input(random, Tensor::dense(f32, {14}));
    EXPECT_DEATH(check(trial), "crashed \\| matmul: src f32 .* \\| rerun: LANEWISE_TEST_TARGETS=");
}

}  // namespace
}  // namespace lanewise::test
