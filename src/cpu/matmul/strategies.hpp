#pragma once

#include "cpu/strategy.hpp"
#include "ops/matmul.hpp"

namespace lanewise::cpu {

using MatmulStrategy = Strategy<ops::MatmulProblem>;

// It takes row-major src and dst, with any strides otherwise: see ProductLayouts.
MatmulStrategy brgemm_matmul();

std::span<const MatmulStrategy> matmul_strategies();

}  // namespace lanewise::cpu
