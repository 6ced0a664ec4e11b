#include "cpu/kernels/derivatives.hpp"

#include <numbers>

#include "core/fail.hpp"
#include "cpu/kernels/math.hpp"
#include "cpu/kernels/steps.hpp"

namespace lanewise::cpu {
namespace {

using jit::Builder;
using jit::Compare;
using jit::Vec;
using Kind = Step::Kind;

// Past this the derivatives of the smooth activations have reached their limits.
constexpr float far = 100;

Vec clamp(Builder& b, Vec x, float low, float high) { return apply_step(b, clip(low, high), x); }

Vec minus_magnitude(Builder& b, Vec x) { return b.bit_or(x, -0.0F); }

Vec if_positive(Builder& b, Vec x, Vec yes, Vec no) {
    return b.select(x, Compare::greater, 0.0F, yes, no);
}

Vec if_between(Builder& b, Vec x, float low, float high, Vec inside) {
    return b.select(x, Compare::less_equal, low, 0.0F,
                    b.select(x, Compare::greater_equal, high, 0.0F, inside));
}

// The sigmoid and its derivative. Neither cancels.
struct Logistic {
    Logistic(Builder& b, Vec x) {
        const Vec e = exp_nonpositive(b, minus_magnitude(b, x));
        const Vec larger = 1.0F / (e + 1.0F);
        const Vec smaller = e * larger;
        value = if_positive(b, x, larger, smaller);
        slope = smaller * larger;
    }

    Vec value;
    Vec slope;
};

// P(x) + x p(x), of the normal distribution function and its density. P(-|x|) / p(x) is formula
// 26.2.17 of Abramowitz and Stegun, which gives P within 7.5e-8.
Vec gelu_slope(Builder& b, Vec x) {
    constexpr auto peak = static_cast<float>(std::numbers::inv_sqrtpi / std::numbers::sqrt2);
    const Vec t = b.at_least(minus_magnitude(b, x), -far);
    const Vec k = 1.0F / b.fma(t, -0.2316419F, 1.0F);
    Vec sum = 1.330274429F;
    for (const float coefficient : {-1.821255978F, 1.781477937F, -0.356563782F, 0.31938153F}) {
        sum = b.fma(sum, k, coefficient);
    }
    const Vec below = exp_nonpositive(b, t * t * -0.5F) * (b.fma(sum, k, t) * peak);
    return if_positive(b, x, 1.0F - below, below);
}

// The step is x sigmoid(u), where u = c x + d x^3.
Vec gelu_tanh_slope(Builder& b, Vec x) {
    constexpr auto c = static_cast<float>(2 * std::numbers::sqrt2 * std::numbers::inv_sqrtpi);
    constexpr float d = 0.044715F * c;
    x = clamp(b, x, -far, far);
    const Vec square = x * x;
    const Logistic sigmoid(b, x * b.fma(square, d, c));
    return b.fma(x * b.fma(square, 3 * d, c), sigmoid.slope, sigmoid.value);
}

Vec silu_slope(Builder& b, Vec x) {
    x = clamp(b, x, -far, far);
    const Logistic sigmoid(b, x);
    return b.fma(x, sigmoid.slope, sigmoid.value);
}

// The step is x w / (w + 2), where w = e (e + 2). From 20 on, its derivative rounds to 1.
Vec mish_slope(Builder& b, Vec x) {
    x = clamp(b, x, -60, 20);
    const Vec e = apply_step(b, exp(), x);
    const Vec w = b.fma(e, e, e + e);
    const Vec reciprocal = 1.0F / (w + 2.0F);
    return b.fma(x * 4.0F, (w - e) * reciprocal, w) * reciprocal;
}

}  // namespace

// Where a step is flat the gradient is 0, even if the incoming one is not finite.
Vec gradient_at_src(Builder& b, const Step& step, Vec gradient, Vec x, Vec slopes) {
    const auto [first, second] = step.parameters;
    switch (step.kind) {
        case Kind::relu: return b.select(x, Compare::less_equal, 0.0F, 0.0F, gradient);
        case Kind::leaky_relu: return if_positive(b, x, gradient, gradient * first);
        case Kind::prelu: return if_positive(b, x, gradient, gradient * slopes);
        case Kind::clip: return if_between(b, x, first, second, gradient);
        case Kind::linear: return gradient * first;
        case Kind::elu:
            return if_positive(b, x, gradient,
                               gradient * first * exp_nonpositive(b, b.at_most(x, 0.0F)));
        case Kind::gelu: return gradient * gelu_slope(b, x);
        case Kind::gelu_tanh: return gradient * gelu_tanh_slope(b, x);
        case Kind::silu: return gradient * silu_slope(b, x);
        case Kind::sigmoid: return gradient * Logistic(b, x).slope;
        case Kind::hard_sigmoid:
            return if_between(b, b.fma(x, first, second), 0, 1, gradient * first);
        case Kind::hard_swish: {
            const Vec rising =
                b.select(x, Compare::greater_equal, 3.0F, 1.0F, b.fma(x, 1.0F / 3, 0.5F));
            return b.select(x, Compare::less_equal, -3.0F, 0.0F, gradient * rising);
        }
        case Kind::mish: return gradient * mish_slope(b, x);
        case Kind::softplus: return gradient * Logistic(b, x * first).value;
        case Kind::tanh: return gradient * (Logistic(b, x + x).slope * 4.0F);
        case Kind::exp:
        case Kind::sqrt: return gradient_at_dst(b, step, gradient, apply_step(b, step, x));
        case Kind::log: return gradient / x;
        case Kind::square: return gradient * (x + x);
        case Kind::abs:
            return b.select(x, Compare::equal, 0.0F, 0.0F,
                            b.bit_xor(gradient, b.bit_and(x, -0.0F)));
        case Kind::pow:
            if (first != 0) return gradient * (apply_step(b, pow(first - 1), x) * first);
            [[fallthrough]];
        case Kind::round: return b.vector_variable(0.0F);
        default: internal_error("a step has no derivative");
    }
}

Vec gradient_at_dst(Builder& b, const Step& step, Vec gradient, Vec y) {
    switch (step.kind) {
        case Kind::elu: return if_positive(b, y, gradient, gradient * (y + step.parameters[0]));
        case Kind::sigmoid: return gradient * (y * (1.0F - y));
        case Kind::tanh: return gradient * b.fma(0.0F - y, y, 1.0F);
        case Kind::exp: return gradient * y;
        case Kind::sqrt: return gradient / (y + y);
        default:
            return gradient_at_src(b, step, gradient, y, y);  // y lies on x's side of each bend.
    }
}

}  // namespace lanewise::cpu
