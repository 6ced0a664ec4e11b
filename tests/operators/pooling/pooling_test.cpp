#include "lanewise/pooling.hpp"

#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <limits>
#include <numeric>

#include "support/errors.hpp"
#include "support/pooling.hpp"
#include "support/random_layout.hpp"
#include "support/trial.hpp"

namespace lanewise::test {
namespace {

using Kind = Pooling::Kind;

constexpr double infinity = std::numeric_limits<double>::infinity();
constexpr double not_a_number = std::numeric_limits<double>::quiet_NaN();

Trial trial_of(const Pooling& pooling, const Array& values) {
    Trial trial{.plan = planner(pooling), .src = make_input(pooling.src, values)};
    Pooled pooled = pool(pooling, trial.src.values);
    trial.expected = std::move(pooled.dst);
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

Trial random_trial(Random& random) {
    const Index rank = random.pick({1, 2, 2, 2, 3});
    const bool global = random.chance(0.15);
    Dims shape{random.between(1, 3), random.between(1, random.pick({4, 4, 20, 70, 200}))};
    const double area = std::max(4.0, random.pick({1e3, 1e4, global ? 5e5 : 2e5}) /
                                          static_cast<double>(shape[0] * shape[1]));
    const auto side = static_cast<Index>(std::pow(area, 1 / static_cast<double>(rank)));
    Pooling pooling{.kind = random.pick({Kind::max, Kind::average, Kind::average_with_padding}),
                    .ceil_mode = random.chance(0.3)};
    for (Index axis = 0; axis < rank; ++axis) {
        const Index size = random.between(global ? (side + 1) / 2 : 1, side);
        const Index window =
            global ? size : random.between(1, random.pick({3, 3, rank == 3 ? 5 : 12}));
        const Index dilation = global ? 1 : random.pick({1, 1, 1, 2, 3});
        const Index padding = global ? 0 : random.between(0, random.pick({window / 2, window + 1}));
        const Index more = global ? 0 : random.between(0, window / 2);
        shape.push_back(size);
        pooling.window.push_back(window);
        pooling.stride.push_back(random.pick({1, 1, 2, 2, 3, 5}));
        pooling.dilation.push_back(dilation);
        pooling.padding.push_back(padding);
        pooling.padding_end.push_back(std::max(more, (window - 1) * dilation + 1 - size - padding));
    }
    pooling.src = {f32, random_layout(random, shape, {.broadcast = true})};
    if (global && random.chance(0.5)) pooling.src = Tensor::dense(f32, shape);

    Array values = Array::uniform(random, shape, -2, random.pick({-1.0, 2.0}));
    for (Index left = random.pick({0, 0, 4}); left > 0; --left) {
        const double special = random.pick({-infinity, infinity, not_a_number});
        values[random.between(0, values.size() - 1)] = special;
    }
    Trial trial = trial_of(pooling, values);
    if (random.chance(0.6)) pooling.dst = random_layout(random, trial.expected.values.shape);
    trial.plan = planner(pooling);
    return trial;
}

TEST(Pooling, RandomProblems) { check_random(250, random_trial); }

TEST(Pooling, ManyWholeImages) {
    Random random(1);
    const Tensor src = Tensor::dense(f32, {3, 701, 7, 7});
    const Array values = Array::random(random, src.shape(), f32);
    for (const Kind kind : {Kind::max, Kind::average}) {
        check(trial_of({.src = src, .kind = kind, .window = {7}}, values));
    }
}

TEST(Pooling, SpecialValuesInMax) {
    for (const double value : {not_a_number, -infinity}) {
        check_image({.window = {3}}, Array::filled({3, 3}, value), Array::filled({1, 1}, value));
    }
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
    EXPECT_EQ(strategy(Tensor::channels_last(f32, shape), 2, 2), "direct");
    EXPECT_EQ(strategy(Tensor::channels_last(f32, shape), 9, 1), "separable");
    EXPECT_EQ(strategy(Tensor::dense(f32, shape), 3, 2), "width");
    EXPECT_EQ(strategy(Tensor::dense(f32, shape), 40, 1), "global");
    EXPECT_EQ(strategy(Tensor::dense(f32, {2, 64, 9, 2}), 2, 1), "transposed");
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
    expect_refusal(Pooling{.src = src, .window = {2}, .padding_end = {-1, 0}},
                   "padding_end is (-1, 0)");
    expect_refusal(Pooling{.src = src, .window = {2, 6}, .stride = {1}},
                   "the window spans 6 along spatial axis 1");
    expect_refusal(Pooling{.src = src, .dst = src, .window = {2}},
                   "dst has shape (1, 2, 5, 5), but the result has shape (1, 2, 2, 2)");
    expect_refusal(Pooling{.src = {u8, src.layout}, .window = {2}},
                   "pooling: src is u8, but must be f32", Error::Kind::unsupported);
    expect_refusal(Pooling{.src = src, .dst = s32, .window = {2}},
                   "pooling: dst is s32, but must be f32", Error::Kind::unsupported);
}

}  // namespace
}  // namespace lanewise::test
