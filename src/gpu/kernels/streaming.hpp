#pragma once

#include "gpu/ir/ir.hpp"
#include "ops/pooling.hpp"
#include "ops/softmax.hpp"

// The operators whose speed is that of memory. They take any layouts, and the problem must not be
// empty.
namespace lanewise::gpu {

Program compile(const ops::SoftmaxProblem& problem, const Target& target);
Program compile(const ops::PoolingProblem& problem, const Target& target);

// For any problem whose dst is its src, broadcast and passed through the epilogue: a reorder too.
Program compile_elementwise(const ops::Problem& problem, const Target& target);

}  // namespace lanewise::gpu
