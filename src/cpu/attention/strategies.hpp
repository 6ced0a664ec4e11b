#pragma once

#include "cpu/strategy.hpp"
#include "ops/attention.hpp"

namespace lanewise::cpu {

std::span<const Strategy<ops::AttentionProblem>> attention_strategies();

}  // namespace lanewise::cpu
