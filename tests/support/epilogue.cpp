#include "support/epilogue.hpp"

#include <algorithm>
#include <cfloat>
#include <cmath>
#include <numbers>

#include "support/numbers.hpp"
#include "support/random_layout.hpp"

namespace lanewise::test {
namespace {

using Kind = Step::Kind;

constexpr double unknown = HUGE_VAL;

DataType random_type(Random& random) {
    return random.pick({f32, f32, f32, bf16, f16, s32, s8, u8});
}

Input random_operand(Random& random, const Dims& shape) {
    const DataType type = random_type(random);
    const Dims smaller = random_broadcast_shape(random, shape);
    const LayoutRules rules{.broadcast = true, .blocked = random.chance(0.3)};
    return random_input(random, {type, random_layout(random, smaller, rules)});
}

void add_random_function(Random& random, Epilogue& steps, bool room_for_two) {
    const auto low = static_cast<float>(random.uniform(-2, 0));
    const auto high = static_cast<float>(random.uniform(0.1, 3));
    const float exponent = random.pick({low, high, -2.0F, -1.0F, 0.0F, 0.5F, 1.0F, 3.0F, 5.0F});
    const Step step = random.pick({leaky_relu(low), clip(low, high), linear(low, high),
                                   elu(high),       gelu(),          gelu_tanh(),
                                   silu(),          sigmoid(),       hard_sigmoid(high, low),
                                   hard_swish(),    mish(),          softplus(high),
                                   tanh(),          exp(),           log(),
                                   sqrt(),          square(),        abs(),
                                   pow(exponent),   round()});
    const bool wants_positive = step.kind == Kind::log || step.kind == Kind::sqrt;
    if (wants_positive && room_for_two && random.chance(0.7)) steps.push_back(abs());
    steps.push_back(step);
}

// Its limits are exact, as the library's are.
double gated(double x, double gate) { return gate == 0 ? 0 : x * gate; }

double logistic(double x) { return 1 / (1 + std::exp(-x)); }

double log1p_exp(double x) { return std::max(x, 0.0) + std::log1p(std::exp(-std::abs(x))); }

double power(double x, double exponent) {
    if (exponent == 0.5) return std::sqrt(x);
    return exponent == -0.5 ? 1 / std::sqrt(x) : std::pow(x, exponent);
}

double ulps_of(const Step& step, double x) {
    switch (step.kind) {
        case Kind::exp: return 1.5;
        case Kind::log: return 2;
        case Kind::elu:
        case Kind::sigmoid:
        case Kind::hard_swish:
        case Kind::tanh: return 3;
        case Kind::silu:
        case Kind::softplus: return 4;
        case Kind::gelu_tanh: return 4 + (x < 0 && std::isfinite(x) ? 3 * x * x : 0);
        case Kind::mish: return 6;
        case Kind::gelu: return 8;
        case Kind::pow: return 2 + std::abs(step.parameters[0]) / 2;
        case Kind::leaky_relu:
        case Kind::linear:
        case Kind::hard_sigmoid:
        case Kind::sqrt:
        case Kind::square:
        case Kind::bias:
        case Kind::add:
        case Kind::subtract:
        case Kind::multiply:
        case Kind::divide:
        case Kind::prelu:
        case Kind::add_dst: return 0.5 + 0x1p-28;  // The reference is rounded too.
        default: return 0;
    }
}

// How far the step's result may lie from `exact`, if its input is within `radius` of x. Apart from
// a pole and the point of equality, a function strays furthest at an end of so short an interval.
double carry(const Step& step, double x, double y, double exact, double radius) {
    if (radius == unknown) return unknown;
    if (step.kind == Kind::pow && step.parameters[0] < 0 && std::abs(x) <= radius) return unknown;
    const bool tests_equality = step.kind == Kind::is_equal || step.kind == Kind::is_not_equal;
    if (tests_equality && radius > 0 && std::abs(x - y) <= radius) return 1;
    double furthest = 0;
    for (const double end : {x - radius, x + radius}) {
        const double there = exact_step(step, end, y);
        if (std::isnan(there) && std::isnan(exact)) continue;
        if (std::isinf(there) && there == exact) continue;
        const double distance = std::abs(there - exact) + step_error(step, end, there);
        if (!(std::abs(exact) + distance < FLT_MAX)) return unknown;
        furthest = std::max(furthest, distance);
    }
    return furthest;
}

}  // namespace

EpilogueInputs random_epilogue(Random& random, const Dims& shape, int channel_dim,
                               const Output& dst, double variety) {
    const bool varied = random.chance(variety);
    Index count = varied ? random.between(1, 5) : random.pick({0, 0, 0, 1, 1, 2, 2, 3, 5});
    if (random.chance(0.05) && element_count(shape) < 20'000) {
        count = random.chance(0.5) ? max_epilogue_steps : random.between(6, max_epilogue_steps);
    }
    std::optional<Input> old_dst;
    if (dst.layout && random.chance(0.4)) {
        old_dst = random_input(random, {dst.type.value_or(f32), *dst.layout});
        old_dst->in_place = true;
    }

    EpilogueInputs epilogue;
    auto& [steps, operands] = epilogue;
    const double relus = count > 5 || varied ? random.pick({0.0, 0.1}) : 0.3;
    while (std::ssize(steps) < count) {
        if (varied && random.chance(0.5)) {
            add_random_function(random, steps, std::ssize(steps) + 1 < count);
        } else if (random.chance(relus)) {
            steps.push_back(relu());
        } else if (!shape.empty() && random.chance(varied ? 0.15 : 0.4)) {
            const Tensor vector = Tensor::dense(random_type(random), {shape[channel_dim]});
            operands.push_back(random_input(random, vector));
            steps.push_back(bias(vector.type));
        } else if (old_dst && random.chance(0.35)) {
            operands.emplace_back(*old_dst).passed = false;
            steps.push_back(
                add_dst(random.pick({1.0F, -0.7F}), is_floating(old_dst->tensor.type) ? 0 : 3));
        } else {
            const bool in_place = old_dst && random.chance(0.6);
            operands.push_back(in_place ? *old_dst : random_operand(random, shape));
            const auto make =
                random.pick({subtract, multiply, divide, minimum, maximum, prelu, is_equal,
                             is_not_equal, is_less, is_less_equal, is_greater, is_greater_equal});
            steps.push_back((varied && random.chance(0.9) ? make : add)(operands.back().tensor));
        }
    }
    return epilogue;
}

double exact_step(const Step& step, double x, double y) {
    constexpr double root_2_over_pi = std::numbers::sqrt2 * std::numbers::inv_sqrtpi;
    const double first = step.parameters[0];
    const double second = step.parameters[1];
    switch (step.kind) {
        case Kind::relu: return x < 0 ? 0 : x;
        case Kind::leaky_relu: return x > 0 ? x : first * x;
        case Kind::clip: return std::clamp(x, first, second);
        case Kind::linear: return first * x + second;
        case Kind::elu: return x > 0 ? x : first * std::expm1(x);
        case Kind::gelu: return gated(x, std::erfc(-x / std::numbers::sqrt2) / 2);
        case Kind::gelu_tanh:
            return gated(x, logistic(2 * root_2_over_pi * (x + 0.044715 * x * x * x)));
        case Kind::silu: return gated(x, logistic(x));
        case Kind::sigmoid: return logistic(x);
        case Kind::hard_sigmoid: return std::clamp(first * x + second, 0.0, 1.0);
        case Kind::hard_swish: return gated(x, std::clamp(x + 3, 0.0, 6.0) / 6);
        case Kind::mish: return gated(x, std::tanh(log1p_exp(x)));
        case Kind::softplus: return log1p_exp(first * x) / first;
        case Kind::tanh: return std::tanh(x);
        case Kind::exp: return std::exp(x);
        case Kind::log: return std::log(x);
        case Kind::sqrt: return std::sqrt(x);
        case Kind::square: return x * x;
        case Kind::abs: return std::abs(x);
        case Kind::pow: return power(x, first);
        case Kind::round: return std::nearbyint(x);

        case Kind::bias:
        case Kind::add: return x + y;
        case Kind::subtract: return x - y;
        case Kind::multiply: return x * y;
        case Kind::divide: return x / y;
        case Kind::minimum: return std::isnan(y) ? y : std::min(x, y);
        case Kind::maximum: return std::isnan(y) ? y : std::max(x, y);
        case Kind::is_equal: return x == y;
        case Kind::is_not_equal: return x != y;
        case Kind::is_less: return x < y;
        case Kind::is_less_equal: return x <= y;
        case Kind::is_greater: return x > y;
        case Kind::is_greater_equal: return x >= y;
        case Kind::prelu: return x > 0 ? x : y * x;
        case Kind::add_dst: return x + first * (y - second);
    }
    return std::nan("");
}

double step_error(const Step& step, double x, double exact) {
    if (exact == 0) return 0;
    const double ulp = std::ldexp(1, std::clamp(std::ilogb(exact), -126, 127) - 23);
    const double error = ulps_of(step, x) * ulp;
    switch (step.kind) {
        case Kind::gelu:
        case Kind::gelu_tanh:
        case Kind::silu:
        case Kind::sigmoid:
        case Kind::mish: return error + 0x1p-116;
        case Kind::softplus: return error + 0x1p-116 / std::abs(step.parameters[0]);
        default: return error;
    }
}

void saturate(Epilogue& steps, DataType type) {
    if (type == f8_e4m3) steps.push_back(clip(-448, 448));
    if (type == f8_e5m2) steps.push_back(clip(-57'344, 57'344));
}

void apply_epilogue(const Epilogue& steps, const std::vector<Input>& operands, int channel_dim,
                    Expected& expected) {
    if (steps.empty()) return;
    Array& result = expected.values;
    expected.carried.resize(result.size(), {expected.bound, 2 * expected.bound});
    std::size_t next = 0;
    for (const Step& step : steps) {
        Array operand{{}, {0}};
        if (step.takes_pointer() || step.kind == Kind::add_dst)
            operand = operands.at(next++).values;
        if (step.kind == Kind::bias) operand.shape.resize(result.shape.size() - channel_dim, 1);
        operand = operand.broadcast_to(result.shape);
        for (Index i = 0; i < result.size(); ++i) {
            const double exact = exact_step(step, result[i], operand[i]);
            for (double& radius : expected.carried[i]) {
                radius = carry(step, result[i], operand[i], exact, radius);
            }
            result[i] = exact;
        }
    }
}

}  // namespace lanewise::test
