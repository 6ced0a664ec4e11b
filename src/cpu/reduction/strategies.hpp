#pragma once

#include "cpu/strategy.hpp"
#include "ops/normalization.hpp"

namespace lanewise::cpu {

std::span<const Strategy<ops::ReductionProblem>> reduction_strategies();
std::span<const Strategy<ops::NormalizationProblem>> normalization_strategies();

}  // namespace lanewise::cpu
