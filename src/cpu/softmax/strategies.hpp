#pragma once

#include "cpu/strategy.hpp"
#include "ops/softmax.hpp"

namespace lanewise::cpu {

Strategy<ops::SoftmaxProblem> split_softmax();
Strategy<ops::SoftmaxProblem> direct_softmax();
Strategy<ops::SoftmaxProblem> tiled_softmax();

std::span<const Strategy<ops::SoftmaxProblem>> softmax_strategies();

}  // namespace lanewise::cpu
