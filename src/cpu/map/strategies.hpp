#pragma once

#include "cpu/strategy.hpp"
#include "ops/elementwise.hpp"
#include "ops/reorder.hpp"

// Each of these operators has one strategy, which takes every problem: it spells the problem out as
// maps and copies.
namespace lanewise::cpu {

std::span<const Strategy<ops::ElementwiseProblem>> elementwise_strategies();
std::span<const Strategy<ops::ReorderProblem>> reorder_strategies();
std::span<const Strategy<ops::ConcatProblem>> concat_strategies();
std::span<const Strategy<ops::ShuffleProblem>> shuffle_strategies();

}  // namespace lanewise::cpu
