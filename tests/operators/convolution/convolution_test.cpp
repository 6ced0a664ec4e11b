#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <limits>

#include "support/executor.hpp"
#include "support/products.hpp"

// Cases whose answers are known without the reference, most of which other libraries got wrong.
namespace lanewise::test {
namespace {

constexpr double infinity = std::numeric_limits<double>::infinity();

Tensor image(const Dims& shape) { return Tensor::channels_last(f32, shape); }
Tensor filters(const Dims& shape) { return Tensor::dense(f32, shape); }
Array ones(const Tensor& tensor) { return Array::filled(tensor.shape(), 1); }

TEST(Convolution, CorrelatesWithoutFlippingTheFilter) {
    const Convolution convolution{.src = image({1, 1, 3, 4}), .weights = filters({1, 1, 2, 2})};
    check_answer(make_trial(convolution, {{1, 1, 3, 4}, {1, 2, 3, 4, 5, 6, 7, 8, 9, 0, 1, 2}},
                            {{1, 1, 2, 2}, {1000, 100, 10, 1}}),
                 {{1, 1, 2, 3}, {1256, 2367, 3478, 5690, 6701, 7812}});
}

TEST(Convolution, StridesDilatesPadsAndCrops) {
    const Convolution convolution{.src = image({1, 1, 9}),
                                  .weights = filters({1, 1, 2}),
                                  .stride = {2},
                                  .padding = {-1},
                                  .padding_end = {4},
                                  .dilation = {3}};
    check_answer(
        make_trial(convolution, {{1, 1, 9}, {1, 2, 3, 4, 5, 6, 7, 8, 9}}, {{1, 1, 2}, {10, 1}}),
        {{1, 1, 5}, {25, 47, 69, 80, 0}});
}

TEST(Convolution, GroupsNarrowerThanAVector) {
    const Convolution convolution{
        .src = image({1, 4, 1, 1}), .weights = filters({16, 2, 1, 1}), .groups = 2};
    check_answer(make_trial(convolution, {{1, 4, 1, 1}, {0, 0, 0, 1}}, ones(convolution.weights)),
                 {{1, 16, 1, 1}, {0, 0, 0, 0, 0, 0, 0, 0, 1, 1, 1, 1, 1, 1, 1, 1}});
}

TEST(Convolution, WindowsWhollyInPaddingGiveTheBias) {
    Random random(1);
    const Convolution convolution{.src = image({2, 64, 1, 1}),
                                  .weights = filters({1, 64, 125, 1}),
                                  .stride = {2},
                                  .padding = {63},
                                  .epilogue = {bias()}};
    check_answer(make_trial(convolution, random, {{Tensor::dense(f32, {1}), {{1}, {2.5}}}}),
                 Array::filled({2, 1, 2, 64}, 2.5));
}

TEST(Convolution, HugeAttributes) {
    Random random(1);
    const Convolution base{.src = image({20, 16, 50}), .weights = filters({33, 16, 3})};
    for (const Index huge : {Index{1} << 32, Index{1} << 56}) {
        Convolution strided = base;
        strided.stride = {huge};
        const Trial trial = make_trial(strided, random);
        EXPECT_EQ(trial.expected.values.shape, (Dims{20, 33, 1}));
        check(trial);

        strided.padding = {huge};  // Only the middle one of three outputs meets src.
        check(make_trial(strided, random));

        Convolution dilated = base;  // Only the middle tap does.
        dilated.dilation = dilated.padding = {huge};
        check(make_trial(dilated, random));
    }
}

TEST(Convolution, EmptySumsGiveTheBias) {
    Random random(1);
    const Input biases{Tensor::dense(f32, {2}), {{2}, {-1, 3}}};
    const Array answer{{1, 2, 2, 2}, {-1, -1, -1, -1, 3, 3, 3, 3}};
    for (const Dims& src : {Dims{1, 0, 0, 0}, Dims{1, 5, 0, 0}}) {
        const Convolution convolution{.src = image(src),
                                      .weights = filters({2, src[1], 3, 3}),
                                      .padding = {2},
                                      .epilogue = {bias()}};
        check_answer(make_trial(convolution, random, {biases}), answer);
    }
}

TEST(Convolution, EmptySumsGiveEachGroupItsOwnBias) {
    Random random(1);
    const Convolution convolution{.src = image({1, 0, 1, 1}),
                                  .weights = filters({4, 0, 1, 1}),
                                  .groups = 2,
                                  .epilogue = {bias()}};
    check_answer(make_trial(convolution, random, {{Tensor::dense(f32, {4}), {{4}, {1, 2, 3, 4}}}}),
                 {{1, 4, 1, 1}, {1, 2, 3, 4}});
}

TEST(Convolution, EmptyResults) {
    Random random(1);
    check(make_trial(Convolution{.src = image({0, 4, 5}), .weights = filters({2, 4, 3})}, random));
    check(make_trial(Convolution{.src = image({1, 4, 5}), .weights = filters({0, 4, 3})}, random));
    EXPECT_EQ(
        plan(Convolution{.src = image({1, 4, 0}), .weights = filters({2, 4, 3})}).dst().shape(),
        (Dims{1, 2, 0}));
}

TEST(Convolution, NanStaysInItsGroup) {
    for (const Index width : {1, 3, 16, 21}) {
        const Convolution convolution{.src = image({1, 3 * width, 3, 3}),
                                      .weights = filters({3 * width, width, 3, 3}),
                                      .groups = 3,
                                      .algorithm = Algorithm::direct};
        Array src = Array::filled(convolution.src.shape(), std::nan(""));
        Array answer = Array::filled({1, 3 * width, 1, 1}, std::nan(""));
        std::fill_n(&src.at({0, width, 0, 0}), 9 * width, 1);
        std::fill_n(&answer.at({0, width, 0, 0}), width, 9 * width);
        check_answer(make_trial(convolution, src, ones(convolution.weights)), answer);
    }
}

TEST(Convolution, SkipsASpecialWeightWhoseTapFallsInPadding) {
    const Convolution convolution{.src = image({1, 1, 3, 3}),
                                  .weights = filters({1, 1, 3, 3}),
                                  .padding = {1},
                                  .algorithm = Algorithm::direct};
    for (const double special : {std::nan(""), infinity, -infinity}) {
        Array weights = ones(convolution.weights);
        weights[0] = special;
        check_answer(make_trial(convolution, ones(convolution.src), weights),
                     {{1, 1, 3, 3}, {4, 6, 4, 6, special, special, 4, special, special}});
    }
}

TEST(Convolution, DefaultLayoutFollowsSrc) {
    const Tensor weights = filters({8, 4, 3, 3});
    EXPECT_EQ(plan(Convolution{.src = image({2, 4, 6, 7}), .weights = weights}).dst(),
              image({2, 8, 4, 5}));
    EXPECT_EQ(plan(Convolution{.src = Tensor::dense(f32, {2, 4, 6, 7}), .weights = weights}).dst(),
              Tensor::dense(f32, {2, 8, 4, 5}));
    const Tensor grey = Tensor::dense(f32, {2, 1, 6, 7});
    EXPECT_EQ(plan(Convolution{.src = grey, .weights = filters({8, 1, 3, 3})}).dst(),
              image({2, 8, 4, 5}));
}

TEST(Convolution, AlgorithmLimitsTheStrategies) {
    Random random(1);
    Convolution convolution{.src = image({1, 20, 9, 10}), .weights = filters({20, 20, 3, 3})};
    for (const Algorithm algorithm : {Algorithm::direct, Algorithm::winograd}) {
        convolution.algorithm = algorithm;
        for (const Candidate& candidate : plan(convolution).candidates()) {
            if (!candidate.refusal.empty()) continue;
            EXPECT_EQ(candidate.strategy.starts_with("winograd"), algorithm == Algorithm::winograd);
        }
        check(make_trial(convolution, random));
    }
}

// Every way that an image can end inside a tile.
TEST(Convolution, WinogradAtEverySmallSize) {
    Random random(1);
    for (Index height = 1; height <= 6; ++height) {
        for (Index width = 1; width <= 6; ++width) {
            check(make_trial(Convolution{.src = image({1, 3, height, width}),
                                         .weights = filters({5, 3, 3, 3}),
                                         .padding = {1},
                                         .algorithm = Algorithm::winograd},
                             random));
        }
    }
}

// The pixels beyond an edge share their place with the last one inside, and must not be added to
// it.
TEST(Convolution, WinogradAddsToDstOnceAtAnEdge) {
    Random random(1);
    Input old_dst = random_input(random, image({1, 5, 5, 7}));
    old_dst.in_place = true;
    old_dst.passed = false;
    check(make_trial(Convolution{.src = image({1, 3, 5, 7}),
                                 .weights = filters({5, 3, 3, 3}),
                                 .padding = {1},
                                 .epilogue = {add_dst()},
                                 .algorithm = Algorithm::winograd},
                     random, {old_dst}));
}

// Filters that are cut into runs and phases, some with taps past their end.
TEST(Convolution, WinogradOnOtherFiltersAndStrides) {
    Random random(1);
    const std::vector<std::pair<Dims, Dims>> taps_and_strides = {
        {{5, 5}, {1}}, {{7, 7}, {2}}, {{7, 1}, {1}}, {{2, 19}, {1}}, {{3, 8}, {2, 3}}};
    for (const auto& [taps, stride] : taps_and_strides) {
        check(make_trial(Convolution{.src = image({1, 3, 13, 25}),
                                     .weights = filters({5, 3, taps[0], taps[1]}),
                                     .stride = stride,
                                     .padding = {taps[0] / 2, taps[1] / 2},
                                     .algorithm = Algorithm::winograd},
                         random));
    }
}

TEST(Convolution, LongDepthwiseFiltersStayInTheStencil) {
    Random random(1);
    const Convolution convolution{.src = image({1, 9, 340}),
                                  .weights = filters({9, 1, 263}),
                                  .padding = {20},
                                  .padding_end = {7},
                                  .groups = 9,
                                  .algorithm = Algorithm::direct};
    EXPECT_EQ(plan(convolution).strategy(), "narrow");
    check(make_trial(convolution, random));
}

// With AVX2 they are copied with gaps.
TEST(Convolution, DepthwisePixelsThatShareCacheSets) {
    Random random(1);
    for (const auto& [channels, taps] : {std::pair(512, 5), {1024, 3}}) {
        check(make_trial(Convolution{.src = image({1, channels, 3, 9}),
                                     .weights = filters({channels, 1, taps, taps}),
                                     .padding = {taps / 2},
                                     .groups = channels},
                         random));
    }
}

// Blocks of one vector are read and written where they lie.
TEST(Convolution, BlockedImages) {
    Random random(1);
    for (const Index block : {4, 8, 16}) {
        for (const Dims& weights : {Dims{67, 37, 1, 1}, Dims{19, 21, 3, 3}, Dims{35, 1, 3, 3},
                                    Dims{13, 5, 1, 1}, Dims{1, 21, 3, 3}}) {
            const Index groups = weights[1] == 1 ? weights[0] : 1;
            const auto blocked = [&](Index channels) {
                return Tensor{f32, Layout::channels_blocked({2, channels, 4, 5}, block)};
            };
            const Tensor dst = blocked(weights[0]);
            const Convolution convolution{.src = blocked(groups * weights[1]),
                                          .weights = filters(weights),
                                          .dst = dst.layout,
                                          .padding = {weights[2] / 2},
                                          .groups = groups,
                                          .epilogue = {bias(), add(dst)}};
            check(make_trial(convolution, random,
                             {random_input(random, Tensor::dense(f32, {weights[0]})),
                              random_input(random, dst)}));
        }
    }
}

TEST(Convolution, GroupsOfWholeBlocks) {
    Random random(1);
    for (const Index block : {4, 8, 16}) {
        const auto blocked = [&](Index channels) {
            return Tensor{f32, Layout::channels_blocked({2, channels, 2, 3}, block)};
        };
        for (const Dims& weights : {Dims{4 * block, block, 1, 3}, Dims{2 * block, block, 1, 1},
                                    Dims{2 * block, 2 * block, 1, 3}}) {
            check(make_trial(Convolution{.src = blocked(2 * weights[1]),
                                         .weights = filters(weights),
                                         .dst = blocked(weights[0]).layout,
                                         .padding = {0, weights[3] / 2},
                                         .groups = 2},
                             random));
        }
    }
}

// No two pixels have the same taps inside, so `direct` cuts K at each tap, and many chunks add
// nothing.
TEST(Convolution, TinyVolumesOfManyChannels) {
    Random random(1);
    check(make_trial(Convolution{.src = image({1, 64, 1, 2, 3}),
                                 .weights = filters({64, 64, 3, 3, 3}),
                                 .padding = {1},
                                 .algorithm = Algorithm::direct},
                     random));
}

// For `planar` these are many rows by small weights, which the product packs whole before it runs.
TEST(Convolution, SmallPlanesWithManyOutputChannels) {
    Random random(1);
    check(make_trial(
        Convolution{.src = Tensor::dense(f32, {2, 3, 2, 5}), .weights = filters({1100, 3, 1, 1})},
        random));
}

// `direct` pads each pixel to a word.
TEST(Convolution, ImagesOfUpToThreeBytesAPixel) {
    Random random(1);
    for (Index channels = 1; channels <= 3; ++channels) {
        const Dims shape = {2, channels, 5, 7};
        for (const Tensor& src : {Tensor::channels_last(u8, shape), Tensor::dense(s8, shape)}) {
            check(make_trial(
                Convolution{
                    .src = src, .weights = Tensor::dense(s8, {5, channels, 2, 2}), .dst = s32},
                random));
        }
    }
}

// `spread` multiplies four bytes at a time. Groups share a vector, fill one or two, or have more
// inputs than a vector holds.
TEST(Convolution, GroupsOfWholeWords) {
    Random random(1);
    for (const Dims& weights : {Dims{40, 8, 2, 3}, Dims{15, 4, 1, 3}, Dims{23, 68, 3, 3}}) {
        const Index groups = weights[1] > 8 ? 1 : 5;
        check(
            make_trial(Convolution{.src = Tensor::channels_last(u8, {1, groups * weights[1], 3, 7}),
                                   .weights = Tensor::dense(s8, weights),
                                   .dst = s32,
                                   .padding = {0, 1},
                                   .groups = groups},
                       random));
    }
}

// An instruction that is exact only for bytes below 128 must not meet even one word of larger ones.
TEST(Convolution, LargeBytesAtTheCornersOfAnImage) {
    const Convolution convolution{.src = Tensor::channels_last(u8, {1, 24, 3, 5}),
                                  .weights = Tensor::dense(s8, {24, 8, 2, 2}),
                                  .dst = s32,
                                  .groups = 3};
    const Array weights = Array::filled(convolution.weights.shape(), 127);
    for (const Index corner : {-1, 0, 4, 10, 14}) {
        Array src = Array::filled(convolution.src.shape(), 127);
        const Index first = corner < 10 ? 0 : 20;
        for (Index channel = first; channel < first + 4 && corner >= 0; ++channel)
            src[channel * 15 + corner] = 255;
        check(make_trial(convolution, src, weights));
    }
}

TEST(Convolution, ChannelsFirstNeedsLessWorkspaceThanItsTensors) {
    const Convolution padded{.src = Tensor::dense(f32, {1, 64, 4000, 2000}),
                             .weights = filters({64, 64, 3, 3}),
                             .padding = {20}};
    EXPECT_LT(plan(padded).workspace_size(2), padded.src.bytes() / 4);

    const Convolution volume{.src = Tensor::dense(f32, {1, 32, 64, 512, 512}),
                             .weights = filters({32, 32, 3, 3, 3}),
                             .padding = {1}};
    EXPECT_LT(plan(volume).workspace_size(32), volume.src.bytes());
}

// A task transforms at most 1,024 of them back.
TEST(Convolution, WinogradWithManyOutputChannels) {
    Random random(1);
    const Convolution convolution{.src = image({1, 6, 5, 7}),
                                  .weights = filters({2 * 1100, 3, 3, 3}),
                                  .padding = {1},
                                  .groups = 2,
                                  .epilogue = {bias()},
                                  .algorithm = Algorithm::winograd};
    check(make_trial(convolution, random, {random_input(random, Tensor::dense(f32, {2 * 1100}))}));
}

// The rows outgrow the L2 cache, so groups of panels take turns on each chunk, each with two levels
// of partial sums.
TEST(HeavyConvolution, GroupsOfPanels) {
    Random random(1);
    check(make_trial(
        Convolution{.src = image({1, 6200, 6, 8}), .weights = filters({530, 6200, 1, 1})}, random));
}

// TaskGrid's own tests show that the tasks are even. A few threads may get none, where that makes
// the longest task no longer.
TEST(HeavyConvolution, OneImageOccupies64ThreadsWithEachStrategy) {
    const auto layer = [](const Tensor& src, const Dims& weights) {
        return Convolution{.src = src,
                           .weights = filters(weights),
                           .padding = {weights[2] / 2},
                           .groups = src.size(1) / weights[1],
                           .constant_weights = true};
    };
    const std::vector<std::pair<const char*, Convolution>> cases = {
        {"direct", layer(image({1, 512, 7, 7}), {512, 512, 3, 3})},
        {"pointwise", layer(image({1, 2048, 14, 14}), {512, 2048, 1, 1})},
        {"planar", layer(Tensor::dense(f32, {1, 512, 56, 56}), {128, 512, 1, 1})},
        {"winograd2", layer(image({1, 256, 56, 56}), {256, 256, 3, 3})},
        {"winograd4", layer(image({1, 256, 56, 56}), {256, 256, 3, 3})},
        {"narrow", layer(image({1, 144, 112, 112}), {144, 1, 7, 7})},
        {"planar_depthwise", layer(Tensor::dense(f32, {1, 144, 112, 112}), {144, 1, 7, 7})},
    };
    for (const auto& [strategy, convolution] : cases) {
        const Plan each = plan(convolution, {.strategy = strategy});
        const std::vector<float> src(convolution.src.elements());
        const Packed weights = each.pack(std::vector<float>(convolution.weights.elements()).data());
        std::vector<float> dst(each.dst().elements());
        CountingExecutor executor(64, CountingExecutor::Mode::backwards);
        each.run({.src = src.data(), .weights = weights, .dst = dst.data(), .executor = &executor});
        EXPECT_GE(executor.most_workers(), 55) << each.explain();
    }
}

}  // namespace
}  // namespace lanewise::test
