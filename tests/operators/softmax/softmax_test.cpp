#include "lanewise/softmax.hpp"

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
constexpr double not_a_number = std::numeric_limits<double>::quiet_NaN();

Array reference(Array x, int axis, bool log) {
    if (axis < 0) axis += static_cast<int>(x.shape.size());
    const Index length = x.shape[axis];
    const Index step = element_count({x.shape.begin() + axis + 1, x.shape.end()});
    for (Index first = 0; first < x.size(); ++first) {
        if (first / step % length != 0) continue;
        const auto at = [&](Index i) -> double& { return x[first + i * step]; };
        double maximum = -infinity;
        double sum = 0;
        for (Index i = 0; i < length; ++i) maximum = std::max(maximum, at(i));
        for (Index i = 0; i < length; ++i) sum += std::exp(at(i) - maximum);
        for (Index i = 0; i < length; ++i) {
            at(i) = log ? at(i) - maximum - std::log(sum) : std::exp(at(i) - maximum) / sum;
        }
    }
    return x;
}

Trial trial_of(const Softmax& softmax, const Array& values) {
    Trial trial{.plan = planner(softmax), .src = make_input(softmax.src, values)};
    trial.expected.values = reference(trial.src.values, softmax.axis, softmax.log);
    trial.expected.bound = error_bound(trial.expected.values);
    trial.work = 40 * static_cast<double>(values.size());
    return trial;
}

// The last axis, with an exact result.
void check_exactly(const Array& values, const std::vector<double>& result, bool log = false) {
    Trial trial = trial_of({.src = Tensor::dense(f32, values.shape), .log = log}, values);
    trial.expected = {.values = {values.shape, result}};
    check(trial);
}

Trial random_trial(Random& random) {
    const Index length = random.between(1, random.pick({4, 20, 20, 70, 70, 300, 3'000, 50'000}));
    Dims shape(random.between(1, 4));
    const auto rank = static_cast<int>(shape.size());
    Index room = std::max<Index>(random.pick({500, 5'000, 60'000, 120'000}) / length, 2);
    for (Index& size : shape) {
        size = random.between(random.chance(0.01) ? 0 : 1, room);
        room /= std::max<Index>(size, 1);
    }
    const auto axis = static_cast<int>(random.between(-rank, rank - 1));
    shape[(axis + rank) % rank] = length;

    // One dense row that is worth sharing among threads, however wide the vectors.
    const bool one_long_row = random.chance(0.08);
    if (one_long_row) {
        std::ranges::fill(shape, 1);
        shape[(axis + rank) % rank] = random.between(100'000, 200'000);
    }

    const bool in_place = random.chance(0.25);
    const Layout layout = one_long_row ? Layout::dense(shape)
                                       : random_layout(random, shape, {.broadcast = !in_place});
    Softmax softmax{.src = {f32, layout}, .axis = axis, .log = random.chance(0.4)};
    if (in_place) {
        softmax.dst = softmax.src;
    } else if (random.chance(0.5)) {
        softmax.dst = random_layout(random, shape);
    }

    const double centre = random.pick({0.0, 0.0, -1e4, 500.0});
    const double spread = random.pick({1.0, 10.0, 200.0});
    Array values = Array::uniform(random, shape, centre - spread, centre + spread);
    for (Index left = random.pick({0, 0, 3}); left > 0 && values.size() > 0; --left) {
        const double special = random.pick({-infinity, -infinity, infinity, not_a_number});
        values[random.between(0, values.size() - 1)] = special;
    }
    Trial trial = trial_of(softmax, values);
    trial.src.in_place = in_place;
    return trial;
}

TEST(Softmax, RandomProblems) { check_random(200, random_trial); }

TEST(Softmax, MaskedRowsGiveNan) {
    for (const bool log : {false, true}) {
        check_exactly({{1, 3}, {-infinity, -infinity, -infinity}}, std::vector(3, not_a_number),
                      log);
    }
    check_exactly({{1, 3}, {-infinity, 5, -infinity}}, {0, 1, 0});
    check_exactly({{1, 3}, {-infinity, 5, -infinity}}, {-infinity, 0, -infinity}, true);
}

TEST(Softmax, VeryNegativeRows) {
    const double lowest = std::numeric_limits<float>::lowest();
    check_exactly({{3, 2}, {-1e30, -1e30, lowest, lowest, lowest, -lowest}},
                  {0.5, 0.5, 0.5, 0.5, 0, 1});
}

TEST(Softmax, AnAxisOfOneGivesExactlyOne) {
    Random random(1);
    const Array values = Array::uniform(random, {16, 1}, -100, 100);
    check_exactly(values, std::vector(16, 1.0));
    check_exactly(values, std::vector(16, 0.0), true);
}

// One row has a single element that is not masked, one is all masked, one has a NaN, one +inf.
TEST(Softmax, SpecialValuesCrossChunks) {
    const Dims shape{4, 20'001};
    Array values = Array::filled(shape, -infinity);
    values.at({0, 20'000}) = values.at({2, 0}) = values.at({3, 0}) = 1;
    values.at({2, 9'000}) = not_a_number;
    values.at({3, 9'000}) = infinity;
    const Tensor src = Tensor::dense(f32, shape);
    EXPECT_EQ(plan(Softmax{.src = src}).strategy(), "split");
    for (const bool log : {false, true}) check(trial_of({.src = src, .log = log}, values));
}

// Equal terms round the same way at each step, which is the worst case for a sum in sequence.
TEST(HeavyLongSums, Softmax) {
    for (const Dims& shape : {Dims{1'000'003, 1}, Dims{1'000'000, 2}}) {
        Array values = Array::filled(shape, -2.25);
        values[0] = values[1] = 0;
        check(trial_of({.src = Tensor::dense(f32, shape), .axis = 0}, values));
    }
}

TEST(Softmax, DstIsNestedLikeSrcByDefault) {
    const Dims shape{2, 5, 3, 4};
    const auto dst_of = [](const Tensor& src) { return plan(Softmax{.src = src}).dst(); };
    EXPECT_EQ(dst_of(Tensor::channels_last(f32, shape)), Tensor::channels_last(f32, shape));
    EXPECT_EQ(dst_of(Tensor::strided(f32, shape, {200, 0, -16, 2})), Tensor::dense(f32, shape));
}

TEST(Softmax, Errors) {
    const Tensor src = Tensor::dense(f32, {2, 3});
    expect_refusal(Softmax{.src = src, .axis = 2},
                   "softmax: axis is 2, but for src (2, 3) it must be from -2 to 1");
    expect_refusal(Softmax{.src = src, .axis = -3}, "axis is -3");
    expect_refusal(Softmax{}, "softmax: src is a scalar, but must have an axis");
    expect_refusal(Softmax{.src = src, .dst = Layout::dense({2, 4})}, "dst has shape (2, 4)");
    expect_refusal(Softmax{.src = Tensor::dense(s4, {4})}, "softmax: src is s4, but must be f32",
                   Error::Kind::unsupported);
}

}  // namespace
}  // namespace lanewise::test
