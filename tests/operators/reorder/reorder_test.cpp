#include "lanewise/reorder.hpp"

#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <limits>

#include "support/errors.hpp"
#include "support/random_layout.hpp"
#include "support/trial.hpp"

namespace lanewise::test {
namespace {

constexpr double infinity = std::numeric_limits<double>::infinity();

double converted(double value, DataType to) {
    if (to == f32) return static_cast<float>(value);
    if (std::isnan(value)) return 0;
    const double lowest = to == s32 ? -0x1p31 : to == s8 ? -128 : 0;
    return std::clamp(std::nearbyint(value), lowest, lowest + std::ldexp(1, bits_of(to)) - 1);
}

Trial trial_of(const Reorder& reorder, const Array& values) {
    Trial trial{.plan = planner(reorder), .src = make_input(reorder.src, values)};
    trial.expected.values = trial.src.values;
    for (double& value : trial.expected.values.values) {
        value = converted(value, reorder.dst.type.value_or(reorder.src.type));
    }
    return trial;
}

void check_layouts(const Layout& src, const Layout& dst, DataType type = f32) {
    Random random(1);
    check(trial_of({{type, src}, dst}, Array::random(random, src.shape(), type)));
}

Dims random_shape(Random& random) {
    Dims shape(random.between(0, 5));
    Index room = random.pick({300, 3'000, 3'000, 150'000});
    for (Index& size : shape) {
        const Index most = &size == &shape.back() ? room : random.pick({4, 20, 70});
        size = random.between(random.chance(0.01) ? 0 : 1, std::min(most, room));
        room /= std::max<Index>(size, 1);
    }
    random.shuffle(shape);
    return shape;
}

TEST(Reorder, RandomProblems) {
    check_random(250,
                 [](Random& random) {
                     const Dims shape = random_shape(random);
                     const DataType from = random.pick({f32, f32, s32, s8, u8});
                     const DataType to = random.pick({from, from, f32, s32, s8, u8});
                     const Tensor src{from, random_layout(random, shape, {.broadcast = true})};
                     const Tensor dst{to, random_layout(random, shape)};
                     return trial_of({src, dst}, from == f32
                                                     ? Array::uniform(random, shape, -300, 300)
                                                     : Array::random(random, shape, from));
                 },
                 {.split_share = 0.05});
}

TEST(Reorder, ConversionsRoundAndSaturate) {
    const std::vector<double> floats{0.5,          1.5,      2.5,      -0.5,     -1.5,
                                     127.5,        -128.5,   254.5,    255.5,    0x1p31,
                                     -0x1p31,      0x1p32,   -0x1p40,  0x1p-149, 0x1p31 - 128,
                                     std::nan(""), infinity, -infinity};
    const std::vector<double> integers{
        -0x1p31,    -0x1p31 + 127, -257,         -129,         -128,      -1,
        0,          127,           128,          255,          256,       0x1p24 + 1,
        0x1p24 + 3, 0x1p31 - 256,  0x1p31 - 129, 0x1p31 - 128, 0x1p31 - 1};
    for (const DataType from : {f32, s32, s8, u8}) {
        Array values{.shape = {}, .values = from == f32 ? floats : integers};
        values.shape = {values.size()};
        for (double& value : values.values) value = converted(value, from);
        for (const DataType to : {f32, s32, s8, u8}) {
            check(trial_of({Tensor::dense(from, values.shape), to}, values));
        }
    }
}

TEST(Reorder, TransposesOfEveryNarrowShape) {
    for (Index side = 2; side <= 17; ++side) {
        for (const Dims& shape : {Dims{side, 19}, Dims{32, side}, Dims{side, 19 - side}}) {
            check_layouts(Layout::dense(shape), Layout::ordered(shape, {1, 0}));
        }
    }
}

TEST(Reorder, BlocksThatDoNotDivideEachOther) {
    const Dims shape{2, 29, 5};
    const Layout threes = Layout::channels_blocked(shape, 3);
    const Layout eights = Layout::channels_blocked(shape, 8);
    check_layouts(threes, eights);
    check_layouts(eights, threes, s8);
    EXPECT_EQ(plan(Reorder{{f32, threes}, eights}).strategy(), "staged");
    EXPECT_EQ(plan(Reorder{{f32, Layout::channels_blocked(shape, 16)}, eights}).strategy(),
              "direct");
}

TEST(Reorder, PaddingOfSeveralDimensionsAndWholeBlocks) {
    const Dims shape{5, 7};
    check_layouts(Layout::dense(shape),
                  Layout::from_pieces(shape, {{{3, 48}, {4, 2}}, {{2, -24}, {3, 8}, {2, 1}}}, 24));
}

TEST(Reorder, HighestRank) {
    const Dims shape(max_rank, 2);
    check_layouts(Layout::dense(shape),
                  Layout::ordered(shape, {11, 9, 7, 5, 3, 1, 10, 8, 6, 4, 2, 0}));
}

TEST(Reorder, DstIsRowMajorAndOfTheSameTypeByDefault) {
    EXPECT_EQ(plan(Reorder{.src = Tensor::channels_blocked(s8, {2, 3, 4}, 8)}).dst(),
              Tensor::dense(s8, {2, 3, 4}));
}

TEST(Reorder, Errors) {
    const Tensor src = Tensor::dense(f32, {2, 3});
    expect_refusal(Reorder{src, Layout::dense({3, 2})},
                   "reorder: dst has shape (3, 2), but the result has shape (2, 3)");
    expect_refusal(Reorder{src, Layout::strided({2, 3}, {0, 1})}, "overlaps itself");
    std::vector<float> memory(6);
    const Plan transpose = plan(Reorder{src, Layout::ordered({2, 3}, {1, 0})});
    expect_error([&] { transpose.run({.src = memory.data(), .dst = memory.data()}); }, "overlap");
}

}  // namespace
}  // namespace lanewise::test
