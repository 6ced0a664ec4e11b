#include "api/make_plan.hpp"

#include "core/fail.hpp"
#include "core/settings.hpp"

namespace lanewise {
namespace {

using Answer = Plan::State::Answer;

// Turns the offers that the options rule out into refusals.
void apply_options(Plan::State& state, const PlanOptions& options) {
    const bool empty = state.problem->is_empty();
    for (Answer& answer : state.answers) {
        if (!empty && answer.offer.refusal == nullptr && options.weights_format &&
            answer.offer.weights_format != options.weights_format.to_string()) {
            answer.offer.refusal = "it cannot read the given weights_format";
        }
    }
    const auto named = [&](const Answer& answer) { return answer.strategy == options.strategy; };
    if (!options.strategy.empty() && std::ranges::none_of(state.answers, named)) {
        std::string names;
        for (const Answer& answer : state.answers) {
            names += text("{}{}", names.empty() ? "" : ", ", answer.strategy);
        }
        reject(state.problem->name, "strategy '{}' is none of {}", options.strategy, names);
    }
}

std::size_t choose(const Plan::State& state, const PlanOptions& options) {
    const auto allowed = [&](const Answer& answer) {
        return options.strategy.empty() || answer.strategy == options.strategy;
    };
    const Answer* best = nullptr;
    for (const Answer& answer : state.answers) {
        if (!allowed(answer) || answer.offer.refusal != nullptr) continue;
        if (best == nullptr || answer.offer.cycles < best->offer.cycles) best = &answer;
    }
    if (best != nullptr) return best - state.answers.data();

    std::string reasons;
    for (const Answer& answer : state.answers) {
        if (allowed(answer)) reasons += text("; {}: {}", answer.strategy, answer.offer.refusal);
    }
    unsupported(state.problem->name, "no strategy takes this problem{}", reasons);
}

}  // namespace

Plan::State::State(std::unique_ptr<const ops::Problem> checked, const jit::Target& chosen_target)
    : problem(std::move(checked)), signature(*problem), target(chosen_target) {
    // Padding and transforms make packed weights up to a few hundred times as large.
    if (problem->weights && problem->weights->elements() >= index_limit / 1024) {
        reject(problem->name, "weights {} overflow: they must have fewer than 2^48 elements",
               tuple_text(problem->weights->shape()));
    }
}

Plan finish_plan(std::shared_ptr<Plan::State> state, const PlanOptions& options,
                 cpu::Planner& planner, const BuildRoutine& build) {
    apply_options(*state, options);
    if (!state->problem->is_empty()) {
        const std::size_t chosen = choose(*state, options);
        state->strategy = state->answers[chosen].strategy;
        state->weights_format = std::move(state->answers[chosen].offer.weights_format);
        state->routine = build(chosen);
        state->kernels = planner.take_kernels();
        cpu::Team::bytes_needed(state->routine->workspace(), 1);  // It refuses an overflow.
    }
    if (settings().verbose) state->trace("plan", state->started);
    return Plan(std::move(state));
}

}  // namespace lanewise
