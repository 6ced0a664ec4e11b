#include "cpu/pooling/strategies.hpp"

#include <array>

#include "cpu/staged.hpp"

namespace lanewise::cpu {
namespace {

ops::PoolingProblem channels_last(ops::PoolingProblem problem) {
    problem.src.layout = Layout::channels_last(problem.src.shape());
    problem.dst.layout = Layout::channels_last(problem.dst.shape());
    return problem;
}

}  // namespace

std::span<const Strategy<ops::PoolingProblem>> pooling_strategies() {
    static const std::array strategies{
        global_pooling(),  // Of equal offers, the first wins.
        direct_pooling(),
        separable_pooling(),
        width_pooling(),
        transposed_pooling(),
        staged<ops::PoolingProblem, channels_last, direct_pooling>(),
    };
    return strategies;
}

}  // namespace lanewise::cpu
