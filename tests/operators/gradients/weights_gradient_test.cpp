#include <gtest/gtest.h>

#include <cmath>

#include "support/errors.hpp"
#include "support/executor.hpp"
#include "support/products.hpp"
#include "support/settings.hpp"

// The gradients of weights and bias: known answers, extreme shapes, long sums and the workspace.
namespace lanewise::test {
namespace {

WeightsGradient<Convolution> gradient_of(const Dims& src, const Dims& weights, Index padding = 0) {
    return {.forward = {.src = Tensor::channels_last(f32, src),
                        .weights = Tensor::dense(f32, weights),
                        .padding = {padding},
                        .groups = weights[1] > 0 ? src[1] / weights[1] : 1},
            .bias_gradient = true};
}

template <class Operator>
Trial uniform_trial(const WeightsGradient<Operator>& gradient, double low = -1, double high = 1) {
    Random random(1);
    const Array src = Array::uniform(random, gradient.forward.src.shape(), low, high);
    return make_trial(gradient, src,
                      Array::uniform(random, result_shape(gradient.forward), low, high));
}

TEST(WeightsGradient, UnevenUseOfPadding) {
    auto gradient = gradient_of({1, 24, 6, 6}, {24, 1, 3, 3}, 1);
    gradient.forward.stride = {2};
    const Array filter{{3, 3}, {4, 6, 6, 6, 9, 9, 6, 9, 9}};
    const Trial trial = uniform_trial(gradient, 1, 1);
    check_answer(trial, filter.broadcast_to({24, 1, 3, 3}));
    EXPECT_EQ(trial.bias_gradient.value().values.values, std::vector<double>(24, 9));
}

// Boxes of taps that outnumber the registers, on images that are copied, in place, and in blocks.
TEST(WeightsGradient, DepthwiseFilters) {
    const std::vector<std::pair<Dims, Dims>> sources_and_weights = {
        {{2, 21, 9, 14}, {21, 1, 7, 7}},
        {{1, 21, 70}, {21, 1, 31}},
        {{2, 21, 4, 5, 9}, {21, 1, 3, 1, 3}}};
    for (const auto& [src, weights] : sources_and_weights) {
        auto gradient = gradient_of(src, weights, 2);
        check(uniform_trial(gradient));
        gradient.forward.stride = {2};
        for (const Index block : {1, 8, 16}) {
            gradient.forward.src.layout = Layout::channels_blocked(src, block);
            gradient.dst_gradient = Layout::channels_blocked(result_shape(gradient.forward), block);
            check(uniform_trial(gradient));
        }
    }
}

// Every number of pixels that a line's last turn can have, and lines that lie wholly in padding.
TEST(WeightsGradient, DepthwiseAtEverySmallWidth) {
    for (Index width = 1; width <= 9; ++width)
        check(uniform_trial(gradient_of({1, 3, 2, width}, {3, 1, 3, 3}, 1)));
    auto gradient = gradient_of({1, 3, 2, 2}, {3, 1, 1, 1});
    gradient.forward.stride = {1, 3};
    gradient.forward.padding = {0, 1};
    check(uniform_trial(gradient));
}

// Panels of one column and of several, which end inside a vector, and rows that end inside a block.
TEST(WeightsGradient, ImagesThatAreReadInPlace) {
    for (const Dims& weights : {Dims{5, 21, 1, 1}, Dims{37, 21, 1, 1}, Dims{19, 18, 2, 3}}) {
        const Dims src{2, weights[1], 3, 6};
        auto gradient = gradient_of(src, weights, 1);
        check(uniform_trial(gradient));
        for (const Index block : {4, 8, 16}) {
            gradient.forward.src.layout = Layout::channels_blocked(src, block);
            gradient.dst_gradient = Layout::channels_blocked(result_shape(gradient.forward), block);
            check(uniform_trial(gradient));
        }
    }
}

TEST(WeightsGradient, AnEmptyBatchGivesZeros) {
    check_answer(uniform_trial(gradient_of({0, 6, 5, 5}, {4, 3, 3, 3})),
                 Array::filled({4, 3, 3, 3}, 0));
}

TEST(WeightsGradient, EmptyWeightsStillHaveABiasGradient) {
    check(uniform_trial(gradient_of({2, 0, 9, 9}, {70, 0, 3, 3})));
    const TransposedConvolution transposed{.src = Tensor::dense(f32, {2, 0, 9, 9}),
                                           .weights = Tensor::dense(f32, {0, 70, 3, 3})};
    check(uniform_trial(WeightsGradient<TransposedConvolution>{
        transposed, Layout::dense(result_shape(transposed)), {}, true}));
}

TEST(WeightsGradient, HugeAttributes) {
    for (const Index huge : {Index{1} << 32, Index{1} << 56}) {
        auto strided = gradient_of({2, 16, 50}, {6, 8, 3});
        auto dilated = strided;
        strided.forward.stride = {huge};
        check(uniform_trial(strided));
        strided.forward.padding = {huge};
        check(uniform_trial(strided));
        dilated.forward.dilation = dilated.forward.padding = {huge};
        check(uniform_trial(dilated));
    }
}

TEST(WeightsGradient, FiltersTooLargeForOneTask) {
    check(uniform_trial(gradient_of({1, 20, 300}, {40, 1, 101}, 50)));
    check(uniform_trial(gradient_of({1, 3, 40, 40}, {70, 3, 35, 35}, 2)));
}

TEST(WeightsGradient, NanStaysInItsGroupEvenWithWinograd) {
    const auto gradient = gradient_of({2, 15, 8, 8}, {10, 3, 3, 3});
    Array src = Array::filled({2, 15, 8, 8}, 1);
    Array dst_gradient = Array::filled({2, 10, 6, 6}, 1);
    for (const Index channel : {3, 4, 5}) src.at({1, channel, 4, 4}) = std::nan("");
    for (const Index channel : {6, 7}) dst_gradient.at({0, channel, 2, 2}) = std::nan("");
    check(make_trial(gradient, src, dst_gradient));
}

TEST(WeightsGradient, HonoursTheAlgorithm) {
    auto gradient = gradient_of({8, 64, 28, 28}, {64, 64, 3, 3});
    gradient.forward.algorithm = Algorithm::direct;
    for (const Plan& each : every_plan(planner(gradient), test_targets().front())) {
        EXPECT_FALSE(each.strategy().starts_with("winograd"));
    }
    gradient.forward.algorithm = Algorithm::winograd;
    for (const Plan& each : every_plan(planner(gradient), test_targets().front())) {
        EXPECT_TRUE(each.strategy().starts_with("winograd"));
    }
    gradient.forward.stride = {2};
    expect_refusal(gradient, "has a stride", Error::Kind::unsupported);
}

TEST(WeightsGradient, WorkspaceDoesNotGrowWithTheBatch) {
    for (const Dims& weights : {Dims{64, 64, 3, 3}, {3, 64, 1, 1}, {64, 1, 5, 5}}) {
        for (const Index side : {7, 56}) {
            const auto planner_for = [&](Index batch) {
                auto gradient = gradient_of({batch, 64, side, side}, weights, 1);
                gradient.forward.src = Tensor::dense(f32, gradient.forward.src.shape());
                return planner(gradient);
            };
            for (const Plan& one : every_plan(planner_for(1), test_targets().front())) {
                const Plan many = planner_for(1'000'000)(
                    {.target = std::string(one.target()), .strategy = std::string(one.strategy())});
                EXPECT_EQ(many.workspace_size(64), one.workspace_size(64)) << many.explain();
            }
        }
    }
}

// The tasks are of about equal size, and TaskGrid's own tests show that it deals them evenly. A few
// threads may get none, where that makes the longest task no longer.
TEST(HeavyWeightsGradient, OneImageOccupies64Threads) {
    auto strided = gradient_of({1, 128, 56, 56}, {128, 128, 3, 3}, 1);
    strided.forward.stride = {2};
    for (const auto& gradient : {strided, gradient_of({1, 64, 112, 112}, {64, 64, 1, 1}),
                                 gradient_of({1, 3, 224, 224}, {64, 3, 7, 7}, 3),
                                 gradient_of({1, 128, 128, 128}, {3, 128, 3, 3}, 1),
                                 gradient_of({1, 96, 112, 112}, {96, 1, 7, 7}, 3),
                                 gradient_of({1, 256, 14, 14}, {256, 256, 3, 3}, 1)}) {
        const Plan each = plan(gradient);
        const std::vector<float> src(gradient.forward.src.elements());
        const std::vector<float> dst_gradient(element_count(result_shape(gradient.forward)));
        std::vector<float> weights(each.dst().elements());
        std::vector<float> bias(each.dst().size(0));
        CountingExecutor executor(64, CountingExecutor::Mode::backwards);
        each.run({.src = src.data(),
                  .dst_gradient = dst_gradient.data(),
                  .weights_gradient = weights.data(),
                  .bias_gradient = bias.data(),
                  .executor = &executor});
        EXPECT_GE(executor.most_workers(), 58) << each.explain();
    }
}

// Equal terms are the worst case, as their roundings all err the same way.
TEST(HeavyLongSums, WeightsGradient) {
    check(uniform_trial(gradient_of({80, 1, 100, 100}, {1, 1, 3, 3}, 1), 0.7, 0.7));
    check(uniform_trial(gradient_of({1, 2, 800'000}, {1, 2, 3}, 1), 0, 1));
}

// Broadcast images, so many that each split of the sum fills all of its levels.
TEST(HeavyLongSums, WeightsGradientOfThirtyMillionTerms) {
    constexpr Index batch = 120'000;
    constexpr Index width = 256;
    const Dims pixel = {1, 1, 1};
    const Tensor images{f32, Layout::dense(pixel).broadcast_to({batch, 1, width})};
    const Plan sums =
        plan(WeightsGradient<Convolution>{{images, Tensor::dense(f32, pixel)}, images, {}, true});
    const float term = 0.7F;
    float weight = 0;
    float bias = 0;
    sums.run(
        {.src = &term, .dst_gradient = &term, .weights_gradient = &weight, .bias_gradient = &bias});
    const double total = double{term} * batch * width;
    EXPECT_NEAR(bias, total, 1e-5 * total);
    EXPECT_NEAR(weight, total * term, 1e-5 * total * term);
}

}  // namespace
}  // namespace lanewise::test
