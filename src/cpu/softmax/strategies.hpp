#pragma once

#include "cpu/strategy.hpp"
#include "ops/softmax.hpp"

namespace lanewise::cpu {

// They serve the gradient too.
std::span<const Strategy<ops::SoftmaxProblem>> softmax_strategies();

}  // namespace lanewise::cpu
