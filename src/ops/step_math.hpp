#pragma once

#include <array>
#include <bit>
#include <cmath>
#include <limits>
#include <numbers>
#include <optional>
#include <span>

#include "core/epilogue.hpp"
#include "core/fail.hpp"

namespace lanewise::ops {

inline bool is_simple_exponent(float y) {
    return y == 0 || y == 2 || y == 3 || std::abs(y) == 1 || std::abs(y) == 0.5F;
}

// The arithmetic of an epilogue's steps, in the f32 operations of a CPU's or a GPU's kernel
// builder, so that all targets give the same values. lanewise/epilogue.hpp states their errors.
template <class Builder, class Vec, class Compare>
struct StepMath {
    using Kind = Step::Kind;

    // n ln2 + r, with whole n and |r| <= ln2 / 2.
    struct Exponent {
        Vec n;
        Vec r;
    };

    // A logarithm, and the three terms that it is the sum of. Only the last and smallest has an
    // error.
    struct Logarithm {
        Vec rounded;
        Vec powers;
        Vec linear;
        Vec rest;
    };

    Builder& b;

    // Far enough out for e^x to be 0 or infinite, and near enough for scale_by_pow2.
    static constexpr float exponent_limit = 138;

    static constexpr float infinity = std::numeric_limits<float>::infinity();
    static constexpr float not_a_number = std::numeric_limits<float>::quiet_NaN();
    static constexpr std::uint32_t sign_bit = 0x80000000;

    // From here on, e^-x vanishes beside 1.
    static constexpr float saturated = 20;

    // Powers of two below which an exponential counts as 0. An underflow is very slow on Intel's
    // CPUs, so the activations stop short of the subnormals.
    static constexpr float lowest_power = -151;
    static constexpr float lowest_for_activations = -123;

    // ln 2 in two parts. The first has so few bits that its product with an exponent is exact.
    static constexpr float ln2_high = 0x1.62e4p-1F;
    static constexpr auto ln2_low = static_cast<float>(std::numbers::ln2 - ln2_high);

    // Minimax fits for the relative error, the highest power first.
    // (e^r - 1 - r) / r^2 for |r| <= ln2 / 2, which gives e^r - 1 within 1.4e-8.
    static constexpr std::array expm1_coefficients{0.00138706458F, 0.00836625881F, 0.0416674353F,
                                                   0.166665465F, 0.49999997F};
    // (ln(1 + f) - f) / f^2 for sqrt(1/2) <= 1 + f <= sqrt(2), which gives ln(1 + f) within 3e-8.
    static constexpr std::array log_coefficients{0.0873475035F, -0.143074829F, 0.149179888F,
                                                 -0.165705141F, 0.199620713F,  -0.25001755F,
                                                 0.333339502F,  -0.499999916F};
    // (ln(1 + f) - f) / f^2 for 0 <= f <= 1, which gives ln(1 + f) within 3.4e-8.
    static constexpr std::array log1p_coefficients{0.00536542246F, -0.0300683007F, 0.0792088285F,
                                                   -0.137541875F,  0.191538483F,   -0.248572171F,
                                                   0.3332133F,     -0.499996483F};
    // The bell curve as 2^(-t^2 / bell_step). The step is nearly 2 ln 2, and has few bits too.
    static constexpr float bell_step = 2 * ln2_high;
    // 2^(-r / bell_step) for |r| <= bell_step / 2, within 9.3e-8.
    static constexpr std::array bell_coefficients{-0.000259134453F, 0.00261862227F, -0.0208346248F,
                                                  0.124998398F,     -0.500000894F,  1.0F};
    // 8 times the normal distribution function over that curve, for -12.5 <= t <= 0, within 8.6e-8.
    static constexpr std::array normal_numerator{-0.104444183F, 0.81208849F, -2.62131691F, 4.0F};
    static constexpr std::array normal_denominator{2.45455772e-06F, 0.0327837057F, -0.253556311F,
                                                   0.862547815F,    -1.45321083F,  1.0F};

    // The coefficients start at the highest power.
    Vec polynomial(Vec x, std::span<const float> coefficients) const {
        Vec sum = coefficients.front();
        for (const float coefficient : coefficients.subspan(1)) sum = b.fma(sum, x, coefficient);
        return sum;
    }

    // For |x| <= exponent_limit.
    Exponent split_exponent(Vec x) const {
        constexpr float no_fraction = 0x1.8p23F;  // A sum with this is rounded to a whole number.
        const Vec n = b.fma(x, std::numbers::log2e_v<float>, no_fraction) - no_fraction;
        return {n, b.fma(n, -ln2_low, b.fma(n, -ln2_high, x))};
    }

