#pragma once

#include "cpu/strategy.hpp"
#include "ops/pooling.hpp"
#include "ops/resampling.hpp"

namespace lanewise::cpu {

std::span<const Strategy<ops::PoolingProblem>> pooling_strategies();
std::span<const Strategy<ops::PoolingProblem>> pooling_gradient_strategies();

// For its gradient too.
std::span<const Strategy<ops::ResamplingProblem>> resampling_strategies();

}  // namespace lanewise::cpu
