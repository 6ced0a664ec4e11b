#pragma once

#include "cpu/strategy.hpp"
#include "ops/local_response_norm.hpp"
#include "ops/pooling.hpp"
#include "ops/resampling.hpp"

namespace lanewise::cpu {

std::span<const Strategy<ops::PoolingProblem>> pooling_strategies();
std::span<const Strategy<ops::PoolingProblem>> pooling_gradient_strategies();

// These serve the gradients too.
std::span<const Strategy<ops::ResamplingProblem>> resampling_strategies();
std::span<const Strategy<ops::ResponseProblem>> response_strategies();

}  // namespace lanewise::cpu
