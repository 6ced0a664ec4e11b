#include <gtest/gtest.h>

#include <vector>

#include "lanewise/lanewise.hpp"
#include "support/buffer.hpp"
#include "support/random.hpp"

// On some CPUs, results beyond L3 pass the caches if they start a cache line. These exceed the L3
// of tests/small_caches.
namespace lanewise::test {
namespace {

// The plan must write the same bytes at the start of a line and one element further on.
void expect_same_anywhere(const Plan& plan, const Tensor& src, Random& random) {
    const Buffer input(src, Array::random(random, src.shape(), src.type));
    const auto bytes = static_cast<Index>(plan.dst().bytes());
    const auto result_at = [&](Index offset) {
        const Buffer output(Tensor::dense(u8, {bytes + 64}), Edge::start);
        auto* first = static_cast<std::byte*>(output.data()) + offset;
        plan.run({.src = input.data(), .dst = first});
        return std::vector(first, first + bytes);
    };
    EXPECT_TRUE(result_at(0) == result_at(4)) << plan.explain();
}

TEST(Streaming, RandomLargeResultsAreTheSameAnywhere) {
    Random random(1);
    for (const Index channels : {16, 48, 52}) {
        const Dims shape{2, channels, 9600 / channels, random.between(17, 23)};
        const Tensor src = Tensor::channels_last(f32, shape);
        const Tensor narrow = Tensor::channels_last(bf16, shape);
        expect_same_anywhere(plan(Elementwise{.src = src, .epilogue = {relu()}}), src, random);
        expect_same_anywhere(plan(Reorder{.src = narrow, .dst = f32}), narrow, random);
        expect_same_anywhere(plan(Reorder{.src = narrow}), narrow, random);
        expect_same_anywhere(plan(Resampling{.src = src, .scale_factors = {1.5}}), src, random);
        expect_same_anywhere(plan(Pooling{.src = src, .window = {2}, .stride = {1}}), src, random);
        const Tensor rows = Tensor::dense(f32, {src.elements() / channels / 8, 8 * channels});
        expect_same_anywhere(plan(RmsNormalization{.src = rows}), rows, random);
    }
}

}  // namespace
}  // namespace lanewise::test
