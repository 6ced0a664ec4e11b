#include "lanewise/elementwise.hpp"

#include <gtest/gtest.h>

#include <cfloat>
#include <cmath>
#include <numbers>
#include <numeric>

#include "support/epilogue.hpp"
#include "support/errors.hpp"
#include "support/numbers.hpp"
#include "support/random_layout.hpp"
#include "support/random_shape.hpp"
#include "support/settings.hpp"

namespace lanewise::test {
namespace {

using Kind = Step::Kind;

constexpr Coverage some_split{.split_share = 0.02};

DataType random_type(Random& random) {
    return random.pick({f32, f32, f32, f32, bf16, f16, f8_e4m3, s32, s8, u8});
}

// dst, and the inputs around it.
struct Scene {
    explicit Scene(Random& source)
        : random(source),
          shape(random_shape(random)),
          dst{random_type(random), random_layout(random, shape)} {}

    // Often laid out like dst, and once perhaps dst itself.
    Input input(bool whole, bool may_be_dst = true) {
        if (may_be_dst && !in_place && random.chance(0.15)) {
            Input input = random_input(random, dst);
            input.in_place = in_place = true;
            return input;
        }
        const DataType type = random_type(random);
        if (random.chance(0.3)) return random_input(random, {type, dst.layout});
        const Dims own = whole ? shape : random_broadcast_shape(random, shape);
        return random_input(random, {type, random_layout(random, own, {.broadcast = true})});
    }

    Epilogue finish(Trial& trial, double variety = 0.25) {
        const int channels = shape.size() > 1 ? 1 : 0;
        const EpilogueInputs epilogue =
            random_epilogue(random, shape, channels, in_place ? Output() : dst, variety);
        apply_epilogue(epilogue.steps, trial.operands = epilogue.operands, channels,
                       trial.expected);
        return epilogue.steps;
    }

