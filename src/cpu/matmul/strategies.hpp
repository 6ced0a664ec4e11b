#pragma once

#include "cpu/strategy.hpp"
#include "ops/matmul.hpp"

namespace lanewise::cpu {

using MatmulStrategy = Strategy<ops::MatmulProblem>;

// It takes row-major src and dst, with any strides otherwise: see ProductLayouts.
MatmulStrategy brgemm_matmul();

// Whether it multiplies in bf16 because the math mode allows that, and the type that it wants src
// in.
bool rounds_to_bf16(const ops::MatmulProblem& problem, const jit::Target& target);
DataType brgemm_src_type(const ops::MatmulProblem& problem, const jit::Target& target);

// Whether src's rows are adjacent. It also takes such a src, and in any floating-point type.
bool has_transposed_src(const ops::MatmulProblem& problem);

// It takes row-major dst, and src with any strides. Elements of 4 bits must pair up along K or N,
// and the scales and zero points that it applies itself must be adjacent along N, or repeat.
MatmulStrategy gemv_matmul();

// Whether no other strategy may take the problem. The answer does not depend on the rows.
bool needs_gemv(const ops::MatmulProblem& problem, const Planner& planner);

// It takes tensors with any strides, but without blocks.
MatmulStrategy few_columns_matmul();

std::span<const MatmulStrategy> matmul_strategies();

}  // namespace lanewise::cpu
