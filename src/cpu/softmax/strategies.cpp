#include "cpu/softmax/strategies.hpp"

#include <array>

#include "cpu/staged.hpp"
#include "ops/reorder.hpp"

namespace lanewise::cpu {
namespace {

// In one dense layout, either the elements of a row are adjacent or the rows are.
ops::SoftmaxProblem without_blocks(ops::SoftmaxProblem problem) {
    problem.src.layout = problem.dst.layout = ops::nested_like(problem.dst.layout);
    return problem;
}

}  // namespace

std::span<const Strategy<ops::SoftmaxProblem>> softmax_strategies() {
    static const std::array strategies{
        split_softmax(),
        direct_softmax(),
        tiled_softmax(),
        staged<ops::SoftmaxProblem, without_blocks, direct_softmax>(),
    };
    return strategies;
}

}  // namespace lanewise::cpu