    Random& random;
    Dims shape;
    Tensor dst;
    bool in_place = false;
};

Trial random_elementwise(Random& random) {
    Scene scene(random);
    const bool whole = random.chance(0.7);
    Trial trial{.src = scene.input(whole)};
    trial.expected.values = trial.src.values.broadcast_to(scene.shape);
    Epilogue steps;
    std::vector<Input> operands;
    if (!whole) {
        operands = {scene.input(true)};
        steps = {maximum(operands[0].tensor)};
        apply_epilogue(steps, operands, 0, trial.expected);
        trial.expected.carried.clear();
    }
    Epilogue more = scene.finish(trial, 0.7);
    if (more.size() == max_epilogue_steps && !whole) return random_elementwise(random);
    steps.insert(steps.end(), more.begin(), more.end());
    trial.operands.insert(trial.operands.begin(), operands.begin(), operands.end());
    trial.plan = planner(Elementwise{trial.src.tensor, scene.dst, steps});
    return trial;
}

TEST(Elementwise, RandomProblems) { check_random(120, random_elementwise, some_split); }

// Rows shorter than the vectors, and inputs that run another way, in several tiles.
TEST(Elementwise, ImagesWithAValueForEachChannel) {
    Random random(1);
    for (const Index channels : {3, 19, 24}) {
        const Dims shape{2, channels, 4400 / channels};
        const Input each = random_input(random, Tensor::dense(f32, {2, channels, 1}));
        const std::vector layouts{Layout::dense(shape), Layout::channels_last(shape),
                                  Layout::channels_blocked(shape, 8)};
        for (const Layout& from : layouts) {
            for (const Layout& to : layouts) {
                const Elementwise op{{u8, from}, Tensor{f32, to}, {subtract(each.tensor)}};
                Trial trial{
                    .plan = planner(op), .src = random_input(random, op.src), .operands = {each}};
                trial.expected.values = trial.src.values;
                apply_epilogue(op.epilogue, trial.operands, 1, trial.expected);
                check(trial);
            }
        }
    }
}

TEST(Elementwise, DstFollowsTheFirstInputOfItsShape) {
    const Tensor image = Tensor::channels_last(f32, {2, 3, 4});
    EXPECT_EQ(plan(Elementwise{Tensor::dense(bf16, {3, 1}), {}, {add(image)}}).dst(),
              (Tensor{bf16, image.layout}));
    EXPECT_EQ(
        plan(Elementwise{Tensor::dense(f32, {3, 1}), {}, {add(Tensor::dense(f32, {0}))}}).dst(),
        Tensor::dense(f32, {3, 0}));
}

TEST(Select, RandomProblems) {
    check_random(
        80,
        [](Random& random) {
            Scene scene(random);
            Trial trial{.src = scene.input(true)};
            const Input other = scene.input(false);
            Input mask = scene.input(false, false);
            for (double& value : mask.values.values) value *= random.chance(0.5) ? 0 : 1;
            mask = make_input(mask.tensor, mask.values);
            trial.inputs = {{Role::other, other}, {Role::mask, mask}};

            Array& result = trial.expected.values = other.values.broadcast_to(scene.shape);
            const Array chosen = mask.values.broadcast_to(scene.shape);
            for (Index i = 0; i < result.size(); ++i) {
                if (chosen[i] != 0) result[i] = trial.src.values[i];
            }
            const Epilogue steps = scene.finish(trial);
            trial.plan =
                planner(Select{mask.tensor, trial.src.tensor, other.tensor, scene.dst, steps});
            return trial;
        },
        some_split);
}

TEST(Select, KeepsLargeIntegersAndLeavesNaNBehind) {
    const Tensor mask = Tensor::dense(u8, {2});
    for (const auto& [type, odd] : {std::pair(s32, 0x1p30 + 1), std::pair(f32, std::nan(""))}) {
        const Tensor pair = Tensor::dense(type, {2});
        check({.plan = planner(Select{mask, pair, pair}),
               .src = make_input(pair, {{2}, {odd, odd}}),
               .expected = {{{2}, {odd, 7}}},
               .inputs = {{Role::other, make_input(pair, {{2}, {5, 7}})},
                          {Role::mask, make_input(mask, {{2}, {255, 0}})}}});
    }
}

// Each addition rounds once, so the reference in f32 must be met exactly.
TEST(Sum, RandomProblems) {
    check_random(
        60,
        [](Random& random) {
            Scene scene(random);
            const bool many = element_count(scene.shape) <= 3000 && random.chance(0.3);
            const bool scaled = random.chance(0.6);
            Sum sum{.dst = scene.dst};
            Trial trial{.expected = {Array::filled(scene.shape, 0)}};
            for (Index left = many ? random.between(14, 35) : random.between(1, 4); left > 0;
                 --left) {
                const Input source = scene.input(sum.sources.empty());
                const float scale = scaled ? random.pick({1.0F, -0.3F, 2.7F}) : 1;
                if (scaled) sum.scales.push_back(scale);
                sum.sources.push_back(source.tensor);
                trial.inputs.emplace_back(Role::sources, source);
                const Array terms = source.values.broadcast_to(scene.shape);
                for (Index i = 0; double& value : trial.expected.values.values) {
                    value =
                        std::fma(static_cast<float>(terms[i++]), scale, static_cast<float>(value));
                }
            }
            sum.epilogue = scene.finish(trial);
            trial.plan = planner(sum);
            return trial;
        },
        some_split);
}

double logistic(double x) { return 1 / (1 + std::exp(-x)); }

double derivative(const Step& step, double x) {
    constexpr double root_2_over_pi = std::numbers::sqrt2 * std::numbers::inv_sqrtpi;
    const double first = step.parameters[0];
    const double second = step.parameters[1];
    const double near = std::clamp(x, -500.0, 500.0);
    switch (step.kind) {
        case Kind::relu: return x > 0;
        case Kind::leaky_relu: return x > 0 ? 1 : first;
        case Kind::clip: return x > first && x < second;
        case Kind::linear: return first;
        case Kind::elu: return x > 0 ? 1 : first * std::exp(x);
        case Kind::gelu:
            return std::erfc(-x / std::numbers::sqrt2) / 2 +
                   near * root_2_over_pi / 2 * std::exp(-x * x / 2);
        case Kind::gelu_tanh: {
            const double t = std::tanh(root_2_over_pi * (near + 0.044715 * near * near * near));
            return (1 + t + near * (1 - t * t) * root_2_over_pi * (1 + 0.134145 * near * near)) / 2;
        }
        case Kind::silu: return logistic(x) * (1 + near * logistic(-x));
        case Kind::sigmoid: return logistic(x) * logistic(-x);
        case Kind::hard_sigmoid:
            return first * x + second > 0 && rounded(first * x + second, f32) < 1 ? first : 0;
        case Kind::hard_swish: return x <= -3 ? 0 : x >= 3 ? 1 : x / 3 + 0.5;
        case Kind::mish: {
            const double t = std::tanh(std::log1p(std::exp(near)));
            return t + near * (1 - t * t) * logistic(x);
        }
        case Kind::softplus: return logistic(first * x);
        case Kind::tanh: return 1 / (std::cosh(x) * std::cosh(x));
        case Kind::exp: return std::exp(x);
        case Kind::log: return 1 / x;
        case Kind::sqrt: return 0.5 / std::sqrt(x);
        case Kind::square: return 2 * x;
        case Kind::abs: return x > 0 ? 1 : x < 0 ? -1 : 0;
        case Kind::pow: return first == 0 ? 0 : first * exact_step(pow(step.parameters[0] - 1), x);
        default: return 0;
    }
}

double derivative_at_dst(const Step& step, double y) {
    switch (step.kind) {
        case Kind::elu: return y > 0 ? 1 : y + step.parameters[0];
        case Kind::sigmoid: return y * (1 - y);
        case Kind::tanh: return 1 - y * y;
        case Kind::exp: return y;
        case Kind::sqrt: return 0.5 / y;
        default: return derivative(step, y);
    }
}

// What docs/numerics.md allows a gradient of 1, relative to the derivative and beside that.
double derivative_error(const Step& step, double exact, bool from_dst) {
    const double relative = std::abs(exact) * 0x1p-23;
    if (from_dst) return 2 * relative;
    switch (step.kind) {
        case Kind::gelu:
        case Kind::gelu_tanh:
        case Kind::silu:
        case Kind::mish:
        case Kind::softplus:
        case Kind::hard_swish: return 0x1p-21;
        case Kind::sigmoid:
        case Kind::tanh:
        case Kind::elu: return 8 * relative + 0x1p-116;
        case Kind::pow: return (4 + std::abs(step.parameters[0]) / 2) * relative + 0x1p-140;
        default: return 2 * relative + 0x1p-148;
    }
}

Trial gradient_trial(const Step& step, bool from_dst, const Input& x, const Input& gradient,
                     const Tensor& result) {
    const Elementwise forward{x.tensor, from_dst ? x.tensor : Output(), {step}, from_dst};
    Trial trial{.plan = planner(SrcGradient<Elementwise>{forward, gradient.tensor, result}),
                .expected = {x.values},
                .dst_gradient = gradient};
    trial.inputs = {{from_dst ? Role::forward_dst : Role::src, x}};
    for (Index i = 0; double& value : trial.expected.values.values) {
        const double slope = from_dst ? derivative_at_dst(step, value) : derivative(step, value);
        const double given = gradient.values[i++];
        value = given * slope;
        if (std::abs(value) > FLT_MAX) value *= HUGE_VAL;
        const double error = std::isfinite(value) && std::isfinite(slope)
                                 ? std::abs(given) * derivative_error(step, slope, from_dst)
                                 : 0;
        trial.expected.carried.push_back({error, error});
    }
    return trial;
}

const Epilogue& steps_from_dst() {
    static const Epilogue steps{relu(),    leaky_relu(0.2F), clip(-0.5F, 6), elu(1.5F),
                                sigmoid(), tanh(),           exp(),          sqrt()};
    return steps;
}

Epilogue unary_steps() {
    Epilogue steps{linear(-3, 1), gelu(), gelu_tanh(), silu(),          hard_sigmoid(0.25F),
                   hard_swish(),  mish(), softplus(),  softplus(-2.3F), log(),
                   square(),      abs(),  round(),     leaky_relu(-2),  pow(0),
                   pow(1),        pow(2), pow(0.5F),   pow(-1),         pow(2.75F),
                   pow(5)};
    steps.insert(steps.end(), steps_from_dst().begin(), steps_from_dst().end());
    return steps;
}

TEST(ElementwiseGradient, KeepsItsErrorBounds) {
    Random random(1);
    Array points{{}, {0, -0.5, 2, -2, 3, -3, 6, 1e-6, -1e-6, 1e6, -1e6, HUGE_VAL, -HUGE_VAL}};
    const auto count = static_cast<Index>(100 + 100 * test_seeds(50).end);
    while (points.size() < count)
        points.values.push_back(random.uniform(-1, 1) * random.pick({0.1, 3.0, 3.0, 10.0, 80.0}));
    points.shape = {count};
    const Tensor tensor = Tensor::dense(f32, points.shape);
    const Input x = make_input(tensor, points);
    const Input ones = make_input(tensor, Array::filled(points.shape, 1));
    for (const Step& step : unary_steps()) check(gradient_trial(step, false, x, ones, tensor));
    for (const Step& step : steps_from_dst()) {
        Array y = x.values;
        for (double& value : y.values)
            value = exact_step(step, step.kind == Kind::sqrt ? std::abs(value) : value);
        check(gradient_trial(step, true, make_input(tensor, y), ones, tensor));
    }
}

TEST(ElementwiseGradient, SmoothStepsPassNaNOnAndFlatOnesStopIt) {
    const Tensor one = Tensor::dense(f32, {1});
    const auto check_at = [&](const Step& step, double x, double gradient, double answer) {
        check({.plan = planner(SrcGradient<Elementwise>{{one, {}, {step}}}),
               .src = make_input(one, {{1}, {x}}),
               .expected = {{{1}, {answer}}},
               .dst_gradient = make_input(one, {{1}, {gradient}})});
    };
    for (const Step& step :
         {elu(), gelu(), gelu_tanh(), silu(), sigmoid(), mish(), softplus(), tanh(), exp()})
        check_at(step, NAN, 1, NAN);
    for (const Step& step : {relu(), clip(0, 1), hard_sigmoid(), hard_swish()})
        check_at(step, -5, NAN, 0);
}

TEST(ElementwiseGradient, RandomProblems) {
    check_random(
        60,
        [](Random& random) {
            Scene scene(random);
            const bool from_dst = random.chance(0.3);
            const Step step = from_dst ? random.pick({relu(), tanh(), sigmoid()})
                                       : random.pick({leaky_relu(), gelu(), silu(), square()});
            Input x = scene.input(true);
            if (from_dst && !x.in_place)
                x = random_input(random, {f32, random_layout(random, scene.shape)});
            return gradient_trial(step, from_dst, x, scene.input(true), scene.dst);
        },
        some_split);
}

TEST(ElementwiseGradient, Accumulates) {
    const Tensor pair = Tensor::dense(f32, {2});
    check({.plan = planner(
               SrcGradient<Elementwise>{.forward = {pair, {}, {relu()}}, .epilogue = {add_dst()}}),
           .src = make_input(pair, {{2}, {-1, 1}}),
           .operands = {{pair, {{2}, {10, 20}}, true, false}},
           .expected = {{{2}, {10, 24}}},
           .dst_gradient = make_input(pair, {{2}, {3, 4}})});
}

Trial prelu_trial(const Input& x, const Input& slopes, const Tensor& result,
                  const std::optional<Input>& gradient, bool of_slopes) {
    const Prelu forward{x.tensor, slopes.tensor, result};
    Trial trial{.plan = planner(forward),
                .src = x,
                .expected = {x.values},
                .dst_gradient = gradient,
                .inputs = {{Role::weights, slopes}}};
    if (gradient)
        trial.plan = planner(Gradients<Prelu>{forward, gradient->tensor, result, of_slopes});

    Array places = slopes.values;
    std::iota(places.values.begin(), places.values.end(), 0);
    places = places.broadcast_to(x.values.shape);
    Array sums = Array::filled(slopes.values.shape, 0);
    Array squares = sums;
    for (Index i = 0; i < places.size(); ++i) {
        const auto place = static_cast<Index>(places[i]);
        const double factor = gradient ? gradient->values[i] : x.values[i];
        trial.expected.values[i] =
            rounded(factor * (x.values[i] > 0 ? 1 : slopes.values[place]), f32);
        const double term = factor * std::min(x.values[i], 0.0);
        sums[place] += term;
        squares[place] += term * term;
    }
    if (gradient && of_slopes)
        trial.results = {{Role::weights_gradient, {sums, error_bound(sums, squares)}}};
    return trial;
}

TEST(Prelu, RandomProblems) {
    check_random(
        120,
        [](Random& random) {
            Scene scene(random);
            const Input x = scene.input(true);
            const Input slopes = scene.input(false, false);
            std::optional<Input> gradient;
            if (random.chance(0.75)) gradient = scene.input(true);
            return prelu_trial(x, slopes, scene.dst, gradient, random.chance(0.9));
        },
        some_split);
}

TEST(HeavyPrelu, LongSumsOfOneSignKeepTheBound) {
    Random random(1);
    const Dims shape{800'000, 2};
    const Tensor tensor = Tensor::dense(f32, shape);
    const Input x = make_input(tensor, Array::uniform(random, shape, -1, -0.9));
    for (const Index count : {1, 2}) {
        check(prelu_trial(x, random_input(random, Tensor::dense(f32, {count})), tensor, x, true));
    }
}

TEST(Prelu, AnEmptyBatchGivesSlopesAZeroGradient) {
    Random random(1);
    const Input x = random_input(random, Tensor::dense(f32, {0, 3}));
    check(prelu_trial(x, random_input(random, Tensor::dense(f32, {3})), x.tensor, x, true));
}

TEST(Elementwise, Errors) {
    using Gradient = SrcGradient<Elementwise>;
    const Tensor src = Tensor::dense(f32, {2, 3});
    const Tensor pair = Tensor::dense(f32, {2});
    expect_refusal(Elementwise{src, {}, {relu(), add(pair)}},
                   "elementwise: the operand of epilogue step 1 has shape (2), which does not "
                   "broadcast with (2, 3)");
    expect_refusal(Elementwise{src, s4}, "dst is s4", Error::Kind::unsupported);
    expect_refusal(Elementwise{src, pair}, "dst has shape (2), but the result has shape (2, 3)");
    expect_refusal(Gradient{{src, {}, {relu(), exp()}}}, "has 2 steps, but must have one");
    expect_refusal(Gradient{{src, {}, {add(src)}}}, "add has an operand");
    expect_refusal(Gradient{{src, {}, {gelu()}, true}}, "the gradient of gelu needs src");
    expect_refusal(Gradient{{src, {}, {leaky_relu(-1)}, true}}, "needs src");
    expect_refusal(Select{pair, src, src}, "select: mask has shape (2)");
    expect_refusal(Sum{}, "sum: sources is empty");
    expect_refusal(Sum{{src, src}, {1}}, "scales has 1 numbers, but there are 2 sources");
    expect_refusal(Sum{{src}, {INFINITY}}, "scale 0 is inf, but must be finite");
    expect_refusal(Prelu{Tensor::dense(f32, {3}), src},
                   "weights have shape (2, 3), which does not broadcast to src (3)");
    expect_refusal(Gradients<Prelu>{.forward = {src, src}, .bias_gradient = true},
                   "there is no bias");

    std::vector<float> memory(6);
    const Plan repeating = plan(Elementwise{Tensor::dense(f32, {3}), {}, {add(src)}});
    expect_error(
        [&] {
            repeating.run(
                {.src = memory.data(), .dst = memory.data(), .operands = {memory.data()}});
        },
        "src overlaps dst");
}

}  // namespace
}  // namespace lanewise::test
