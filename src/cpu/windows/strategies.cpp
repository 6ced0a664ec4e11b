#include "cpu/windows/strategies.hpp"

#include "cpu/pooling/strategies.hpp"
#include "cpu/windows/method.hpp"

namespace lanewise::cpu {
namespace {

using namespace windows;

template <class Problem, auto method>
std::unique_ptr<Method> with_filter(const Problem& problem, const Planner& planner) {
    return method(problem, Filter(problem), planner);
}

template <class Problem>
Strategy<Problem> direct() {
    return strategy<Problem, with_filter<Problem, whole_windows>>("direct");
}

// Between them they take every problem.
template <class Problem>
std::array<Strategy<Problem>, 5> table_strategies() {
    return {direct<Problem>(),
            strategy<Problem, with_filter<Problem, separated_windows>>("separable"),
            strategy<Problem, with_filter<Problem, turned_windows>>("transposed"),
            strategy<Problem, with_filter<Problem, windows_by_rows>>("rows"),
            staged<Problem, unblocked<Problem>, direct<Problem>>()};
}

}  // namespace

std::span<const Strategy<ops::PoolingProblem>> pooling_strategies() {
    static const auto strategies = [] {
        const auto [direct, separable, transposed, rows, staged] =
            table_strategies<ops::PoolingProblem>();
        // Of equal offers, the first wins.
        return std::array{global_pooling(), mean_pooling(), sliding_pooling(),
                          width_pooling(),  direct,         separable,
                          transposed,       rows,           staged};
    }();
    return strategies;
}

std::span<const Strategy<ops::PoolingProblem>> pooling_gradient_strategies() {
    static const auto strategies = table_strategies<ops::PoolingProblem>();
    return strategies;
}

std::span<const Strategy<ops::ResamplingProblem>> resampling_strategies() {
    static const auto strategies = table_strategies<ops::ResamplingProblem>();
    return strategies;
}

}  // namespace lanewise::cpu
