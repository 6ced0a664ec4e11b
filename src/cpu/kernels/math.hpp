#pragma once

#include "cpu/jit/builder.hpp"

// Elementary functions of f32 vectors. Each gives the same bits on every target.
namespace lanewise::cpu {

// Below this e^x counts as 0, so that nothing underflows: on Intel's CPUs that would make the
// softmax of masked rows six times slower.
inline constexpr float exp_underflow = -87;

// e^x for x from exp_underflow to 0, within 3 ulp. Exactly 1 at 0. NaN gives NaN.
jit::Vec exp_nonpositive(jit::Builder& b, jit::Vec x);

// A cheaper e^x for x <= 0, for the weights of a mean, where the small ones count for little. It is
// within 3 + |x| / 20 ulp or, if `rough`, within 1.1e-4 of itself. Below exp_underflow it is at
// most 2e-38, and from -88 on it is 0. Exactly 1 at 0. NaN gives NaN.
jit::Vec exp_weight(jit::Builder& b, jit::Vec x, bool rough = false);

// ln x for finite x of at least 2^-126, within 2 ulp. Exactly 0 at 1. NaN and x <= 0 give NaN.
jit::Vec log_positive(jit::Builder& b, jit::Vec x);

}  // namespace lanewise::cpu
