#pragma once

#include "cpu/strategy.hpp"
#include "ops/convolution.hpp"

namespace lanewise::cpu {

using FilterGradientStrategy = Strategy<ops::FilterGradientProblem>;

inline std::span<const FilterGradientStrategy> filter_gradient_strategies() { return {}; }

}  // namespace lanewise::cpu
