#pragma once

#include <chrono>
#include <functional>
#include <memory>

#include "api/plan_state.hpp"
#include "core/memory.hpp"
#include "cpu/jit/float_mode.hpp"
#include "cpu/strategy.hpp"
#include "ops/attention.hpp"
#include "ops/convolution.hpp"
#include "ops/elementwise.hpp"
#include "ops/local_response_norm.hpp"
#include "ops/matmul.hpp"
#include "ops/normalization.hpp"
#include "ops/pooling.hpp"
#include "ops/reduction.hpp"
#include "ops/reorder.hpp"
#include "ops/resampling.hpp"
#include "ops/softmax.hpp"

namespace lanewise {

using BuildRoutine = std::function<std::unique_ptr<cpu::Routine>(std::size_t strategy)>;

// Chooses among the answers in `state`, and builds the winner.
Plan finish_plan(std::shared_ptr<Plan::State> state, const PlanOptions& options,
                 cpu::Planner& planner, const BuildRoutine& build);

// Plans a checked problem with the best of its operator's strategies.
template <class Problem>
Plan plan_checked(Problem checked, std::span<const cpu::Strategy<Problem>> strategies,
                  const PlanOptions& options) {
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

// All of `plan` for one operator.
template <class Operator, class Problem>
Plan make_plan(const Operator& operation, std::span<const cpu::Strategy<Problem>> (*strategies)(),
               const PlanOptions& options) {
    const jit::StandardFloatMode mode;  // Checks, cost models and generators use floating point.
    return reporting_bad_alloc(
        [&] { return plan_checked(ops::check(operation), strategies(), options); });
}

}  // namespace lanewise
