#pragma once

#include "gpu/ir/builder.hpp"
#include "ops/step_math.hpp"

namespace lanewise::gpu {

using Math = ops::StepMath<Builder, Value, Compare>;

// e^x for x up to 88, and 0 from -88 down. It builds the power of two from bits, which is several
// times cheaper than Op::scale.
inline Value exp_moderate(Builder& b, Value x) {
    constexpr float biased = 0x1.8p23F + 127;  // A sum with this has the exponent in its low bits.
    const Math math{b};
    const auto [n, r] = math.split_exponent(b.at_least(x, -88.0F));
    const Value quotient = b.fma(math.polynomial(r, Math::expm1_coefficients), r, 1.0F);
    return b.fma(quotient, r, 1.0F) * b.shift_left(n + biased, 23);
}

}  // namespace lanewise::gpu
