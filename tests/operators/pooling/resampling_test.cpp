#include "lanewise/resampling.hpp"

#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>

#include "images.hpp"
#include "support/errors.hpp"
#include "support/pooling.hpp"

namespace lanewise::test {
namespace {

using Kind = Resampling::Kind;

// `factor` is 0 if there is none.
std::vector<Tap> taps_of(const Resampling& resampling, Index inputs, Index outputs, double factor,
                         Index out) {
    if (inputs == outputs) return {{out}};
    const auto quotient = [](Index a, Index b) { return static_cast<double>(a) / b; };
    if (resampling.kind == Kind::nearest_exact && factor == 0) {
        return {{(2 * out + 1) * inputs / (2 * outputs)}};
    }
    if (resampling.kind != Kind::linear) {
        const auto scale = static_cast<float>(factor > 0 ? 1 / factor : quotient(inputs, outputs));
        const float place = static_cast<float>(out) + (resampling.kind == Kind::nearest ? 0 : 0.5F);
        return {{std::min(static_cast<Index>(place * scale), inputs - 1)}};
    }
    double position = factor > 0 ? (static_cast<double>(out) + 0.5) / factor - 0.5
                                 : quotient((2 * out + 1) * inputs - outputs, 2 * outputs);
    if (resampling.align_corners) {
        position = quotient(out * (inputs - 1), std::max<Index>(outputs - 1, 1));
    }
    position = std::clamp(position, 0.0, static_cast<double>(inputs - 1));
    const auto left = static_cast<Index>(position);
    const double fraction = position - std::floor(position);
    if (fraction == 0) return {{left}};
    return {{left, 1 - fraction}, {left + 1, fraction}};
}

Windows windows_of(const Resampling& resampling) {
    const Dims& sizes = resampling.output_size;
    const std::vector<double>& factors = resampling.scale_factors;
    Windows windows(resampling.src.rank() - 2);
    for (std::size_t axis = 0; axis < windows.size(); ++axis) {
        const Index inputs = resampling.src.shape()[2 + axis];
        const double factor = factors.empty() ? 0 : factors[axis % factors.size()];
        const Index outputs = sizes.empty()
                                  ? static_cast<Index>(static_cast<double>(inputs) * factor)
                                  : sizes[axis % sizes.size()];
        for (Index out = 0; out < outputs; ++out) {
            windows[axis].push_back(taps_of(resampling, inputs, outputs, factor, out));
        }
    }
    return windows;
}

Resampling random_resampling(Random& random, Types types) {
    const Index rank = random.pick({1, 2, 2, 2, 3});
    Dims shape{random.between(1, 3), random.between(1, random.pick({4, 4, 20, 70, 200}))};
    const double area =
        random.pick({1e3, 1e3, 1e4, 1e5}) / static_cast<double>(shape[0] * shape[1]);
    const auto side = static_cast<Index>(std::pow(area, 1 / static_cast<double>(rank))) + 2;
    Resampling resampling{
        .kind = random.pick({Kind::nearest, Kind::nearest_exact, Kind::linear, Kind::linear})};
    resampling.align_corners = resampling.kind == Kind::linear && random.chance(0.4);
    const bool sized = random.chance(0.6);
    const bool scaled = !sized || random.chance(0.2);
    for (Index axis = 0; axis < rank; ++axis) {
        const double any = random.uniform(0.1, 4);
        const double factor = random.pick({0.5, 1.0, 2.0, 2.0, 9.0, any, any});
        const auto most = static_cast<Index>(static_cast<double>(side) / std::max(factor, 1.0));
        shape.push_back(random.between(1, std::max<Index>(most, 1)));
        if (sized) resampling.output_size.push_back(random.between(1, side));
        if (scaled) resampling.scale_factors.push_back(factor);
    }
    resampling.src = random_image(random, shape, types);
    return resampling;
}

Trial trial_of(const Resampling& resampling, const Array& values) {
    Trial trial{.plan = planner(resampling), .src = make_input(resampling.src, values)};
    trial.expected = sum_windows(windows_of(resampling), trial.src.values);
    if (resampling.kind != Kind::linear) trial.expected.bound = 0;
    trial.work = 40 * static_cast<double>(values.size() + trial.expected.values.size());
    return trial;
}

Trial random_trial(Random& random) {
    Resampling resampling = random_resampling(random, {f32, f32, f32, bf16, f16, s8, u8});
    Trial trial = trial_of(resampling, random_values(random, resampling.src));
    resampling.dst = random_result(random, trial.expected.values.shape, number_types);
    resampling.epilogue = add_epilogue(random, resampling.dst, trial);
    trial.plan = planner(resampling);
    return trial;
}

Trial random_gradient(Random& random) {
    SrcGradient<Resampling> gradient{random_resampling(random, wide_floats)};
    const Dims& shape = gradient.forward.src.shape();
    const Tensor dst = random_image(random, plan(gradient.forward).dst().shape(), wide_floats);
    Trial trial{.work = 40 * static_cast<double>(element_count(shape) + dst.elements()),
                .dst_gradient = make_input(dst, random_values(random, dst))};
    trial.expected =
        sum_windows_gradient(windows_of(gradient.forward), shape, trial.dst_gradient->values);
    gradient.dst_gradient = dst;
    gradient.src_gradient = random_result(random, shape, wide_floats);
    gradient.epilogue = add_epilogue(random, gradient.src_gradient, trial);
    trial.plan = planner(gradient);
    return trial;
}

TEST(Resampling, RandomProblems) { check_random(30, random_trial); }
TEST(Resampling, RandomGradients) { check_random(30, random_gradient); }

void check_line(Resampling resampling, const std::vector<double>& line,
                const std::vector<double>& result) {
    resampling.src = Tensor::dense(f32, {1, 1, std::ssize(line)});
    check_answer(trial_of(resampling, {resampling.src.shape(), line}),
                 {{1, 1, std::ssize(result)}, result});
}

TEST(Resampling, EachKindHasItsPositions) {
    const std::vector<double> line{0, 8, 16, 24, 32};
    check_line({.output_size = {3}}, line, {0, 8, 24});
    check_line({.kind = Kind::nearest_exact, .output_size = {3}}, line, {0, 16, 32});
    check_line({.kind = Kind::linear, .output_size = {2}}, line, {6, 26});
    check_line({.kind = Kind::linear, .scale_factors = {0.5}}, line, {4, 20});
    check_line({.kind = Kind::linear, .output_size = {3}, .align_corners = true}, line,
               {0, 16, 32});
    check_line({.kind = Kind::linear, .scale_factors = {2}}, {0, 8}, {0, 2, 6, 8});
}

// Their tiles share their tables, but for those at the ends.
TEST(Resampling, LongSignals) {
    Random random(1);
    for (const Kind kind : {Kind::nearest, Kind::linear}) {
        for (const double factor : {0.5, 4.0}) {
            const Resampling resampling{.src = Tensor::channels_last(f32, {1, 2, 1200}),
                                        .kind = kind,
                                        .scale_factors = {factor}};
            check(trial_of(resampling, random_values(random, resampling.src)));
            const Input gradient = random_input(random, plan(resampling).dst());
            check({.plan = planner(SrcGradient<Resampling>{resampling}),
                   .expected = sum_windows_gradient(windows_of(resampling), resampling.src.shape(),
                                                    gradient.values),
                   .dst_gradient = gradient});
        }
    }
}

// Their tables are too large for the plan to hold, so the workers fill them.
TEST(HeavyResampling, VeryLongSignals) {
    Random random(2);
    for (const double factor : {64.0, 63.3}) {
        const Resampling resampling{.src = Tensor::dense(f32, {1, 1, 700}),
                                    .kind = Kind::linear,
                                    .scale_factors = {factor}};
        check(trial_of(resampling, random_values(random, resampling.src)));
    }
}

TEST(Resampling, WeightsOfZeroReadNothing) {
    check_line({.kind = Kind::linear, .output_size = {3}, .align_corners = true}, {1, HUGE_VAL},
               {1, HUGE_VAL, HUGE_VAL});
}

TEST(Resampling, GradientOfAnEmptyResultIsZero) {
    const Resampling forward{.src = Tensor::dense(f32, {1, 2, 3, 3}), .output_size = {0, 2}};
    check({.plan = planner(SrcGradient<Resampling>{forward}),
           .expected = {Array::filled({1, 2, 3, 3}, 0)},
           .dst_gradient = make_input(plan(forward).dst(), Array::filled({1, 2, 0, 2}, 0))});
}

TEST(Resampling, Errors) {
    const Tensor src = Tensor::dense(f32, {1, 2, 5, 5});
    expect_refusal(Resampling{.src = src},
                   "resampling: output_size and scale_factors are both empty");
    expect_refusal(Resampling{.src = src, .kind = Kind{3}, .output_size = {2}}, "kind is 3");
    expect_refusal(Resampling{.src = Tensor::dense(f32, {5, 5}), .output_size = {2}},
                   "src has shape (5, 5), but must be (N, C) and 1 to 3 spatial axes");
    expect_refusal(Resampling{.src = src, .output_size = {2, 2, 2}},
                   "output_size has 3 values, but src has 2 spatial axes");
    expect_refusal(Resampling{.src = src, .output_size = {2, -1}}, "output_size is (2, -1)");
    expect_refusal(Resampling{.src = Tensor::dense(f32, {1, 2, 0}), .output_size = {2}},
                   "is empty along spatial axis 0");
    for (const double factor : {0.0, -1.0, HUGE_VAL, std::nan("")}) {
        expect_refusal(Resampling{.src = src, .scale_factors = {factor}}, "scale_factors holds");
    }
    expect_refusal(Resampling{.src = src, .scale_factors = {0x1p57}}, "overflows dst");
    expect_refusal(Resampling{.src = src, .output_size = {2}, .align_corners = true},
                   "align_corners is set, but the kind is not linear");
    expect_refusal(SrcGradient<Resampling>{{.src = src, .output_size = {2}}, src},
                   "resampling src gradient: dst_gradient has shape (1, 2, 5, 5)");
}

}  // namespace
}  // namespace lanewise::test
