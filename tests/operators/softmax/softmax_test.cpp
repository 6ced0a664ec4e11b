#include "lanewise/softmax.hpp"

#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <limits>
#include <numeric>

#include "support/epilogue.hpp"
#include "support/errors.hpp"
#include "support/random_layout.hpp"
#include "support/softmax.hpp"
#include "support/trial.hpp"

namespace lanewise::test {
namespace {

constexpr double infinity = std::numeric_limits<double>::infinity();
constexpr double not_a_number = std::numeric_limits<double>::quiet_NaN();

Trial trial_of(const Softmax& softmax, const Array& values, double scale = 1) {
    Trial trial{.plan = planner(softmax), .src = make_input(softmax.src, values)};
    Array x = trial.src.values;
    for (double& value : x.values) value *= scale;
    trial.expected = expected_softmax(softmax, x);
    trial.work = 40 * static_cast<double>(values.size());
    return trial;
}

// The last axis, with an exact result.
void check_exactly(const Array& values, const std::vector<double>& result, bool log = false,
                   bool masked = false) {
    const Tensor src = Tensor::dense(f32, values.shape);
    Trial trial = trial_of({.src = src, .log = log, .masked = masked}, values);
    trial.expected = {.values = {values.shape, result}};
    check(trial);
}

// A shape and an axis, with layouts for it.
struct RandomRows {
    explicit RandomRows(Random& source) : random(source), shape(source.between(1, 4)) {
        const Index length =
            random.between(1, random.pick({4, 4, 20, 20, 70, 70, 70, 300, 300, 3'000}));
        const auto rank = static_cast<int>(shape.size());
        Index room =
            std::max<Index>(random.pick({500, 500, 500, 500, 3'000, 3'000, 10'000}) / length, 2);
        for (Index& size : shape) {
            size = random.between(random.chance(0.01) ? 0 : 1, room);
            room /= std::max<Index>(size, 1);
        }
        axis = static_cast<int>(random.between(-rank, rank - 1));
        dim = (axis + rank) % rank;
        shape[dim] = length;

        // Enough to share among threads, however wide the vectors: many rows, or a long one.
        large = random.chance(0.07);
        if (large) {
            const Index rows = random.pick({1, 1, 3, 90, 20'000});
            std::ranges::fill(shape, 1);
            shape[(dim + 1) % rank] = rows;
            shape[dim] = random.between(110'000, 130'000) / (rank > 1 ? rows : 1);
        }
        common = random_layout(random, shape);
        alike = random.chance(0.5);
    }

    Layout layout(bool input) {
        return alike ? common : random_layout(random, shape, {.broadcast = input});
    }

    Random& random;
    Dims shape;
    int axis = 0;
    int dim = 0;
    Layout common;
    bool alike = false;
    bool large = false;
};

// Gives dst a scale, and perhaps a zero point, that spread the results over its range. They act as
// two more steps would.
void quantize_dst(Random& random, Softmax& softmax, EpilogueInputs& epilogue, Trial& trial) {
    const auto add_part = [&](Role role, DataType type, double low, double high) {
        const Dims shape = random_broadcast_shape(random, softmax.src.shape());
        const Input input =
            make_input(Tensor::dense(type, shape), Array::uniform(random, shape, low, high));
        trial.inputs.emplace_back(role, input);
        epilogue.operands.push_back(input);
        return input.tensor;
    };
    const Tensor scales = add_part(Role::dst_scales, random.pick({f32, bf16}), 0.002, 0.02);
    softmax.dst_quantization.scales = scales;
    for (double& scale : epilogue.operands.back().values.values) {
        scale = 1 / static_cast<float>(scale);
    }
    epilogue.steps.push_back(multiply(scales));
    saturate(epilogue.steps, softmax.dst.type.value_or(f32));
    if ((softmax.dst.type != s8 && softmax.dst.type != u8) || random.chance(0.5)) return;
    softmax.dst_quantization.zero_points = add_part(Role::dst_zero_points, s32, 0, 20);
    epilogue.steps.push_back(add(*softmax.dst_quantization.zero_points));
}

// No operand can be dst if an input is.
EpilogueInputs some_epilogue(const RandomRows& rows, const Output& dst, bool in_place) {
    if (rows.random.chance(0.7)) return {};
    if (rows.large) return {{linear(2, 1)}};
    return random_epilogue(rows.random, rows.shape, rows.dim, in_place ? Output() : dst);
}

Trial random_trial(Random& random) {
    RandomRows rows(random);
    const bool in_place = random.chance(0.25);
    const DataType type = random.pick({f32, f32, f32, f32, bf16, f16, s8, u8, f8_e5m2});
    Softmax softmax{.src = {type, rows.layout(!in_place)},
                    .axis = rows.axis,
                    .log = random.chance(0.3),
                    .masked = random.chance(0.3),
                    .relaxed = random.chance(0.2)};
    if (in_place) {
        softmax.dst = softmax.src;
    } else if (random.chance(0.7)) {
        const DataType result = random.pick({f32, f32, f32, bf16, f16, s8, u8, f8_e4m3, f8_e5m2});
        softmax.dst = Tensor{result, rows.layout(false)};
    }

    const bool integers = type == s8 || type == u8;
    const double centre = integers ? 0 : random.pick({0.0, 0.0, -1e4, 500.0});
    const double spread = random.pick({1.0, 10.0, 200.0});
    Array values = Array::uniform(random, rows.shape, centre - spread, centre + spread);
    for (Index left = random.pick({0, 0, 3}); left > 0 && values.size() > 0; --left) {
        const double special = random.pick({-infinity, -infinity, infinity, not_a_number});
        values[random.between(0, values.size() - 1)] = special;
    }

    const bool scaled = random.chance(integers ? 0.9 : 0.15);
    const Tensor scale_tensor{random.pick({f32, f32, f16})};
    const Input scale = make_input(scale_tensor, Array::uniform(random, {}, -0.5, 2));
    Trial trial = trial_of(softmax, values, scaled ? scale.values[0] : 1);
    trial.src.in_place = in_place;
    if (scaled) {
        softmax.src_quantization.scales = scale.tensor;
        trial.inputs.emplace_back(Role::src_scales, scale);
    }
    if (integers && random.chance(0.5)) {
        softmax.src_quantization.zero_points = Tensor{type};
        trial.inputs.emplace_back(Role::src_zero_points, random_input(random, {type}));
    }

    EpilogueInputs epilogue = some_epilogue(rows, softmax.dst, in_place);
    softmax.epilogue = epilogue.steps;
    trial.operands = epilogue.operands;
    if (random.chance(bits_of(softmax.dst.type.value_or(f32)) == 8 ? 0.9 : 0.05)) {
        quantize_dst(random, softmax, epilogue, trial);
    }
    apply_epilogue(epilogue.steps, epilogue.operands, rows.dim, trial.expected);
    trial.plan = planner(softmax);
    return trial;
}

Trial random_gradient_trial(Random& random) {
    RandomRows rows(random);
    const bool mixed = random.chance(0.3);
    const DataType usual = random.pick({f32, f32, bf16, f16});
    const auto tensor = [&](bool input) {
        const DataType type = mixed ? random.pick({f32, bf16, f16}) : usual;
        return Tensor{type, rows.layout(input)};
    };
    const Tensor y = tensor(false);
    const Index shared = random.pick({0, 0, 1, 2});  // Which input is the result too.
    const Tensor g = tensor(shared != 2);
    const Tensor result = shared == 1 ? y : shared == 2 ? g : tensor(false);
    SrcGradient<Softmax> gradient{
        .forward = {.src = result, .dst = y, .axis = rows.axis, .log = random.chance(0.4)},
        .dst_gradient = g,
        .src_gradient = result};
    const EpilogueInputs epilogue = some_epilogue(rows, result, shared != 0);
    gradient.epilogue = epilogue.steps;

    const Array x = Array::uniform(random, rows.shape, -4, 4);
    Input forward = make_input(y, expected_softmax(gradient.forward, x).values);
    Input given = make_input(g, Array::uniform(random, rows.shape, random.pick({-1, 0}), 1));
    forward.in_place = shared == 1;
    given.in_place = shared == 2;
    Trial trial{
        .plan = planner(gradient),
        .operands = epilogue.operands,
        .expected = expected_softmax_gradient(gradient.forward, forward.values, given.values),
        .work = 40 * static_cast<double>(x.size()),
        .dst_gradient = given,
        .inputs = {{Role::forward_dst, forward}}};
    apply_epilogue(epilogue.steps, epilogue.operands, rows.dim, trial.expected);
    return trial;
}

TEST(Softmax, RandomProblems) { check_random(150, random_trial, {.split_share = 0.03}); }
TEST(Softmax, RandomGradients) { check_random(80, random_gradient_trial, {.split_share = 0.02}); }

// The references agree with each other, by central differences.
TEST(Softmax, TheGradientIsTheDerivative) {
    Random random(1);
    const Array x = Array::uniform(random, {5}, -2, 2);
    const Array g = Array::uniform(random, {5}, -1, 1);
    for (const bool log : {false, true}) {
        const Softmax softmax{.log = log};
        const auto loss = [&](Index i, double step) {
            Array moved = x;
            moved[i] += step;
            const Array y = expected_softmax(softmax, moved).values;
            return std::inner_product(y.values.begin(), y.values.end(), g.values.begin(), 0.0);
        };
        const Array gradient =
            expected_softmax_gradient(softmax, expected_softmax(softmax, x).values, g).values;
        for (Index i = 0; i < x.size(); ++i) {
            EXPECT_NEAR(gradient[i], (loss(i, 1e-5) - loss(i, -1e-5)) / 2e-5, 1e-8);
        }
    }
}

TEST(Softmax, TheMaskedModeGivesZeros) {
    const Array values{{3, 2}, {-infinity, -infinity, -infinity, 5, -infinity, not_a_number}};
    check_exactly(values, {0, 0, 0, 1, not_a_number, not_a_number}, false, true);
    check_exactly(values, {-infinity, -infinity, -infinity, 0, not_a_number, not_a_number}, true,
                  true);
}

// With one small element a row, the error of its exponential is not averaged away.
TEST(Softmax, TheRelaxedModeKeepsItsBound) {
    Array values = Array::filled({2000, 2}, 0);
    for (Index row = 0; row < 2000; ++row) values[2 * row] = -0.045 * static_cast<double>(row);
    for (const bool log : {false, true}) {
        check(trial_of({.src = Tensor::dense(f32, values.shape), .log = log, .relaxed = true},
                       values));
    }
}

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
    for (const bool log : {false, true}) {
        check(trial_of({.src = src, .log = log}, values));
        check(trial_of({.src = src, .dst = bf16, .log = log, .masked = true}, values));
    }
}

// Equal terms round the same way at each step, which is the worst case for a sum in sequence.
TEST(HeavyLongSums, Softmax) {
    for (const Dims& shape : {Dims{600'003, 1}, Dims{200'000, 2}}) {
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
    EXPECT_EQ(dst_of(Tensor::dense(f16, shape)).type, f16);
    EXPECT_EQ(dst_of(Tensor::dense(u8, shape)).type, f32);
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
    expect_refusal(Softmax{.src = src, .src_quantization = {Tensor::dense(f32, {3})}},
                   "src_scales have shape (3), but for src (2, 3) they cannot vary");

    using Gradient = SrcGradient<Softmax>;
    expect_refusal(Gradient{.forward = {src}, .dst_gradient = Layout::dense({3})},
                   "softmax src gradient: dst_gradient has shape (3)");
    expect_refusal(Gradient{.forward = {.src = src, .epilogue = {relu()}}},
                   "forward_dst must be the softmax itself", Error::Kind::unsupported);
    expect_refusal(Gradient{.forward = {src, u8}}, "forward_dst is u8", Error::Kind::unsupported);
}

}  // namespace
}  // namespace lanewise::test
