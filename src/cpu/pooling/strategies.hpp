#pragma once

#include "cpu/strategy.hpp"
#include "ops/pooling.hpp"

namespace lanewise::cpu {

Strategy<ops::PoolingProblem> global_pooling();
Strategy<ops::PoolingProblem> direct_pooling();
Strategy<ops::PoolingProblem> separable_pooling();
Strategy<ops::PoolingProblem> width_pooling();
Strategy<ops::PoolingProblem> transposed_pooling();

}  // namespace lanewise::cpu
