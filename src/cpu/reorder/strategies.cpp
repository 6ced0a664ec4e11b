#include "cpu/reorder/strategies.hpp"

#include <array>

#include "cpu/staged.hpp"

namespace lanewise::cpu {
namespace {

// Blocks that do not divide each other, such as 3 and 8, meet in a tensor that has none.
ops::ReorderProblem without_src_blocks(ops::ReorderProblem problem) {
    problem.src = {problem.dst.type, ops::nested_like(problem.dst.layout)};
    return problem;
}

}  // namespace

std::span<const Strategy<ops::ReorderProblem>> reorder_strategies() {
    static const std::array strategies{
        direct_reorder(),
        staged<ops::ReorderProblem, without_src_blocks, direct_reorder>(),
    };
    return strategies;
}

}  // namespace lanewise::cpu
