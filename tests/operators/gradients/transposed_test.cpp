#include <gtest/gtest.h>

#include <map>

#include "support/buffer.hpp"
#include "support/errors.hpp"
#include "support/products.hpp"
#include "support/settings.hpp"

// Transposed convolution and the gradients: known answers, extreme shapes, and refusals.
namespace lanewise::test {
namespace {

using DataGradient = SrcGradient<Convolution>;
using FilterGradient = WeightsGradient<Convolution>;

Tensor image(const Dims& shape) { return Tensor::channels_last(f32, shape); }
Tensor dense(const Dims& shape) { return Tensor::dense(f32, shape); }
Convolution small_convolution() { return {image({1, 4, 5, 5}), dense({2, 4, 3, 3})}; }

Trial random_gradient(const Convolution& forward) {
    Random random(1);
    const Array dst_gradient = Array::random(random, result_shape(forward), f32);
    return make_trial(DataGradient{.forward = forward, .src_gradient = forward.src}, dst_gradient,
                      Array::random(random, forward.weights.shape(), f32));
}

TEST(TransposedConvolution, AddsTheFilterForEachElement) {
    const TransposedConvolution convolution{
        .src = image({1, 1, 3}), .weights = dense({1, 1, 3}), .stride = {2}};
    check_answer(make_trial(convolution, {{1, 1, 3}, {1, 2, 3}}, {{1, 1, 3}, {1, 10, 100}}),
                 {{1, 1, 7}, {1, 10, 102, 20, 203, 30, 300}});
}

TEST(TransposedConvolution, OutputPaddingMayReachTheDilation) {
    const TransposedConvolution convolution{.src = image({1, 1, 2}),
                                            .weights = dense({1, 1, 2}),
                                            .padding = {1},
                                            .output_padding = {2},
                                            .dilation = {3}};
    check_answer(make_trial(convolution, {{1, 1, 2}, {1, 2}}, {{1, 1, 2}, {1, 10}}),
                 {{1, 1, 5}, {2, 0, 10, 20, 0}});
}

TEST(TransposedConvolution, PositionsWithoutTapsGetTheEpilogue) {
    const TransposedConvolution convolution{.src = image({1, 2, 2}),
                                            .weights = dense({2, 1, 1}),
                                            .stride = {3},
                                            .output_padding = {1},
                                            .groups = 2,
                                            .epilogue = {bias()}};
    check_answer(make_trial(convolution, {{1, 2, 2}, {1, 2, 3, 4}}, {{2, 1, 1}, {10, 100}},
                            {{dense({2}), {{2}, {5, 6}}}}),
                 {{1, 2, 5}, {15, 5, 5, 25, 5, 306, 6, 6, 406, 6}});
}

TEST(TransposedConvolution, AnEmptySrcGivesZeros) {
    Random random(1);
    const TransposedConvolution convolution{
        .src = image({1, 3, 0}), .weights = dense({3, 2, 5}), .stride = {2}};
    check_answer(make_trial(convolution, random), Array::filled({1, 2, 3}, 0));
}

TEST(SrcGradient, StrideLeavesInputUnused) {
    const Convolution forward{.src = image({1, 9, 32, 32}),
                              .weights = dense({3, 9, 5, 5}),
                              .stride = {3},
                              .padding = {1}};
    const Trial trial = make_trial(DataGradient{forward}, Array::filled({1, 3, 10, 10}, 1),
                                   Array::filled({3, 9, 5, 5}, 1));
    const auto row = trial.expected.values.values.begin();
    EXPECT_EQ(std::vector(row + 28, row + 32), (std::vector<double>{3, 3, 3, 0}));
    check(trial);
}

TEST(SrcGradient, HugeAttributes) {
    const Convolution base{.src = image({2, 16, 50}), .weights = dense({33, 16, 3})};
    for (const Index huge : {Index{1} << 32, Index{1} << 56}) {
        Convolution strided = base;
        strided.stride = {huge};
        check(random_gradient(strided));
        strided.padding = {huge};
        check(random_gradient(strided));

        Convolution dilated = base;
        dilated.dilation = dilated.padding = {huge};
        check(random_gradient(dilated));
        dilated.stride = {7};
        check(random_gradient(dilated));
    }
}

// Random problems seldom suit the most specialised strategies.
TEST(SrcGradient, EveryForwardStrategyServes) {
    std::map<std::string, bool> served;
    for (const Convolution& forward : std::vector<Convolution>{
             {.src = dense({2, 40, 24, 24}), .weights = dense({48, 40, 1, 1})},
             {.src = image({1, 8, 11, 12}), .weights = dense({5, 8, 4, 4}), .stride = {2}},
             {.src = image({2, 3, 37, 40}), .weights = dense({32, 3, 7, 7}), .stride = {2}},
             {.src = image({2, 48, 21, 22}),
              .weights = dense({48, 1, 3, 3}),
              .stride = {2},
              .groups = 48},
             {.src = dense({2, 20, 21, 40}), .weights = dense({20, 1, 3, 3}), .groups = 20},
             {.src = image({2, 32, 21, 22}),
              .weights = dense({32, 4, 3, 3}),
              .stride = {2},
              .groups = 8}}) {
        const Trial trial = random_gradient(forward);
        check(trial);
        for (const std::string& target : test_targets()) {
            for (const Candidate& candidate : trial.plan({.target = target}).candidates()) {
                served[candidate.strategy] |= candidate.refusal.empty();
            }
        }
    }
    for (const Candidate& candidate : plan(small_convolution()).candidates()) {
        EXPECT_TRUE(served[candidate.strategy]) << candidate.strategy;
    }
}

TEST(SrcGradient, ManyPhases) {
    check(random_gradient(
        {.src = image({2, 3, 66, 50}), .weights = dense({40, 3, 8, 8}), .stride = {8}}));
}

// Each image outgrows the L2 cache, and its height is no multiple of the stride.
TEST(HeavySrcGradient, StridedImagesInBands) {
    for (const Index taps : {1, 3, 5}) {
        for (const Tensor& src : {dense({1, 16, 301, 150}), image({1, 16, 301, 150})}) {
            check(random_gradient({.src = src,
                                   .weights = dense({4, 16, taps, taps}),
                                   .stride = {2},
                                   .padding = {taps / 2}}));
        }
    }
}

TEST(SrcGradient, ChannelsFirstIsNeverCopiedWhole) {
    const Convolution forward{
        .src = dense({1, 64, 4001, 500}), .weights = dense({64, 64, 3, 3}), .stride = {2}};
    EXPECT_LT(plan(DataGradient{forward}).workspace_size(2), forward.src.bytes() / 8);
}

TEST(TransposedConvolution, PackedWeightsServeAnyImageAndPadding) {
    const auto plan_for = [](const Dims& shape, Index padding, const PlanOptions& options) {
        return plan(TransposedConvolution{.src = image(shape),
                                          .weights = dense({8, 24, 5, 5}),
                                          .stride = {2},
                                          .padding = {padding}},
                    options);
    };
    const auto large = [&](const PlanOptions& options) {
        return plan_for({4, 8, 90, 70}, 1, options);
    };
    for (const Plan& first : every_plan(large, test_targets().front())) {
        // This dst is a single pixel, and so has only one of the four phases.
        const PlanOptions options{.target = std::string(first.target()),
                                  .weights_format = first.weights_format()};
        const Plan tiny = plan_for({1, 8, 1, 1}, 2, options);
        Array weights = Array::filled({8, 24, 5, 5}, 0);
        weights.at({3, 7, 2, 2}) = 1;
        const Packed packed = first.pack(Buffer(dense(weights.shape), weights).data());
        const Buffer src(image({1, 8, 1, 1}), {{1, 8, 1, 1}, {1, 2, 3, 4, 5, 6, 7, 8}});
        const Buffer dst(tiny.dst());
        tiny.run({.src = src.data(), .weights = packed, .dst = dst.data()});
        EXPECT_NEAR(dst.read()[7], 4, 1e-4) << first.strategy();
    }
}

TEST(TransposedConvolution, HonoursTheAlgorithm) {
    TransposedConvolution convolution{
        .src = image({1, 64, 56, 56}), .weights = dense({64, 64, 5, 5}), .stride = {2}};
    convolution.algorithm = Algorithm::winograd;
    EXPECT_TRUE(plan(convolution).strategy().starts_with("winograd"));
    convolution.algorithm = Algorithm::direct;
    expect_error([&] { return plan(convolution, {.strategy = "winograd4"}); },
                 "direct arithmetic is demanded", Error::Kind::unsupported);
    convolution.algorithm = Algorithm::winograd;
    convolution.stride = {5};
    expect_refusal(convolution, "no strategy takes this problem", Error::Kind::unsupported);
}

TEST(TransposedConvolution, RefusesWhatIsWrong) {
    using Transposed = TransposedConvolution;
    const Tensor src = image({1, 4, 5, 5});
    const Tensor weights = dense({4, 3, 3, 3});
    constexpr Index huge = Index{1} << 57;
    expect_refusal(Transposed{dense({1, 4}), weights},
                   "transposed convolution: src has shape (1, 4)");
    expect_refusal(Transposed{src, dense({4, 3, 3})}, "have rank 3, but src");
    expect_refusal(Transposed{src, dense({6, 3, 3, 3})},
                   "src has 4 channels, but weights (6, 3, 3, 3) need 6");
    expect_refusal(Transposed{.src = src, .weights = weights, .groups = 3},
                   "have 4 input channels, which groups=3 does not divide");
    expect_refusal(Transposed{.src = image({1, 0, 5}), .weights = dense({0, 4, 1}), .groups = huge},
                   "weights (0, 4, 1) with groups=144115188075855872 overflow");
    expect_refusal(Transposed{.src = src, .weights = weights, .output_padding = {0, 0, 0}},
                   "output_padding (0, 0, 0) has 3 values, but src has 2 spatial axes");
    for (const Index extra : {-1, 2}) {
        expect_refusal(
            Transposed{.src = src, .weights = weights, .stride = {2}, .output_padding = {extra}},
            "each value must be from 0 to below the stride or the dilation");
    }
    expect_refusal(Transposed{.src = src, .weights = weights, .stride = {1, huge}},
                   "the size of dst along spatial axis 1 overflows");
    expect_refusal(Transposed{.src = src, .weights = weights, .padding = {4, 0}},
                   "padding leaves dst with size -1 along spatial axis 0");
    expect_refusal(Transposed{src, weights, image({1, 3, 5, 5})},
                   "dst has shape (1, 3, 5, 5), but the result has shape (1, 3, 7, 7)");
    expect_refusal(
        Transposed{.src = image({1, 1, 1}), .weights = dense({1, 1, 1 << 21}), .stride = {1 << 21}},
        "more than 2^20 phases", Error::Kind::unsupported);
}

TEST(TransposedConvolution, NeedsScalesEvenWithoutInputChannels) {
    TransposedConvolution empty{.src = Tensor::dense(f32, {1, 0, 4}),
                                .weights = Tensor::dense(f32, {0, 2, 3})};
    empty.weights_quantization.scales = Tensor::dense(f32, {0, 2, 1});
    expect_refusal(empty, "but must be one value, or (1, 2, 1...)", Error::Kind::unsupported);
}

TEST(Gradients, RefuseWrongTensors) {
    const Convolution forward = small_convolution();
    const Tensor wrong = dense({1, 2, 3, 4});
    const auto repeated = [](const Dims& shape) { return Layout::strided(shape, {0, 0, 0, 0}); };
    constexpr auto unsupported = Error::Kind::unsupported;
    expect_refusal(DataGradient{{forward.src, dense({2, 3, 3, 3})}}, "src has 4 channels");
    expect_refusal(DataGradient{forward, wrong},
                   "convolution src gradient: dst_gradient has shape (1, 2, 3, 4), but the result "
                   "has shape (1, 2, 3, 3)");
    expect_refusal(DataGradient{forward, {}, wrong}, "src_gradient has shape (1, 2, 3, 4)");
    expect_refusal(DataGradient{forward, {}, repeated({1, 4, 5, 5})}, "overlaps itself");
    expect_refusal(DataGradient{forward, s8}, "dst_gradient is s8, but must be f32", unsupported);
    expect_refusal(DataGradient{forward, {}, u8}, "src_gradient is u8, but must be f32",
                   unsupported);
    expect_refusal(DataGradient{forward, {}, {}, {add(wrong)}}, "does not broadcast");
    expect_refusal(FilterGradient{forward, wrong},
                   "convolution weights gradient: dst_gradient has shape");
    expect_refusal(FilterGradient{forward, {}, wrong}, "weights_gradient has shape (1, 2, 3, 4)");
    expect_refusal(FilterGradient{forward, {}, repeated({2, 4, 3, 3})}, "overlaps itself");
    expect_refusal(FilterGradient{forward, {}, s32}, "weights_gradient is s32, but must be f32",
                   unsupported);

    const TransposedConvolution transposed{image({1, 2, 3, 3}), forward.weights};
    expect_refusal(SrcGradient<TransposedConvolution>{transposed, wrong},
                   "transposed convolution src gradient: dst_gradient has shape");
    expect_refusal(WeightsGradient<TransposedConvolution>{transposed, wrong},
                   "transposed convolution weights gradient: dst_gradient has shape");
}

TEST(Gradients, RefuseWrongArguments) {
    const Convolution forward = small_convolution();
    const Plan data = plan(DataGradient{forward});
    const Plan filters = plan(FilterGradient{forward});
    const Plan with_bias = plan(FilterGradient{.forward = forward, .bias_gradient = true});
    std::vector<float> memory(600, 7);
    const Arguments right{.src = memory.data(),
                          .weights = &memory[100],
                          .dst_gradient = &memory[200],
                          .src_gradient = &memory[300],
                          .weights_gradient = &memory[400],
                          .bias_gradient = &memory[500]};
    const auto expect_with = [&](const Plan& gradient, auto argument, void* value,
                                 std::string_view text) {
        Arguments arguments = right;
        arguments.*argument = value;
        expect_error([&] { gradient.run(arguments); }, text);
    };
    expect_with(data, &Arguments::dst_gradient, nullptr, "dst_gradient is null");
    expect_with(data, &Arguments::weights, nullptr, "weights is null");
    expect_with(data, &Arguments::src_gradient, nullptr, "src_gradient is null");
    expect_with(data, &Arguments::dst_gradient, &memory[300], "dst_gradient overlaps src_gradient");
    expect_with(with_bias, &Arguments::src, nullptr, "src is null");
    expect_with(with_bias, &Arguments::dst_gradient, nullptr, "dst_gradient is null");
    expect_with(with_bias, &Arguments::weights_gradient, nullptr, "weights_gradient is null");
    expect_with(with_bias, &Arguments::bias_gradient, nullptr, "bias_gradient is null");
    expect_with(with_bias, &Arguments::src, &memory[399], "src overlaps weights_gradient");
    expect_with(with_bias, &Arguments::bias_gradient, &memory[471],
                "bias_gradient overlaps weights_gradient");
    expect_with(with_bias, &Arguments::bias_gradient, &memory[199],
                "dst_gradient overlaps bias_gradient");
    expect_with(with_bias, &Arguments::bias_gradient, reinterpret_cast<char*>(&memory[500]) + 1,
                "bias_gradient is not aligned");
    expect_error([&] { filters.run(right); }, "bias_gradient is given, but the plan was not asked");
    expect_error([&] { return filters.pack(memory.data()); }, "it has no weights to pack");

    Arguments crowded = right;
    crowded.workspace = std::as_writable_bytes(std::span(memory).subspan(501));
    expect_error([&] { with_bias.run(crowded); }, "bias_gradient overlaps workspace");

    const Packed packed = plan(forward).pack(&memory[100]);
    Arguments packed_forward = right;
    packed_forward.weights = packed;
    expect_error([&] { data.run(packed_forward); }, "pack them with this plan");
    EXPECT_EQ(memory, std::vector<float>(600, 7));
}

}  // namespace
}  // namespace lanewise::test
