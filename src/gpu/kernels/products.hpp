#pragma once

#include "gpu/ir/ir.hpp"
#include "ops/convolution.hpp"
#include "ops/matmul.hpp"

// The operators that sum products. They take floating-point tensors in any layout, and refuse
// integers as unsupported. The problem must not be empty, and must have no scales or zero points.
namespace lanewise::gpu {

Program compile(const ops::MatmulProblem& problem, const Target& target);
Program compile(const ops::ConvolutionProblem& problem, const Target& target);
Program compile(const ops::TransposedProblem& problem, const Target& target);
Program compile(const ops::FilterGradientProblem& problem, const Target& target);

}  // namespace lanewise::gpu
