#pragma once

#include <array>

#include "cpu/strategy.hpp"
#include "ops/problem.hpp"

// Serves layouts that a strategy cannot read. `plain` is the given problem with other, dense
// layouts for some of its tensors; those are reordered, whole, to and from the workspace.
namespace lanewise::cpu {

// Weights are not counted: their reorder is part of packing.
double staging_cycles(const ops::Problem& given, const ops::Problem& plain, const Planner& planner);

// `inner` solves `plain`, which it may refer to.
std::unique_ptr<Routine> stage(const ops::Problem& given, std::unique_ptr<ops::Problem> plain,
                               std::unique_ptr<Routine> inner, Planner& planner);

// The strategy `inner()`, run on `simplify(problem)`.
template <class Problem, Problem (*simplify)(Problem), Strategy<Problem> (*inner)()>
constexpr Strategy<Problem> staged(const char* name = "staged") {
    const auto offer = [](const Problem& problem, const Planner& planner) {
        const Problem plain = simplify(problem);
        Offer answer = inner().offer(plain, planner);
        if (answer.refusal == nullptr) answer.cycles += staging_cycles(problem, plain, planner);
        return answer;
    };
    const auto build = [](const Problem& problem, Planner& planner) {
        auto plain = std::make_unique<Problem>(simplify(problem));
        auto routine = inner().build(*plain, planner);
        return stage(problem, std::move(plain), std::move(routine), planner);
    };
    return {name, offer, build};
}

// A list of strategies: as they are if the problem's layouts fit them, and otherwise each staged,
// under its own name.
template <class Problem, Problem (*simplify)(Problem), Strategy<Problem> (*... inner)()>
std::span<const Strategy<Problem>> staged_unless(bool layouts_fit) {
    static const std::array in_place{inner()...};
    static const std::array with_copies{staged<Problem, simplify, inner>(inner().name)...};
    return layouts_fit ? in_place : with_copies;
}

}  // namespace lanewise::cpu