    // Of x 2^more_powers, for finite x of at least 2^-126.
    // Splits x = 2^n (1 + f), with 1 + f from sqrt(1/2) to sqrt(2).
    Logarithm split_logarithm(Vec x, std::optional<Vec> more_powers = {}) const {
        constexpr int fraction_bits = 23;
        constexpr auto root_half = std::bit_cast<std::uint32_t>(std::numbers::sqrt2_v<float> / 2);
        const Vec shifted = b.integer_add(x, Vec::from_bits(0 - root_half));
        Vec n = b.to_f32(b.shift_right(shifted, fraction_bits));
        if (more_powers) n = n + *more_powers;
        const Vec fraction = b.bit_and(shifted, Vec::from_bits((1U << fraction_bits) - 1));
        const Vec f = b.integer_add(fraction, Vec::from_bits(root_half)) - 1.0F;
        const Vec rest = b.fma(f * f, polynomial(f, log_coefficients), n * ln2_low);
        return {b.fma(n, ln2_high, f + rest), n * ln2_high, f, rest};
    }

    Vec clamp(Vec x, float low, float high) const { return b.at_most(b.at_least(x, low), high); }

    Vec magnitude(Vec x) const { return b.bit_and(x, Vec::from_bits(~sign_bit)); }

    Vec with_sign_of(Vec x, Vec positive) const {
        return b.bit_or(positive, b.bit_and(x, Vec::from_bits(sign_bit)));
    }

    Vec if_positive(Vec x, Vec yes, Vec no) const {
        return b.select(x, Compare::greater, 0.0F, yes, no);
    }

    // Gives 0 where n is below `lowest`, without an underflow.
    Vec exp_of(Exponent x, float lowest) const {
        const Vec quotient = b.fma(polynomial(x.r, expm1_coefficients), x.r, 1.0F);
        const Vec mantissa = b.select(x.n, Compare::less, lowest, 0.0F, b.fma(quotient, x.r, 1.0F));
        return b.scale_by_pow2(mantissa, x.n);
    }

    // For |x| <= exponent_limit.
    Vec exp_bounded(Vec x, float lowest = lowest_for_activations) const {
        return exp_of(split_exponent(x), lowest);
    }

    // e^(-x y), for |x y| <= exponent_limit. A product near 100, once rounded, would cost 64 ulp.
    Vec exp_minus_product(Vec x, Vec y) const {
        const Vec rounded = 0.0F - x * y;
        const auto [n, r] = split_exponent(rounded);
        return exp_of({n, r - b.fma(x, y, rounded)}, lowest_for_activations);
    }

    // e^x - 1 = 2^n (e^r - 1) + (2^n - 1), for |x| <= saturated.
    Vec expm1_bounded(Vec x) const {
        const auto [n, r] = split_exponent(x);
        const Vec power = b.scale_by_pow2(1.0F, n);
        return b.fma(power, b.fma(r * r, polynomial(r, expm1_coefficients), r), power - 1.0F);
    }

    // The sigmoid, for x >= -exponent_limit.
    Vec logistic(Vec x) const {
        const Vec e = exp_bounded(b.at_most(x, saturated));
        return e / (e + 1.0F);
    }

    Vec elu(Vec x, float alpha) const {
        return if_positive(x, x, expm1_bounded(clamp(x, -saturated, 0)) * alpha);
    }

    // max(x, 0) + t P(t), where t = -|x| and P is the normal distribution function. Nothing
    // cancels, and t^2 is not rounded before its whole steps are gone: that would cost 64 ulp. The
    // sum's low bits are the exponent field of 2^n / 8, which is 0 at the lowest t.
    Vec gelu(Vec x) const {
        constexpr float no_fraction = 0x1.8p23F + 124;
        const Vec t = b.at_least(b.bit_or(x, Vec::from_bits(sign_bit)), -13.11F);
        const Vec numerator = t * polynomial(t, normal_numerator);
        const Vec ratio = numerator / polynomial(t, normal_denominator);
        const Vec sum = b.fma(t * t, -1 / bell_step, no_fraction);
        const Vec r = b.fma(t, t, (sum - no_fraction) * bell_step);
        const Vec product = polynomial(r, bell_coefficients) * ratio;
        return b.fma(b.shift_left(sum, 23), product, b.at_least(x, 0.0F));
    }

    // (1 + tanh u) / 2 is the sigmoid of 2 u.
    Vec gelu_tanh(Vec x) const {
        constexpr double slope = 2 * std::numbers::sqrt2 * std::numbers::inv_sqrtpi;
        x = b.at_least(x, -11.0F);
        const Vec factor =
            b.fma(x * x, static_cast<float>(0.044715 * slope), static_cast<float>(slope));
        return x * logistic(x * factor);
    }

    Vec silu(Vec x) const {
        x = b.at_least(x, -exponent_limit);
        return x * logistic(x);
    }

    Vec hard_swish(Vec x) const {
        x = b.at_least(x, -3.0F);
        return x * (b.at_most(x + 3.0F, 6.0F) * (1.0F / 6));
    }

