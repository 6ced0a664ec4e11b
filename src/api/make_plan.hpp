#pragma once

#include <chrono>
#include <functional>
#include <memory>

#include "api/plan_state.hpp"
#include "cpu/jit/float_mode.hpp"
#include "cpu/strategy.hpp"

namespace lanewise {

using BuildRoutine = std::function<std::unique_ptr<cpu::Routine>(std::size_t strategy)>;

// Chooses among the answers in `state`, and builds the winner.
Plan finish_plan(std::shared_ptr<Plan::State> state, const PlanOptions& options,
                 cpu::Planner& planner, const BuildRoutine& build);

// Plans a checked problem with the best of its operator's strategies.
template <class Problem>
Plan make_plan(Problem checked, std::span<const cpu::Strategy<Problem>> strategies,
               const PlanOptions& options) {
    const jit::StandardFloatMode mode;  // Cost models and generators compute in floating point.
    auto owned = std::make_unique<const Problem>(std::move(checked));
    const Problem& problem = *owned;
    auto state = std::make_shared<Plan::State>(std::move(owned), jit::find_target(options.target));
    cpu::Planner planner(state->target);
    for (const auto& strategy : strategies) {
        state->answers.push_back({strategy.name, problem.is_empty()
                                                     ? cpu::decline("dst is empty")
                                                     : strategy.offer(problem, planner)});
    }
    return finish_plan(std::move(state), options, planner, [&](std::size_t strategy) {
        return strategies[strategy].build(problem, planner);
    });
}

}  // namespace lanewise
