#pragma once

#include "cpu/strategy.hpp"
#include "ops/pooling.hpp"

// Strategies for sliding windows without indices or an epilogue. They need no tables, so
// neighbouring outputs can share a tile or a vector. cpu/windows has those that take everything.
namespace lanewise::cpu {

Strategy<ops::PoolingProblem> global_pooling();
Strategy<ops::PoolingProblem> mean_pooling();
Strategy<ops::PoolingProblem> sliding_pooling();
Strategy<ops::PoolingProblem> width_pooling();

}  // namespace lanewise::cpu
