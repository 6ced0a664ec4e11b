#pragma once

#include "cpu/strategy.hpp"
#include "ops/matmul.hpp"

namespace lanewise::cpu {

// They take a problem whose tensors are strided, and whose src has adjacent elements along K.
std::span<const Strategy<ops::MatmulProblem>> matmul_strategies();

}  // namespace lanewise::cpu
