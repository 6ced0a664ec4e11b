#include "cpu/windows/strategies.hpp"

#include "cpu/pooling/strategies.hpp"
#include "cpu/windows/method.hpp"

namespace lanewise::cpu {

std::span<const Strategy<ops::PoolingProblem>> pooling_strategies() {
    static const auto strategies = [] {
        const auto [direct, separable, transposed, rows, staged] =
            windows::strategies<ops::PoolingProblem>();
        // Of equal offers, the first wins.
        return std::array{global_pooling(), direct_pooling(), width_pooling(), separable_pooling(), transposed_pooling(),
                          direct, separable, transposed, rows, staged};
    }();
    return strategies;
}

std::span<const Strategy<ops::PoolingProblem>> pooling_gradient_strategies() {
    static const auto strategies = windows::strategies<ops::PoolingProblem>();
    return strategies;
}

std::span<const Strategy<ops::ResamplingProblem>> resampling_strategies() {
    static const auto strategies = windows::strategies<ops::ResamplingProblem>();
    return strategies;
}

}  // namespace lanewise::cpu
