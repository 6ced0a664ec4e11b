#pragma once

#include "cpu/strategy.hpp"
#include "ops/problem.hpp"

// Serves layouts that a strategy cannot read. `plain` is the given problem with other, dense
// layouts, or other types, for some of its tensors; those are reordered, whole, to and from the
// workspace.
namespace lanewise::cpu {

// Calls a function of a problem, which may take the target too.
template <auto function, class Problem>
auto ask(const Problem& problem, const Planner& planner) {
    if constexpr (requires { function(problem); }) {
        return function(problem);
    } else {
        return function(problem, planner.target());
    }
}

// Weights are not counted: their reorder is part of packing.
double staging_cycles(const ops::Problem& given, const ops::Problem& plain, const Planner& planner);

// `inner` solves `plain`, which it may refer to.
std::unique_ptr<Routine> stage(const ops::Problem& given, std::unique_ptr<ops::Problem> plain,
                               std::unique_ptr<Routine> inner, Planner& planner);

// The strategy `inner()`, run on `simplify(problem)`.
template <class Problem, auto simplify, Strategy<Problem> (*inner)()>
constexpr Strategy<Problem> staged() {
    const auto offer = [](const Problem& problem, const Planner& planner) {
        const Problem plain = ask<simplify>(problem, planner);
        Offer answer = inner().offer(plain, planner);
        if (answer.refusal == nullptr) answer.cycles += staging_cycles(problem, plain, planner);
        return answer;
    };
    const auto build = [](const Problem& problem, Planner& planner) {
        auto plain = std::make_unique<Problem>(ask<simplify>(problem, planner));
        auto routine = inner().build(*plain, planner);
        return stage(problem, std::move(plain), std::move(routine), planner);
    };
    return {"staged", offer, build};
}

// One strategy under the name of `first()`: that one where `fits`, and `otherwise()` elsewhere.
template <class Problem, auto fits, Strategy<Problem> (*first)(), Strategy<Problem> (*otherwise)()>
Strategy<Problem> either() {
    const auto offer = [](const Problem& problem, const Planner& planner) {
        return (ask<fits>(problem, planner) ? first() : otherwise()).offer(problem, planner);
    };
    const auto build = [](const Problem& problem, Planner& planner) {
        return (ask<fits>(problem, planner) ? first() : otherwise()).build(problem, planner);
    };
    return {first().name, offer, build};
}

}  // namespace lanewise::cpu
