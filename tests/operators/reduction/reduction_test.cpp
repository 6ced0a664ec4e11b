#include "lanewise/reduction.hpp"

#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <limits>

#include "cells.hpp"
#include "support/epilogue.hpp"
#include "support/errors.hpp"
#include "support/random_layout.hpp"

namespace lanewise::test {
namespace {

using Kind = Reduction::Kind;

constexpr double infinity = std::numeric_limits<double>::infinity();
constexpr double not_a_number = std::numeric_limits<double>::quiet_NaN();

double identity_of(Kind kind) {
    if (kind == Kind::product) return 1;
    return kind == Kind::maximum ? -infinity : kind == Kind::minimum ? infinity : 0;
}

double fold(const Reduction& reduction, double so_far, double x) {
    switch (reduction.kind) {
        case Kind::sum:
        case Kind::mean: return so_far + x;
        case Kind::maximum: return std::isnan(x) ? x : std::max(so_far, x);
        case Kind::minimum: return std::isnan(x) ? x : std::min(so_far, x);
        case Kind::product: return so_far * x;
        default: return so_far + std::pow(std::abs(x), reduction.p);
    }
}

Expected reference(const Reduction& reduction, const Array& x) {
    const auto rank = std::ssize(x.shape);
    Dims kept = reduction.axes.empty() ? Dims(rank, 1) : x.shape;
    for (const Index axis : reduction.axes) kept[(axis + rank) % rank] = 1;
    const Kind kind = reduction.kind;
    Array result = Array::filled(kept, identity_of(kind));
    Array squares = Array::filled(kept, 0);
    const std::vector<Index> cells = cells_of(x.shape, kept);
    for (Index i = 0; i < x.size(); ++i) {
        result[cells[i]] = fold(reduction, result[cells[i]], x[i]);
        squares[cells[i]] += x[i] * x[i];
    }

    const double terms = static_cast<double>(x.size()) / static_cast<double>(result.size());
    for (Index i = 0; i < result.size(); ++i) {
        if (kind == Kind::mean) result[i] /= terms;
        if (kind == Kind::mean) squares[i] /= terms * terms;
        if (kind == Kind::power_sum || kind == Kind::norm) {
            result[i] = std::max<double>(result[i] + reduction.epsilon, reduction.at_least);
        }
        if (kind == Kind::norm) result[i] = std::pow(result[i], 1.0 / reduction.p);
    }
    result.shape = plan(reduction).dst().shape();
    const bool exact = kind == Kind::maximum || kind == Kind::minimum ||
                       (kind == Kind::sum && plan(reduction).dst().type == s32 &&
                        reduction.epilogue.empty() && bits_of(reduction.src.type) == 8);
    const bool signed_sum = kind == Kind::sum || kind == Kind::mean;
    return {result, exact ? 0 : error_bound(result, signed_sum ? squares : Array())};
}

Trial trial_of(const Reduction& reduction, const Array& values) {
    Trial trial{.plan = planner(reduction), .src = make_input(reduction.src, values)};
    trial.expected = reference(reduction, trial.src.values);
    return trial;
}

Trial random_trial(Random& random) {
    const Dims shape = random_shape(random, random.between(0, 5));
    const auto rank = std::ssize(shape);
    const Kind kind = random.pick({Kind::sum, Kind::sum, Kind::mean, Kind::maximum, Kind::minimum,
                                   Kind::product, Kind::power_sum, Kind::norm});
    const DataType type = kind == Kind::product ? f32 : random.pick({f32, f32, bf16, f16, s8, u8});
    Reduction reduction{.src = {type, random_layout(random, shape, {.broadcast = true})},
                        .kind = kind};
    for (Index dim = 0; dim < rank; ++dim) {
        if (random.chance(0.45)) reduction.axes.push_back(random.pick({dim, dim - rank}));
    }
    random.shuffle(reduction.axes);
    reduction.keep_dims = random.chance(0.5);
    reduction.p = random.pick({1.0F, 2.0F, 2.0F, 3.0F, 1.5F});
    reduction.epsilon = random.pick({0.0F, 0.5F});
    reduction.at_least = random.pick({0.0F, 2.0F});

    const Dims dst_shape = plan(reduction).dst().shape();
    const auto channel_dim = static_cast<int>(dst_shape.size()) - 1;
    if (random.chance(0.5)) reduction.dst = random_layout(random, dst_shape);
    EpilogueInputs epilogue;
    if (random.chance(0.4)) {
        reduction.dst.type = f32;
        epilogue = random_epilogue(random, dst_shape, channel_dim, reduction.dst);
        reduction.epilogue = epilogue.steps;
    } else if (random.chance(0.4)) {
        reduction.dst.type = random.pick({f32, bf16, f16, s32, s8, u8, f8_e5m2});
    }

    Array values = Array::random(random, shape, type);
    if (kind == Kind::product) {
        // Each factor rounds, so few differ from 1 in magnitude.
        const double share = 40 / static_cast<double>(values.size() + 1);
        for (double& x : values.values) x = std::copysign(random.chance(share) ? 1 + x / 4 : 1, x);
        if (!reduction.src.layout.is_strided() ||
            reduction.src.bytes() < values.values.size() * 4) {
            reduction.src = Tensor::dense(f32, shape);
        }
    }
    if (bits_of(type) > 8 && values.size() > 0 && random.chance(0.15)) {
        const double special = random.pick({-infinity, infinity, not_a_number});
        values[random.between(0, values.size() - 1)] = special;
    }
    Trial trial = trial_of(reduction, values);
    trial.operands = epilogue.operands;
    apply_epilogue(epilogue.steps, epilogue.operands, channel_dim, trial.expected);
    return trial;
}

TEST(Reduction, RandomProblems) { check_random(150, random_trial, {.split_share = 0.04}); }

TEST(Reduction, EachKind) {
    const Array values{{2, 2}, {3, -4, 0, 0}};
    const auto expect = [&](Reduction reduction, double first, double second) {
        reduction.src = Tensor::dense(f32, values.shape);
        reduction.axes = {1};
        check_answer(trial_of(reduction, values), {{2}, {first, second}});
    };
    expect({.kind = Kind::sum}, -1, 0);
    expect({.kind = Kind::mean}, -0.5, 0);
    expect({.kind = Kind::maximum}, 3, 0);
    expect({.kind = Kind::minimum}, -4, 0);
    expect({.kind = Kind::product}, -12, 0);
    expect({.kind = Kind::norm, .at_least = 4}, 5, 2);
    expect({.kind = Kind::power_sum, .p = 1, .epsilon = 2}, 9, 2);
}

TEST(Reduction, NoElementsGiveTheIdentity) {
    const Array none{{3, 0}, {}};
    for (const auto& [kind, result] : {std::pair(Kind::sum, 0.0),
                                       {Kind::mean, not_a_number},
                                       {Kind::maximum, -infinity},
                                       {Kind::product, 1.0}}) {
        const Reduction reduction{.src = Tensor::dense(f32, none.shape), .kind = kind, .axes = {1}};
        check_answer(trial_of(reduction, none), Array::filled({3}, result));
    }
}

TEST(Reduction, DefaultDst) {
    const Tensor src = Tensor::channels_last(u8, {2, 5, 3, 4});
    const auto dst_of = [&](Reduction reduction) {
        reduction.src = src;
        return plan(reduction).dst();
    };
    EXPECT_EQ(dst_of({}), Tensor{s32});
    EXPECT_EQ(dst_of({.kind = Kind::maximum, .axes = {2}}), Tensor::channels_last(u8, {2, 5, 4}));
    EXPECT_EQ(dst_of({.kind = Kind::mean, .axes = {-1, 0}, .keep_dims = true}),
              Tensor::channels_last(f32, {1, 5, 3, 1}));
}

// Equal terms round the same way at each step, which is the worst case for a sum in sequence. The
// sums of integers are past what f32 holds.
TEST(HeavyLongSums, Reduction) {
    for (const Dims& shape : {Dims{2'000'003, 1}, Dims{500'001, 3}}) {
        check(trial_of({.src = Tensor::dense(f32, shape), .axes = {0}}, Array::filled(shape, 0.1)));
        check(trial_of({.src = Tensor::dense(u8, shape), .axes = {0}}, Array::filled(shape, 255)));
    }
}

TEST(HeavyReduction, SumsMoreThan2To32Elements) {
    const float values[16] = {1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15, 16};
    const Index rows = (Index{1} << 28) + 3;
    float sum = 0;
    plan(Reduction{.src = Tensor::strided(f32, {rows, 16}, {0, 1})})
        .run({.src = values, .dst = &sum});
    EXPECT_NEAR(sum / (136.0 * rows), 1, 1e-5);
}

TEST(Reduction, Errors) {
    const Tensor src = Tensor::dense(f32, {2, 3});
    expect_refusal(Reduction{.src = src, .axes = {0, 2}},
                   "reduction: axes are (0, 2), but src (2, 3) has no axis 2");
    expect_refusal(Reduction{.src = src, .axes = {1, -1}}, "axes (1, -1) name dimension 1 twice");
    expect_refusal(Reduction{.src = src, .kind = Kind::norm, .p = 0},
                   "p is 0, but must be positive");
    expect_refusal(Reduction{.src = src, .kind = Kind::norm, .epsilon = -1}, "epsilon is -1");
    expect_refusal(Reduction{.src = src, .kind = Kind(99)}, "kind is 99");
    expect_refusal(Reduction{.src = src, .dst = Layout::dense({2, 1}), .axes = {1}},
                   "dst has shape (2, 1), but the result has shape (2)");
    expect_refusal(Reduction{.src = Tensor::dense(s32, {4})}, "src is s32, but must be f32, bf16",
                   Error::Kind::unsupported);
    expect_refusal(Reduction{.src = src, .dst = u4}, "dst is u4", Error::Kind::unsupported);
}

}  // namespace
}  // namespace lanewise::test