    // tanh(ln(1 + e)) = w / (w + 2), where w = e (e + 2).
    Vec mish(Vec x) const {
        x = b.at_least(x, -exponent_limit);
        const Vec e = exp_bounded(b.at_most(x, saturated));
        const Vec w = b.fma(e, e, e + e);
        return x * (w / (w + 2.0F));
    }

    // ln(1 + e^z) = max(z, 0) + ln(1 + e^-|z|).
    Vec softplus(Vec x, float beta) const {
        const float steepness = std::abs(beta);
        const Vec distance = b.at_most(magnitude(x), exponent_limit / steepness);
        const Vec e = exp_minus_product(distance, steepness);
        const Vec bend = b.fma(e * polynomial(e, log1p_coefficients), e, e);
        return b.fma(bend, 1 / beta, beta > 0 ? b.at_least(x, 0.0F) : b.at_most(x, 0.0F));
    }

    Vec tanh(Vec x) const {
        const Vec t = expm1_bounded(b.at_most(magnitude(x + x), saturated));
        return with_sign_of(x, t / (t + 2.0F));
    }

    // For finite x > 0, subnormals included.
    Logarithm logarithm_of(Vec x) const {
        const auto if_subnormal = [&](Vec yes, Vec no) {
            return b.select(x, Compare::less, std::numeric_limits<float>::min(), yes, no);
        };
        return split_logarithm(if_subnormal(x * 0x1p23F, x), if_subnormal(-23.0F, 0.0F));
    }

    Vec log(Vec x) const {
        const Vec positive = b.select(x, Compare::less, infinity, logarithm_of(x).rounded, x);
        return if_positive(x, positive, b.select(x, Compare::equal, 0.0F, -infinity, not_a_number));
    }

    // e^(y ln x) for x >= 0. The rounding errors of ln x and of the product are carried along.
    // Where they pass their bound, the result is 0 or infinite anyway.
    Vec pow_nonnegative(Vec x, float y) const {
        const Logarithm ln = logarithm_of(x);
        const Vec ln_error = ((ln.powers - ln.rounded) + ln.linear) + ln.rest;
        const Vec product = clamp(ln.rounded * y, -exponent_limit, exponent_limit);
        const Vec error = b.fma(ln_error, y, b.fma(ln.rounded, y, 0.0F - product));
        const auto [n, r] = split_exponent(product);
        const Vec power = exp_of({n, r + clamp(error, -0x1p-10F, 0x1p-10F)}, lowest_power);
        const Vec limit = y > 0 ? x : 1.0F / x;
        return b.select(x, Compare::less, infinity, if_positive(x, power, limit), limit);
    }

    Vec pow(Vec x, float y) const {
        if (is_simple_exponent(y)) {
            if (y == 0) return b.fma(0.0F, 0.0F, 1.0F);  // In a register, as later steps need.
            if (y > 1) return y == 2 ? x * x : x * x * x;
            if (std::abs(y) < 1) x = b.sqrt(x);
            return y > 0 ? x : 1.0F / x;
        }
        const Vec power = pow_nonnegative(magnitude(x), y);
        if (y == std::trunc(y)) return std::fmod(y, 2.0F) == 0 ? power : with_sign_of(x, power);
        const Vec negative = b.select(x, Compare::equal, -infinity, power, not_a_number);
        return b.select(x, Compare::less, 0.0F, negative, power);
    }

    // `y` is the operand's value, if the step has one.
    Vec apply(const Step& step, Vec x, Vec y) const {
        const auto [first, second] = step.parameters;
        const auto truth = [&](Compare compare) { return b.select(x, compare, y, 1.0F, 0.0F); };
        switch (step.kind) {
            case Kind::relu: return b.at_least(x, 0.0F);
            case Kind::leaky_relu: return if_positive(x, x, x * first);
            case Kind::clip: return clamp(x, first, second);
            case Kind::linear: return b.fma(x, first, second);
            case Kind::elu: return elu(x, first);
            case Kind::gelu: return gelu(x);
            case Kind::gelu_tanh: return gelu_tanh(x);
            case Kind::silu: return silu(x);
            case Kind::sigmoid: return logistic(b.at_least(x, -exponent_limit));
            case Kind::hard_sigmoid: return clamp(b.fma(x, first, second), 0, 1);
            case Kind::hard_swish: return hard_swish(x);
            case Kind::mish: return mish(x);
            case Kind::softplus: return softplus(x, first);
            case Kind::tanh: return tanh(x);
            case Kind::exp:
                return exp_bounded(clamp(x, -exponent_limit, exponent_limit), lowest_power);
            case Kind::log: return log(x);
            case Kind::sqrt: return b.sqrt(x);
            case Kind::square: return x * x;
            case Kind::abs: return magnitude(x);
            case Kind::pow: return pow(x, first);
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
            case Kind::prelu: return if_positive(x, x, x * y);
            case Kind::add_dst:
                if (second != 0) y = y - second;
                return first == 1 ? x + y : b.fma(y, first, x);
        }
        internal_error("an epilogue's step was not checked");
    }
};

}  // namespace lanewise::ops
