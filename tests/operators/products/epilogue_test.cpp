#include "support/epilogue.hpp"

#include <gtest/gtest.h>

#include <algorithm>
#include <bit>
#include <cmath>
#include <limits>

#include "support/errors.hpp"
#include "support/products.hpp"
#include "support/settings.hpp"

namespace lanewise::test {
namespace {

using Limits = std::numeric_limits<float>;
using Floats = std::vector<float>;

constexpr float infinity = Limits::infinity();
constexpr float nan = Limits::quiet_NaN();

// Runs one step on each x, as the product of 1 and a row. `y` is its operand, if it has one.
Floats evaluate(const std::string& target, const Step& step, const Floats& x,
                const Floats& y = {}) {
    const float one = 1;
    Floats result = step.takes_pointer() || y.empty() ? Floats(x.size()) : y;
    Arguments arguments{.src = &one, .weights = x.data(), .dst = result.data()};
    if (step.takes_pointer()) arguments.operands = {y.data()};
    plan(Matmul{.src = Tensor::dense(f32, {1, 1}),
                .weights = Tensor::dense(f32, {1, std::ssize(x)}),
                .epilogue = {step}},
         {.target = target})
        .run(arguments);
    return result;
}

bool same(float a, float b) { return a == b || (std::isnan(a) && std::isnan(b)); }

bool is_right(const Step& step, float x, float y, float result) {
    if (x == 0) x = 0;  // The product in front drops the sign.
    const double exact = exact_step(step, x, y);
    if (same(result, static_cast<float>(exact))) return true;
    const double value = std::isinf(result) ? std::copysign(0x1p128, result) : result;
    return std::abs(value - exact) <= step_error(step, x, exact);
}

// The first target must be within the step's bound, and the others must agree with it.
void expect_right(const Step& step, const Floats& x, const Floats& y = {}) {
    SCOPED_TRACE(step.to_string());
    const Floats first = evaluate(test_targets().front(), step, x, y);
    for (std::size_t i = 0; i < x.size(); ++i) {
        const float operand = y.empty() ? 0 : y[i];
        ASSERT_TRUE(is_right(step, x[i], operand, first[i]))
            << x[i] << " and " << operand << " give " << first[i] << ", not "
            << exact_step(step, x[i], operand);
    }
    for (const std::string& target : std::span(test_targets()).subspan(1)) {
        const Floats other = evaluate(target, step, x, y);
        const auto differs = std::ranges::mismatch(first, other, same).in1;
        ASSERT_TRUE(differs == first.end()) << target << " at " << x[differs - first.begin()];
    }
}

// With both signs.
Floats special_values() {
    Floats values;
    for (const float value : {0.0F, Limits::denorm_min(), Limits::min(), 0.5F, 1.0F, 1.5F, 2.5F,
                              3.0F, 0x1p23F, Limits::max(), infinity, nan}) {
        values.insert(values.end(), {value, -value});
    }
    return values;
}

// A stride through all bit patterns, a finer one where functions bend, and the neighbours of every
// point where a formula changes or a result overflows or underflows.
Floats whole_range() {
    const auto count = static_cast<std::uint32_t>(test_seeds(20'000).end + 1000);
    Floats x;
    const auto add_bits = [&](float from, float to, std::uint32_t samples) {
        const auto first = std::bit_cast<std::uint32_t>(from);
        const auto last = std::bit_cast<std::uint32_t>(to);
        for (std::uint32_t bits = first; bits <= last; bits += ((last - first) / samples) | 1U) {
            x.insert(x.end(), {std::bit_cast<float>(bits), -std::bit_cast<float>(bits)});
        }
    };
    add_bits(0, std::bit_cast<float>(0x7FFFFFFFU), count / 2);
    add_bits(0.0625F, 128, count);
    for (const float point :
         {Limits::min(), 0.346573591F, 0.707106769F, 1.0F, 1.41421354F, 3.0F, 6.0F, 10.0F, 11.0F,
          14.5F, 20.0F, 85.6036768F, 87.3365479F, 88.7228394F, 103.972084F, 138.0F}) {
        add_bits(point * (1 - 0x1p-21F), point * (1 + 0x1p-21F), 100);
    }
    for (const float value : special_values()) x.push_back(value);
    return x;
}

TEST(Epilogue, FunctionsKeepTheirBoundsOverTheWholeRange) {
    const Floats x = whole_range();
    for (const Step& step : {relu(),
                             leaky_relu(),
                             leaky_relu(-3),
                             clip(0, 6),
                             clip(-infinity, 1),
                             linear(0.3F, -7),
                             elu(),
                             elu(1.9F),
                             gelu(),
                             gelu_tanh(),
                             silu(),
                             sigmoid(),
                             hard_sigmoid(),
                             hard_swish(),
                             mish(),
                             softplus(),
                             softplus(-0.3F),
                             softplus(1e30F),
                             softplus(1e-30F),
                             tanh(),
                             exp(),
                             log(),
                             sqrt(),
                             square(),
                             abs(),
                             round()}) {
        expect_right(step, x);
    }
}

TEST(Epilogue, PowKeepsItsBoundOverTheWholeRange) {
    const Floats x = whole_range();
    for (const float exponent : {0.0F, 1.0F, 2.0F, 3.0F, -1.0F, 0.5F, -0.5F, -2.0F, -3.0F, 7.0F,
                                 1.0F / 3, -0.75F, 2.2F, 101.0F, 1e-30F, -1e30F}) {
        expect_right(pow(exponent), x);
    }
}

TEST(Epilogue, BinaryStepsTakeEveryPairOfSpecialValues) {
    Floats x;
    Floats y;
    for (const float first : special_values()) {
        for (const float second : special_values()) {
            x.push_back(first);
            y.push_back(second);
        }
    }
    for (const auto make : {add, subtract, multiply, divide, minimum, maximum, prelu, is_equal,
                            is_not_equal, is_less, is_less_equal, is_greater, is_greater_equal}) {
        expect_right(make(Tensor::dense(f32, {std::ssize(x)})), x, y);
    }
    for (const float scale : {1.0F, -0.3F}) expect_right(add_dst(scale), x, y);
}

// Independent of the reference's formulas. The values are from mpmath.
TEST(Epilogue, KnownValues) {
    struct Known {
        Step step;
        float at_minus_1;
        float at_2;
    };
    for (const auto& [step, at_minus_1, at_2] :
         std::vector<Known>{{leaky_relu(), -0.01F, 2},
                            {elu(), -0.632120559F, 2},
                            {gelu(), -0.158655254F, 1.95449974F},
                            {gelu_tanh(), -0.158808009F, 1.95459769F},
                            {silu(), -0.268941421F, 1.76159416F},
                            {hard_sigmoid(), 0.333333333F, 0.833333333F},
                            {hard_swish(), -0.333333333F, 1.66666667F},
                            {mish(), -0.303401461F, 1.94395896F},
                            {softplus(2), 0.0634640055F, 2.00907496F}}) {
        const Floats result = evaluate(test_targets().front(), step, {-1, 2});
        EXPECT_FLOAT_EQ(result[0], at_minus_1) << step.to_string();
        EXPECT_FLOAT_EQ(result[1], at_2) << step.to_string();
    }
}

TEST(Epilogue, NeighbouringParametersShareNoKernel) {
    for (const float scale : {0.1F, std::nextafter(0.1F, 1.0F)}) {
        EXPECT_EQ(evaluate(test_targets().front(), linear(scale), {1}), Floats{scale});
    }
}

TEST(Epilogue, AddingNothingOfDstDoesNotReadIt) {
    EXPECT_EQ(evaluate(test_targets().front(), add_dst(0), {1, 2}, {nan, infinity}),
              (Floats{1, 2}));
}

Convolution small_convolution(const Layout& dst, const Epilogue& steps) {
    return {.src = Tensor::channels_last(f32, {2, 16, 6, 5}),
            .weights = Tensor::dense(f32, {19, 16, 3, 3}),
            .dst = dst,
            .padding = {1},
            .epilogue = steps};
}

// No step here maps 0 to 0, and a trial demands zeros in dst's padding.
TEST(Epilogue, AddsToDstOfAnyLayoutAndKeepsItsPaddingZero) {
    const Dims shape{2, 19, 6, 5};
    Random random(1);
    for (const Layout& dst :
         {Layout::channels_last(shape), Layout::dense(shape), Layout::channels_blocked(shape, 8),
          Layout::channels_blocked(shape, 16), Layout::strided(shape, {-2000, 2, 300, 40}, 2003)}) {
        Input old = random_input(random, {f32, dst});
        old.in_place = true;
        old.passed = false;
        const Input slopes = random_input(random, Tensor::dense(f32, {19, 1, 1}));
        const Epilogue steps{sigmoid(), add_dst(0.5F), prelu(slopes.tensor), add_dst(), exp()};
        check(make_trial(small_convolution(dst, steps), random, {old, slopes, old}));
    }
}

TEST(Epilogue, RandomSteps) {
    Index results = 0;
    Index telling = 0;
    const auto random_trial = [&](Random& random) {
        const Dims shape{2, 19, 6, 5};
        const Layout dst =
            random.chance(0.8) ? Layout::channels_last(shape) : Layout::channels_blocked(shape, 8);
        const EpilogueInputs epilogue = random_epilogue(random, shape, 1, dst, 1);
        Trial trial = make_trial(small_convolution(dst, epilogue.steps), random, epilogue.operands);
        for (Index i = 0; i < trial.expected.values.size(); ++i, ++results) {
            const double size = std::max(std::abs(trial.expected.values[i]), 1.0);
            if (trial.expected.carried[i][1] < 0.01 * size) ++telling;
        }
        return trial;
    };
    check_random(40, random_trial, {.every_strategy = false, .split_share = 0});
    EXPECT_GT(telling, results * 3 / 4) << "the bounds are too loose to show a fault";
}

TEST(Epilogue, TheReferenceCarriesABoundThroughTheSteps) {
    Expected expected{.values = {{3}, {-2, 0, 2}}, .bound = 0.25};
    apply_epilogue({relu(), linear(4), log()}, {}, 0, expected);
    EXPECT_EQ(mismatch({{3}, {-infinity, nan, std::log(7.1)}}, expected), "");
    EXPECT_NE(mismatch({{3}, {-infinity, nan, std::log(6.9)}}, expected), "");
    EXPECT_EQ(mismatch({{3}, {-infinity, nan, std::log(6.9)}}, expected, 2), "");
    EXPECT_NE(mismatch({{3}, {0, nan, std::log(8)}}, expected), "");
}

std::size_t code_bytes(const std::string& target, const Epilogue& steps) {
    const Matmul matmul{.src = Tensor::dense(f32, {200, 64}),
                        .weights = Tensor::dense(f32, {64, 64}),
                        .epilogue = steps};
    std::size_t bytes = 0;
    for (const KernelListing& kernel : plan(matmul, {.target = target}).kernels()) {
        bytes += kernel.code.size();
    }
    return bytes;
}

TEST(Epilogue, LongFunctionsAreNotWrittenOutForEveryVector) {
    for (const std::string& target : test_targets()) {
        EXPECT_LE(code_bytes(target, {bias(), gelu()}), 2 * code_bytes(target, {bias(), relu()}))
            << target;
    }
}

TEST(Epilogue, BadParametersAreRefused) {
    const auto with = [](const Step& step) {
        return small_convolution(Layout::dense({2, 19, 6, 5}), {add_dst(0), step});
    };
    expect_refusal(with(clip(6, 0)),
                   "convolution: epilogue step 1 is clip(6, 0), but high must be at least low");
    expect_refusal(with(clip(nan, 0)), "is clip(nan, 0), but low must be a number");
    expect_refusal(with(clip(0, nan)), "is clip(0, nan), but high must be a number");
    expect_refusal(with(leaky_relu(nan)), "is leaky_relu(nan), but slope must be finite");
    expect_refusal(with(linear(0.5F, infinity)), "is linear(0.5, inf), but shift must be finite");
    expect_refusal(with(elu(-infinity)), "is elu(-inf), but alpha must be finite");
    expect_refusal(with(hard_sigmoid(1, nan)), "but beta must be finite");
    expect_refusal(with(pow(infinity)), "is pow(inf), but exponent must be finite");
    expect_refusal(with(add_dst(nan)), "is add_dst(nan), but scale must be finite");
    for (const float beta : {0.0F, nan, -2e30F}) {
        expect_refusal(with(softplus(beta)), "but beta must be from 1e-30 to 1e30 in magnitude");
    }
    expect_refusal(with(prelu(Tensor::dense(f32, {19}))),
                   "epilogue step 1 (prelu) has shape (19), which does not broadcast to dst");
}

}  // namespace
}  // namespace lanewise::test

// The steps' names must not get in the way of the standard library's.
namespace {

TEST(Epilogue, NamesSurviveUsingDirectives) {
    using namespace std;
    using namespace lanewise;
    const Epilogue steps{exp(), log(), sqrt(), abs(), round(), tanh(), pow(2)};
    EXPECT_EQ(steps.back().to_string(), "pow(2)");
    EXPECT_EQ(exp(0.0) + log(1.0) + sqrt(4.0) + abs(-1) + round(0.2) + tanh(0.0) + pow(2, 2), 8);
    EXPECT_TRUE(less<>()(1, 2));
}

}  // namespace
