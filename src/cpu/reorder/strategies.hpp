#pragma once

#include "cpu/strategy.hpp"
#include "ops/reorder.hpp"

namespace lanewise::cpu {

// One pass. It takes any two layouts of which one has no blocks, and most others. Its routine does
// not refer to the problem.
Strategy<ops::ReorderProblem> direct_reorder();

std::span<const Strategy<ops::ReorderProblem>> reorder_strategies();

}  // namespace lanewise::cpu
