#pragma once

#include "cpu/jit/builder.hpp"
#include "lanewise/epilogue.hpp"

// `gradient` times the derivative of a step. docs/numerics.md states the errors.
namespace lanewise::cpu {

// For any step without an operand, and for prelu, which alone reads `slopes`.
jit::Vec gradient_at_src(jit::Builder& b, const Step& step, jit::Vec gradient, jit::Vec x,
                         jit::Vec slopes);

// Where the step gave y. For the steps that Elementwise::gradient_from_dst names.
jit::Vec gradient_at_dst(jit::Builder& b, const Step& step, jit::Vec gradient, jit::Vec y);

}  // namespace lanewise::cpu
