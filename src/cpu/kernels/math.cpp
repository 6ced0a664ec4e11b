#include "cpu/kernels/math.hpp"

#include <array>
#include <limits>
#include <numbers>

#include "ops/step_math.hpp"

namespace lanewise::cpu {

using jit::Builder;
using jit::Vec;

namespace {

using Math = ops::StepMath<Builder, Vec, jit::Compare>;

// Minimax fits for the relative error, the highest power first.
// e^r for |r| <= ln2 / 2, within 9.3e-8.
constexpr std::array exp_coefficients{0.00829022742F, 0.0418983911F, 0.166676401F,
                                      0.499991461F,   0.999999705F,  1.0F};
// The same within 1.02e-4.
constexpr std::array rough_exp_coefficients{0.165178754F, 0.504133485F, 1.00019613F, 1.0F};

}  // namespace

Vec exp_nonpositive(Builder& b, Vec x) {
    const auto [n, r] = Math{b}.split_exponent(b.at_least(x, exp_underflow));
    return b.select(x, jit::Compare::less, exp_underflow, 0.0F,
                    b.scale_by_pow2(Math{b}.polynomial(r, exp_coefficients), n));
}

// The sum's low bits are the exponent field of 2^n, and at n = -127 that is the number 0.
Vec exp_weight(Builder& b, Vec x, bool rough) {
    constexpr float no_fraction = 0x1.8p23F + 127;
    x = b.at_least(x, -88.0F);
    const Vec sum = b.fma(x, std::numbers::log2e_v<float>, no_fraction);
    const Vec r = b.fma(sum - no_fraction, -std::numbers::ln2_v<float>, x);
    const Vec fraction = rough ? Math{b}.polynomial(r, rough_exp_coefficients)
                               : Math{b}.polynomial(r, exp_coefficients);
    return fraction * b.shift_left(sum, 23);
}

Vec log_positive(Builder& b, Vec x) {
    return b.select(x, jit::Compare::greater, 0.0F, Math{b}.split_logarithm(x).rounded,
                    std::numeric_limits<float>::quiet_NaN());
}

}  // namespace lanewise::cpu
