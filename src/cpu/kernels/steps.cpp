#include "cpu/kernels/steps.hpp"

#include <array>
#include <cmath>
#include <limits>
#include <numbers>

#include "core/epilogue.hpp"
#include "core/fail.hpp"
#include "cpu/kernels/math.hpp"

namespace lanewise::cpu {
namespace {

using jit::Builder;
using jit::Compare;
using jit::Vec;
using Kind = Step::Kind;

constexpr float infinity = std::numeric_limits<float>::infinity();
constexpr float not_a_number = std::numeric_limits<float>::quiet_NaN();
constexpr std::uint32_t sign_bit = 0x80000000;

// From here on, e^-x vanishes beside 1.
constexpr float saturated = 20;

// Powers of two below which an exponential counts as 0. An underflow is very slow on Intel's
// CPUs, so the activations stop short of the subnormals.
constexpr float lowest_power = -151;
constexpr float lowest_for_activations = -123;

// Minimax fits for the relative error, the highest power first.
// (e^r - 1 - r) / r^2 for |r| <= ln2 / 2, which gives e^r - 1 within 1.4e-8.
constexpr std::array expm1_coefficients{0.00138706458F, 0.00836625881F, 0.0416674353F, 0.166665465F,
                                        0.49999997F};
// (ln(1 + f) - f) / f^2 for 0 <= f <= 1, which gives ln(1 + f) within 3.4e-8.
constexpr std::array log1p_coefficients{0.00536542246F, -0.0300683007F, 0.0792088285F,
                                        -0.137541875F,  0.191538483F,   -0.248572171F,
                                        0.3332133F,     -0.499996483F};
// The normal distribution function over e^(-t^2 / 2), for -14.5 <= t <= 0, within 1.7e-8.
constexpr std::array normal_numerator{0.00408417173F, -0.0404367298F, 0.182682112F, -0.437595367F,
                                      0.5F};
constexpr std::array normal_denominator{-0.010237379F, 0.101366393F, -0.468001753F,
                                        1.20028162F,   -1.67307556F, 1.0F};

Vec clamp(Builder& b, Vec x, float low, float high) { return b.at_most(b.at_least(x, low), high); }

Vec magnitude(Builder& b, Vec x) { return b.bit_and(x, Vec::from_bits(~sign_bit)); }

Vec with_sign_of(Builder& b, Vec x, Vec positive) {
    return b.bit_or(positive, b.bit_and(x, Vec::from_bits(sign_bit)));
}

Vec if_positive(Builder& b, Vec x, Vec yes, Vec no) {
    return b.select(x, Compare::greater, 0.0F, yes, no);
}

// Gives 0 where n is below `lowest`, without an underflow.
Vec exp_of(Builder& b, Exponent x, float lowest) {
    const Vec quotient = b.fma(polynomial(b, x.r, expm1_coefficients), x.r, 1.0F);
    const Vec mantissa = b.select(x.n, Compare::less, lowest, 0.0F, b.fma(quotient, x.r, 1.0F));
    return b.scale_by_pow2(mantissa, x.n);
}

// For |x| <= exponent_limit.
Vec exp_bounded(Builder& b, Vec x, float lowest = lowest_for_activations) {
    return exp_of(b, split_exponent(b, x), lowest);
}

// e^(-x y), for |x y| <= exponent_limit. A product near 100, once rounded, would cost 64 ulp.
Vec exp_minus_product(Builder& b, Vec x, Vec y) {
    const Vec rounded = 0.0F - x * y;
    const auto [n, r] = split_exponent(b, rounded);
    return exp_of(b, {n, r - b.fma(x, y, rounded)}, lowest_for_activations);
}

// e^x - 1 = 2^n (e^r - 1) + (2^n - 1), for |x| <= saturated.
Vec expm1_bounded(Builder& b, Vec x) {
    const auto [n, r] = split_exponent(b, x);
    const Vec power = b.scale_by_pow2(1.0F, n);
    return b.fma(power, b.fma(r * r, polynomial(b, r, expm1_coefficients), r), power - 1.0F);
}

// The sigmoid, for x >= -exponent_limit.
Vec logistic(Builder& b, Vec x) {
    const Vec e = exp_bounded(b, b.at_most(x, saturated));
    return e / (e + 1.0F);
}

Vec elu(Builder& b, Vec x, float alpha) {
    return if_positive(b, x, x, expm1_bounded(b, clamp(b, x, -saturated, 0)) * alpha);
}

// max(x, 0) + t P(t), where t = -|x| and P is the normal distribution function. Nothing cancels.
Vec gelu(Builder& b, Vec x) {
    const Vec t = b.at_least(b.bit_or(x, Vec::from_bits(sign_bit)), -14.5F);
    const Vec ratio = polynomial(b, t, normal_numerator) / polynomial(b, t, normal_denominator);
    return b.fma(exp_minus_product(b, t, t * 0.5F), t * ratio, b.at_least(x, 0.0F));
}

// (1 + tanh u) / 2 is the sigmoid of 2 u.
Vec gelu_tanh(Builder& b, Vec x) {
    constexpr double slope = 2 * std::numbers::sqrt2 * std::numbers::inv_sqrtpi;
    x = b.at_least(x, -11.0F);
    const Vec factor =
        b.fma(x * x, static_cast<float>(0.044715 * slope), static_cast<float>(slope));
    return x * logistic(b, x * factor);
}

Vec silu(Builder& b, Vec x) {
    x = b.at_least(x, -exponent_limit);
    return x * logistic(b, x);
}

Vec hard_swish(Builder& b, Vec x) {
    x = b.at_least(x, -3.0F);
    return x * (b.at_most(x + 3.0F, 6.0F) * (1.0F / 6));
}

// tanh(ln(1 + e)) = w / (w + 2), where w = e (e + 2).
Vec mish(Builder& b, Vec x) {
    x = b.at_least(x, -exponent_limit);
    const Vec e = exp_bounded(b, b.at_most(x, saturated));
    const Vec w = b.fma(e, e, e + e);
    return x * (w / (w + 2.0F));
}

// ln(1 + e^z) = max(z, 0) + ln(1 + e^-|z|).
Vec softplus(Builder& b, Vec x, float beta) {
    const float steepness = std::abs(beta);
    const Vec distance = b.at_most(magnitude(b, x), exponent_limit / steepness);
    const Vec e = exp_minus_product(b, distance, steepness);
    const Vec bend = b.fma(e * polynomial(b, e, log1p_coefficients), e, e);
    return b.fma(bend, 1 / beta, beta > 0 ? b.at_least(x, 0.0F) : b.at_most(x, 0.0F));
}

Vec tanh(Builder& b, Vec x) {
    const Vec t = expm1_bounded(b, b.at_most(magnitude(b, x + x), saturated));
    return with_sign_of(b, x, t / (t + 2.0F));
}

// For finite x > 0, subnormals included.
Logarithm logarithm_of(Builder& b, Vec x) {
    const auto if_subnormal = [&](Vec yes, Vec no) {
        return b.select(x, Compare::less, std::numeric_limits<float>::min(), yes, no);
    };
    return split_logarithm(b, if_subnormal(x * 0x1p23F, x), if_subnormal(-23.0F, 0.0F));
}

Vec log(Builder& b, Vec x) {
    const Vec positive = b.select(x, Compare::less, infinity, logarithm_of(b, x).rounded, x);
    return if_positive(b, x, positive, b.select(x, Compare::equal, 0.0F, -infinity, not_a_number));
}

// e^(y ln x) for x >= 0. The rounding errors of ln x and of the product are carried along. Where
// they pass their bound, the result is 0 or infinite anyway.
Vec pow_nonnegative(Builder& b, Vec x, float y) {
    const Logarithm ln = logarithm_of(b, x);
    const Vec ln_error = ((ln.powers - ln.rounded) + ln.linear) + ln.rest;
    const Vec product = clamp(b, ln.rounded * y, -exponent_limit, exponent_limit);
    const Vec error = b.fma(ln_error, y, b.fma(ln.rounded, y, 0.0F - product));
    const auto [n, r] = split_exponent(b, product);
    const Vec power = exp_of(b, {n, r + clamp(b, error, -0x1p-10F, 0x1p-10F)}, lowest_power);
    const Vec limit = y > 0 ? x : 1.0F / x;
    return b.select(x, Compare::less, infinity, if_positive(b, x, power, limit), limit);
}

bool is_simple_exponent(float y) {
    return y == 0 || y == 2 || y == 3 || std::abs(y) == 1 || std::abs(y) == 0.5F;
}

Vec pow(Builder& b, Vec x, float y) {
    if (is_simple_exponent(y)) {
        if (y == 0) return b.vector_variable(1.0F);
        if (y > 1) return y == 2 ? x * x : x * x * x;
        if (std::abs(y) < 1) x = b.sqrt(x);
        return y > 0 ? x : 1.0F / x;
    }
    const Vec power = pow_nonnegative(b, magnitude(b, x), y);
    if (y == std::trunc(y)) return std::fmod(y, 2.0F) == 0 ? power : with_sign_of(b, x, power);
    const Vec negative = b.select(x, Compare::equal, -infinity, power, not_a_number);
    return b.select(x, Compare::less, 0.0F, negative, power);
}

}  // namespace

Vec apply_step(Builder& b, const Step& step, Vec x, Vec y) {
    const auto [first, second] = step.parameters;
    const auto truth = [&](Compare compare) { return b.select(x, compare, y, 1.0F, 0.0F); };
    switch (step.kind) {
        case Kind::relu: return b.at_least(x, 0.0F);
        case Kind::leaky_relu: return if_positive(b, x, x, x * first);
        case Kind::clip: return clamp(b, x, first, second);
        case Kind::linear: return b.fma(x, first, second);
        case Kind::elu: return elu(b, x, first);
        case Kind::gelu: return gelu(b, x);
        case Kind::gelu_tanh: return gelu_tanh(b, x);
        case Kind::silu: return silu(b, x);
        case Kind::sigmoid: return logistic(b, b.at_least(x, -exponent_limit));
        case Kind::hard_sigmoid: return clamp(b, b.fma(x, first, second), 0, 1);
        case Kind::hard_swish: return hard_swish(b, x);
        case Kind::mish: return mish(b, x);
        case Kind::softplus: return softplus(b, x, first);
        case Kind::tanh: return tanh(b, x);
        case Kind::exp:
            return exp_bounded(b, clamp(b, x, -exponent_limit, exponent_limit), lowest_power);
        case Kind::log: return log(b, x);
        case Kind::sqrt: return b.sqrt(x);
        case Kind::square: return x * x;
        case Kind::abs: return magnitude(b, x);
        case Kind::pow: return pow(b, x, first);
        case Kind::round: return b.round(x);

        case Kind::bias:
        case Kind::add: return x + y;
        case Kind::subtract: return x - y;
        case Kind::multiply: return x * y;
        case Kind::divide: return takes_reciprocal(step) ? x * (1.0F / y) : x / y;
        case Kind::minimum: return b.select(y, Compare::equal, y, b.at_most(x, y), y);
        case Kind::maximum: return b.maximum(x, y);
        case Kind::is_equal: return truth(Compare::equal);
        case Kind::is_not_equal: return truth(Compare::not_equal);
        case Kind::is_less: return truth(Compare::less);
        case Kind::is_less_equal: return truth(Compare::less_equal);
        case Kind::is_greater: return truth(Compare::greater);
        case Kind::is_greater_equal: return truth(Compare::greater_equal);
        case Kind::prelu: return if_positive(b, x, x, x * y);
        case Kind::add_dst:
            if (second != 0) y = y - second;
            return first == 1 ? x + y : b.fma(y, first, x);
    }
    internal_error("an epilogue's step was not checked");
}

int operations_of(const Step& step) {
    switch (step.kind) {
        case Kind::relu:
        case Kind::square:
        case Kind::abs:
        case Kind::bias:
        case Kind::add:
        case Kind::subtract:
        case Kind::multiply:
        case Kind::add_dst: return 1;
        case Kind::hard_swish: return 5;
        case Kind::exp: return 18;
        case Kind::divide:
        case Kind::sqrt:
        case Kind::sigmoid:
        case Kind::silu:
        case Kind::elu: return 24;
        case Kind::tanh:
        case Kind::gelu_tanh:
        case Kind::mish: return 32;
        case Kind::gelu:
        case Kind::softplus:
        case Kind::log: return 44;
        case Kind::pow:
            if (!is_simple_exponent(step.parameters[0])) return 90;
            return step.parameters[0] >= 1 ? 2 : 24;
        default: return 3;
    }
}

}  // namespace lanewise::cpu
