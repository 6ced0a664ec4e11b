#include "lanewise/pooling.hpp"

#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <limits>
#include <numeric>

#include "images.hpp"
#include "support/errors.hpp"
#include "support/pooling.hpp"
#include "support/random_layout.hpp"
#include "support/trial.hpp"

namespace lanewise::test {
namespace {

using Indices = Pooling::Indices;
using Kind = Pooling::Kind;

constexpr double infinity = std::numeric_limits<double>::infinity();
constexpr double not_a_number = std::numeric_limits<double>::quiet_NaN();

Trial trial_of(const Pooling& pooling, const Array& values) {
    Trial trial{.plan = planner(pooling), .src = make_input(pooling.src, values)};
    Pooled pooled = pool(pooling, trial.src.values);
    trial.expected = std::move(pooled.dst);
    if (pooling.indices != Indices::none) trial.results = {{Role::indices, pooled.indices}};
    trial.work = pooled.work;
    return trial;
}

// One image of one channel, with the result written out.
void check_image(Pooling pooling, Array image, Array result) {
    for (Array* array : {&image, &result}) array->shape.insert(array->shape.begin(), {1, 1});
    pooling.src = Tensor::dense(f32, image.shape);
    check({.plan = planner(pooling),
           .src = make_input(pooling.src, image),
           .expected = {result, pooling.kind == Kind::max ? 0 : error_bound(result)}});
}

Array counting(const Dims& shape) {
    Array array = Array::filled(shape, 0);
    std::iota(array.values.begin(), array.values.end(), 1);
    return array;
}

Pooling random_problem(Random& random, bool with_indices) {
    Pooling pooling = random_pooling(random, random.pick({1e3, 1e3, 1e4, 1e5}));
    if (pooling.kind == Kind::max && with_indices) {
        pooling.indices = random.pick({Indices::compact, Indices::flat});
        if (random.chance(0.3)) pooling.indices_tensor.type = s32;
    }
    return pooling;
}

void scramble_indices(Random& random, Pooling& pooling) {
    if (pooling.indices == Indices::none || random.chance(0.7)) return;
    const Dims shape = plan(pooling).dst().shape();
    pooling.indices_tensor.layout = random.chance(0.3)
                                        ? Layout::channels_blocked(shape, 8)
                                        : random_layout(random, shape, {.blocked = false});
}

// Whole planes, enough to be shared out.
Trial random_global_trial(Random& random) {
    const Index side = random.between(2, 12);
    const Dims shape{2, 400'000 / (side * side + 100), side, side};
    const Pooling pooling{.src = Tensor::dense(random.pick({f32, bf16, s8}), shape),
                          .dst = random.pick({f32, f16, u8}),
                          .kind = random.pick({Kind::max, Kind::average}),
                          .output_size = {1}};
    return trial_of(pooling, random_values(random, pooling.src));
}

Trial random_mean_trial(Random& random) {
    const Dims shape{random.between(1, 3), random.between(1, 150), random.between(1, 20),
                     random.pick({9, 160})};
    Pooling pooling{.src = Tensor::channels_last(random.pick({f32, bf16, f16}), shape),
                    .kind = random.pick({Kind::average, Kind::average_with_padding}),
                    .output_size = {1}};
    Trial trial = trial_of(pooling, random_values(random, pooling.src));
    pooling.dst = random_result(random, trial.expected.values.shape, number_types);
    if (random.chance(0.5)) pooling.epilogue = add_epilogue(random, pooling.dst, trial);
    trial.plan = planner(pooling);
    return trial;
}

Trial random_trial(Random& random) {
    if (random.chance(0.05)) return random_global_trial(random);
    if (random.chance(0.08)) return random_mean_trial(random);
    const bool plain = random.chance(0.5);
    Pooling pooling = random_problem(random, !plain && random.chance(0.7));
    pooling.src = random_image(random, pooling.src.shape(), {f32, f32, f32, bf16, f16, s8, u8});
    scramble_indices(random, pooling);
    Trial trial = trial_of(pooling, random_values(random, pooling.src));
    pooling.dst = random_result(random, trial.expected.values.shape, number_types);
    if (!plain) pooling.epilogue = add_epilogue(random, pooling.dst, trial);
    trial.plan = planner(pooling);
    return trial;
}

Trial random_gradient(Random& random) {
    SrcGradient<Pooling> gradient{random_problem(random, true)};
    Pooling& forward = gradient.forward;
    forward.src = random_image(random, forward.src.shape(), wide_floats);
    scramble_indices(random, forward);
    const Array src = random_values(random, forward.src);
    const Pooled pooled = pool(forward, src);

    const Tensor dst_gradient = random_image(random, pooled.dst.values.shape, wide_floats);
    Trial trial{.work = 2 * pooled.work,
                .dst_gradient = make_input(dst_gradient, random_values(random, dst_gradient))};
    trial.expected = pool_gradient(forward, src, trial.dst_gradient->values);
    if (forward.kind == Kind::max) {
        const Tensor indices = plan(forward).tensor(Role::indices);
        trial.inputs = {{Role::indices, make_input(indices, pooled.indices.values)}};
    }
    gradient.dst_gradient = dst_gradient;
    gradient.src_gradient = random_result(random, src.shape, wide_floats);
    gradient.epilogue = add_epilogue(random, gradient.src_gradient, trial);
    trial.plan = planner(gradient);
    return trial;
}

TEST(Pooling, RandomProblems) { check_random(60, random_trial); }
TEST(Pooling, RandomGradients) { check_random(30, random_gradient); }

TEST(Pooling, ManyWholeImages) {
    Random random(1);
    const Tensor src = Tensor::dense(f32, {3, 701, 7, 7});
    const Array values = Array::random(random, src.shape(), f32);
    for (const Kind kind : {Kind::max, Kind::average}) {
        check(trial_of({.src = src, .kind = kind, .window = {7}}, values));
    }
}

void check_both_ways(Random& random, const Pooling& pooling) {
    const Trial forward = trial_of(pooling, random_values(random, pooling.src));
    check(forward);
    SrcGradient<Pooling> gradient{pooling};
    gradient.dst_gradient = plan(pooling).dst();
    gradient.src_gradient = pooling.src.layout;
    Trial backward{.plan = planner(gradient),
                   .work = forward.work,
                   .dst_gradient = random_input(random, plan(pooling).dst())};
    backward.expected = pool_gradient(pooling, forward.src.values, backward.dst_gradient->values);
    for (const auto& [role, indices] : forward.results) {
        backward.inputs = {{role, make_input(plan(pooling).tensor(role), indices.values)}};
    }
    check(backward);
}

// Its tiles share their tables, but for those at the ends.
TEST(Pooling, LongSignal) {
    Random random(3);
    for (const Kind kind : {Kind::max, Kind::average}) {
        check_both_ways(random, {.src = Tensor::channels_last(f32, {1, 2, 4400}),
                                 .kind = kind,
                                 .window = {5},
                                 .stride = {2},
                                 .padding = {2},
                                 .indices = kind == Kind::max ? Indices::compact : Indices::none});
    }
}

// A tile takes several images or blocks, the last tile fewer, and the last block has padding.
TEST(Pooling, PixelsOfOneVector) {
    Random random(4);
    for (const auto& [shape, type, indices] :
         {std::tuple(Dims{1, 115, 4, 5}, f32, Indices::compact),
          {{5, 19, 5, 4}, bf16, Indices::flat}}) {
        check_both_ways(random,
                        {.src = {type, Layout::channels_blocked(shape, 16)},
                         .dst = Layout::channels_blocked(
                             {shape[0], shape[1], (shape[2] + 1) / 2, (shape[3] + 1) / 2}, 16),
                         .window = {3},
                         .stride = {2},
                         .padding = {1},
                         .indices = indices});
    }
}

// Whole vectors of them go four to a lane. The outer windows lie in the padding.
TEST(Pooling, ManyChannelsOfBytes) {
    Random random(5);
    for (const DataType type : {u8, s8}) {
        const Tensor src = Tensor::channels_last(type, {2, type == u8 ? 200 : 64, 3, 4});
        const Array values = random_values(random, src);
        check(trial_of({.src = src, .window = {2}, .padding = {type == u8 ? 0 : 2}}, values));
        check(trial_of({.src = src, .dst = f32, .kind = Kind::average, .window = {3}}, values));
    }
}

TEST(Pooling, SpecialValuesInMax) {
    for (const double value : {not_a_number, -infinity}) {
        check_image({.window = {3}}, Array::filled({3, 3}, value), Array::filled({1, 1}, value));
    }
}

TEST(Pooling, IndicesNameTheFirstOfEqualsAndTheLastNaN) {
    const auto check_indices = [](Indices indices, const Array& image, const Array& answer) {
        const Trial trial = trial_of({.src = Tensor::dense(f32, image.shape),
                                      .window = {3},
                                      .stride = {2},
                                      .padding = {1},
                                      .indices = indices},
                                     image);
        EXPECT_EQ(trial.results.front().second.values.values, answer.values);
        check(trial);
    };
    const Dims shape{1, 1, 3, 3};
    for (const double value : {1.0, -infinity}) {
        check_indices(Indices::flat, Array::filled(shape, value), {{}, {0, 1, 3, 4}});
        check_indices(Indices::compact, Array::filled(shape, value), {{}, {4, 3, 1, 0}});
    }
    check_indices(Indices::flat, Array::filled(shape, not_a_number), {{}, {4, 5, 7, 8}});
}

TEST(Pooling, IndicesHaveTheNarrowestType) {
    const auto indices_of = [](Index window, Indices indices) {
        const Tensor src = Tensor::channels_last(f32, {1, 2, 17, 17});
        return plan(Pooling{.src = src, .window = {window}, .indices = indices})
            .tensor(Role::indices);
    };
    EXPECT_EQ(indices_of(16, Indices::compact).type, u8);
    EXPECT_EQ(indices_of(17, Indices::compact).type, s32);
    EXPECT_EQ(indices_of(2, Indices::flat), Tensor::channels_last(s64, {1, 2, 8, 8}));
}

// Any result is right, so long as it stays inside the guarded tensors, with the same bits.
TEST(Pooling, GradientIsSafeOnGarbageIndices) {
    Random random(2);
    const Dims shape{2, 19, 9, 11};
    for (const Indices kind : {Indices::compact, Indices::flat}) {
        for (const Tensor& src : {Tensor::dense(f32, shape), Tensor::channels_last(f32, shape)}) {
            const Pooling forward{.src = src, .window = {5}, .stride = {1}, .indices = kind};
            const Tensor indices = plan(forward).tensor(Role::indices);
            Array garbage = Array::filled(indices.shape(), 0);
            for (double& index : garbage.values) {
                index = random.pick({-1.0, 25.0, 255.0, -0x1p31, 0x1p31 - 1, 0x1p40});
            }
            Expected anything{Array::filled(shape, 0)};
            anything.carried.assign(anything.values.size(), {infinity, infinity});
            check({.plan = planner(SrcGradient<Pooling>{forward}),
                   .expected = anything,
                   .dst_gradient = random_input(random, plan(forward).dst()),
                   .inputs = {{Role::indices, make_input(indices, garbage)}}});
        }
    }
}

TEST(Pooling, NegativeIntegersInMax) {
    Array image = counting({1, 1, 4, 6});
    for (double& value : image.values) value -= 13;
    check_answer(trial_of({.src = Tensor::channels_last(s8, image.shape), .window = {2}}, image),
                 {{1, 1, 2, 3}, {-5, -3, -1, 7, 9, 11}});
}

TEST(Pooling, AdaptiveWindowsOverlap) {
    check_image({.kind = Kind::average, .output_size = {3}}, counting({5}), {{3}, {1.5, 3, 4.5}});
    check_image({.output_size = {3}}, counting({2}), {{3}, {1, 2, 2}});
}

TEST(Pooling, NegativePaddingCrops) {
    check_image({.window = {2}, .padding_end = {-2}}, counting({6}), {{2}, {2, 4}});
}

TEST(Pooling, CeilModesDivisor) {
    check_image({.kind = Kind::average_with_padding,
                 .window = {3},
                 .stride = {2},
                 .padding = {1},
                 .ceil_mode = true},
                counting({4, 4}), {{3, 3}, {14.0 / 9, 10.0 / 3, 2, 19.0 / 3, 11, 6, 4.5, 7.5, 4}});
}

TEST(Pooling, CeilModesSize) {
    check_image({.window = {1}, .stride = {2}, .ceil_mode = true}, counting({6, 7}),
                {{3, 4}, {1, 3, 5, 7, 15, 17, 19, 21, 29, 31, 33, 35}});
}

TEST(Pooling, DilationWithPadding) {
    check_image({.window = {2}, .stride = {1}, .padding = {1}, .dilation = {2}},
                {{9}, {1, 9, 2, 8, 3, 7, 4, 6, 5}}, {{9}, {9, 2, 9, 3, 8, 4, 7, 5, 6}});
}

TEST(Pooling, WindowsWhollyInPadding) {
    check_image({.window = {2}, .padding = {2}}, counting({2}), {{3}, {-infinity, 2, -infinity}});
    check_image({.kind = Kind::average, .window = {2}, .padding = {2}}, counting({2}),
                {{3}, {0, 1.5, 0}});
    check_image({.window = {2}, .padding = {1}}, counting({0, 2}),
                {{1, 2}, {-infinity, -infinity}});
    check_image({.window = {2}, .padding = {1}}, counting({2, 0}),
                {{2, 1}, {-infinity, -infinity}});
}

TEST(Pooling, HugeAttributes) {
    constexpr Index huge = Index{1} << 56;
    check_image({.window = {2}, .stride = {huge}}, counting({3, 50}), {{1, 1}, {52}});
    check_image({.window = {2}, .stride = {1}, .padding_end = {huge}, .dilation = {huge}},
                counting({2, 2}), counting({2, 2}));
    check_image({.kind = Kind::average, .window = {huge}, .padding = {huge}}, counting({3}),
                {{2}, {0, 2}});
}

TEST(Pooling, TheGradientOfAHugeDilatedWindowEnds) {
    constexpr Index huge = Index{1} << 40;
    const Pooling forward{.src = Tensor::dense(f32, {1, 1, 2}),
                          .kind = Kind::average,
                          .window = {huge},
                          .stride = {huge + 1},
                          .padding = {2 * huge},
                          .dilation = {2}};
    const Plan gradient = plan(SrcGradient<Pooling>{forward});
    const std::vector<float> ones(gradient.tensor(Role::dst_gradient).elements(), 1);
    std::array<float, 2> result{};
    gradient.run({.dst_gradient = ones.data(), .src_gradient = result.data()});
    EXPECT_EQ(result, (std::array<float, 2>{0, 1}));
}

// Equal terms round the same way at each step, which is the worst case for a sum in sequence.
TEST(HeavyLongSums, Pooling) {
    for (const Dims& window : {Dims{1'000'000}, Dims{1'000, 1'000}, Dims{50'000, 10, 2}}) {
        Dims shape{1, 1};
        shape.insert(shape.end(), window.begin(), window.end());
        check(trial_of({.src = Tensor::dense(f32, shape), .kind = Kind::average, .window = window},
                       Array::filled(shape, 0.1)));
    }
}

TEST(Pooling, EachLayoutGetsItsVectors) {
    const auto strategy = [](const Tensor& src, Index window, Index stride) {
        return std::string(
            plan(Pooling{.src = src, .window = {window}, .stride = {stride}}).strategy());
    };
    const Dims shape{2, 64, 40, 40};
    const std::string small_windows = strategy(Tensor::channels_last(f32, shape), 2, 2);
    EXPECT_TRUE(small_windows == "sliding" || small_windows == "direct") << small_windows;
    EXPECT_EQ(strategy(Tensor::channels_last(f32, shape), 9, 1), "separable");
    EXPECT_EQ(strategy(Tensor::dense(f32, shape), 3, 2), "width");
    EXPECT_EQ(strategy(Tensor::dense(f32, shape), 40, 1), "global");
    const Pooling mean{
        .src = Tensor::channels_last(f32, shape), .kind = Kind::average, .window = {40}};
    EXPECT_EQ(plan(mean).strategy(), "mean");
    EXPECT_EQ(strategy(Tensor::dense(f32, {2, 64, 9, 2}), 2, 1), "transposed");
}

TEST(Pooling, WorkspaceDoesNotGrowWithTheImage) {
    for (const Index side : {Index{1} << 12, Index{1} << 20}) {
        const Pooling pooling{.src = Tensor::dense(f32, {2, 32, side, side}),
                              .window = {3},
                              .stride = {2},
                              .indices = Indices::compact};
        EXPECT_LT(plan(pooling).workspace_size(1), 1U << 22U);
        EXPECT_LT(plan(SrcGradient<Pooling>{pooling}).workspace_size(1), 1U << 22U);
    }
}

TEST(Pooling, DstFollowsSrcByDefault) {
    const auto dst_of = [](const Tensor& src) {
        return plan(Pooling{.src = src, .window = {2}}).dst();
    };
    EXPECT_EQ(dst_of(Tensor::dense(f32, {2, 3, 9, 4})), Tensor::dense(f32, {2, 3, 4, 2}));
    EXPECT_EQ(dst_of(Tensor::channels_last(f32, {2, 3, 9})), Tensor::channels_last(f32, {2, 3, 4}));
}

TEST(Pooling, Errors) {
    const Tensor src = Tensor::dense(f32, {1, 2, 5, 5});
    expect_refusal(Pooling{.src = src}, "pooling: window is empty, but it has no default");
    expect_refusal(Pooling{.src = src, .kind = Kind{7}, .window = {2}}, "pooling: kind is 7");
    expect_refusal(Pooling{.src = Tensor::dense(f32, {5, 5}), .window = {2}},
                   "pooling: src has shape (5, 5), but must be (N, C) and 1 to 3 spatial axes");
    expect_refusal(Pooling{.src = src, .window = {2, 2, 2}},
                   "window (2, 2, 2) has 3 values, but src has 2 spatial axes");
    expect_refusal(Pooling{.src = src, .window = {2, 0}},
                   "window is (2, 0), but each value must be 1 or more");
    expect_refusal(Pooling{.src = src, .window = {2}, .stride = {1, -1}}, "stride is (1, -1)");
    expect_refusal(Pooling{.src = src, .window = {2}, .dilation = {0, 1}}, "dilation is (0, 1)");
    expect_refusal(Pooling{.src = src, .window = {2}, .padding = {0, -1}},
                   "pooling: padding is (0, -1), but each value must be 0 or more");
    expect_refusal(Pooling{.src = src, .window = {2}, .padding_end = {-1, 0}, .ceil_mode = true},
                   "padding_end is (-1, 0), but with ceil_mode each value must be 0 or more");
    expect_refusal(Pooling{.src = src, .window = {2, 6}, .stride = {1}},
                   "the window spans 6 along spatial axis 1");
    expect_refusal(Pooling{.src = src, .dst = src, .window = {2}},
                   "dst has shape (1, 2, 5, 5), but the result has shape (1, 2, 2, 2)");
    expect_refusal(Pooling{.src = {s32, src.layout}, .window = {2}},
                   "pooling: src is s32, but must be f32, bf16, f16, s8 or u8",
                   Error::Kind::unsupported);
    expect_refusal(Pooling{.src = src, .dst = s4, .window = {2}}, "pooling: dst is s4",
                   Error::Kind::unsupported);
    expect_refusal(Pooling{.src = src, .stride = {2}, .output_size = {2}},
                   "output_size is (2), so there must be no window, stride");
    expect_refusal(Pooling{.src = src, .output_size = {2, -2}}, "output_size is (2, -2)");
}

TEST(Pooling, ErrorsOfTraining) {
    const Tensor src = Tensor::dense(f32, {1, 2, 20, 20});
    const Pooling compact{.src = src, .window = {2}, .indices = Indices::compact};
    const auto changed = [&](const auto& change) {
        Pooling pooling = compact;
        change(pooling);
        return pooling;
    };
    expect_refusal(changed([](Pooling& p) { p.kind = Kind::average; }), "only max pooling has");
    expect_refusal(changed([](Pooling& p) { p.indices = Indices{9}; }), "indices is 9");
    expect_refusal(changed([](Pooling& p) { p.indices_tensor.type = s64; }),
                   "indices_tensor is s64, but must be u8 or s32", Error::Kind::unsupported);
    expect_refusal(changed([&](Pooling& p) { p.indices_tensor.layout = src.layout; }),
                   "indices_tensor has shape (1, 2, 20, 20)");
    expect_refusal(changed([](Pooling& p) { p.window = p.padding = {Index{1} << 16}; }),
                   "indices would name 4294967296 places", Error::Kind::unsupported);
    expect_refusal(Pooling{.src = src, .window = {2}, .indices_tensor = s32},
                   "indices_tensor is given, but indices is none");
    expect_refusal(SrcGradient<Pooling>{{.src = src, .window = {2}}}, "forward.indices is none");
    expect_refusal(SrcGradient<Pooling>{compact, s8}, "pooling src gradient: dst_gradient is s8",
                   Error::Kind::unsupported);
}

}  // namespace
}  // namespace lanewise::test
