#include "cpu/kernels/math.hpp"

#include <array>
#include <limits>
#include <numbers>

namespace lanewise::cpu {

using jit::Builder;
using jit::Vec;

namespace {

// ln 2 in two parts. The first has so few bits that its product with an exponent is exact.
constexpr float ln2_high = 0x1.62e4p-1F;
constexpr auto ln2_low = static_cast<float>(std::numbers::ln2 - ln2_high);

// Minimax fits for the relative error, the highest power first.
// e^r for |r| <= ln2 / 2, within 9.3e-8.
constexpr std::array exp_coefficients{0.00829022742F, 0.0418983911F, 0.166676401F,
                                      0.499991461F,   0.999999705F,  1.0F};
// The same within 1.02e-4.
constexpr std::array rough_exp_coefficients{0.165178754F, 0.504133485F, 1.00019613F, 1.0F};
// (ln(1 + f) - f) / f^2 for sqrt(1/2) <= 1 + f <= sqrt(2), which gives ln(1 + f) within 3e-8.
constexpr std::array log_coefficients{0.0873475035F, -0.143074829F, 0.149179888F, -0.165705141F,
                                      0.199620713F,  -0.25001755F,  0.333339502F, -0.499999916F};

}  // namespace

Vec polynomial(Builder& b, Vec x, std::span<const float> coefficients) {
    Vec sum = coefficients.front();
    for (const float coefficient : coefficients.subspan(1)) sum = b.fma(sum, x, coefficient);
    return sum;
}

Exponent split_exponent(Builder& b, Vec x) {
    constexpr float no_fraction = 0x1.8p23F;  // A sum with this is rounded to a whole number.
    const Vec n = b.fma(x, std::numbers::log2e_v<float>, no_fraction) - no_fraction;
    return {n, b.fma(n, -ln2_low, b.fma(n, -ln2_high, x))};
}

// Splits x = 2^n (1 + f), with 1 + f from sqrt(1/2) to sqrt(2).
Logarithm split_logarithm(Builder& b, Vec x, std::optional<Vec> more_powers) {
    constexpr int fraction_bits = 23;
    constexpr auto root_half = std::bit_cast<std::uint32_t>(std::numbers::sqrt2_v<float> / 2);
    const Vec shifted = b.integer_add(x, Vec::from_bits(0 - root_half));
    Vec n = b.to_f32(b.shift_right(shifted, fraction_bits));
    if (more_powers) n = n + *more_powers;
    const Vec fraction = b.bit_and(shifted, Vec::from_bits((1U << fraction_bits) - 1));
    const Vec f = b.integer_add(fraction, Vec::from_bits(root_half)) - 1.0F;
    const Vec rest = b.fma(f * f, polynomial(b, f, log_coefficients), n * ln2_low);
    return {b.fma(n, ln2_high, f + rest), n * ln2_high, f, rest};
}

Vec exp_nonpositive(Builder& b, Vec x) {
    const auto [n, r] = split_exponent(b, b.at_least(x, exp_underflow));
    return b.select(x, jit::Compare::less, exp_underflow, 0.0F,
                    b.scale_by_pow2(polynomial(b, r, exp_coefficients), n));
}

// The sum's low bits are the exponent field of 2^n, and at n = -127 that is the number 0.
Vec exp_weight(Builder& b, Vec x, bool rough) {
    constexpr float no_fraction = 0x1.8p23F + 127;
    x = b.at_least(x, -88.0F);
    const Vec sum = b.fma(x, std::numbers::log2e_v<float>, no_fraction);
    const Vec r = b.fma(sum - no_fraction, -std::numbers::ln2_v<float>, x);
    const Vec fraction =
        rough ? polynomial(b, r, rough_exp_coefficients) : polynomial(b, r, exp_coefficients);
    return fraction * b.shift_left(sum, 23);
}

Vec log_positive(Builder& b, Vec x) {
    return b.select(x, jit::Compare::greater, 0.0F, split_logarithm(b, x).rounded,
                    std::numeric_limits<float>::quiet_NaN());
}

}  // namespace lanewise::cpu
