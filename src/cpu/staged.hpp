#pragma once

#include "cpu/strategy.hpp"
#include "ops/problem.hpp"

namespace lanewise::cpu {

// Which of a problem's tensors pass through the workspace.
enum class Staging : std::uint8_t { src, src_and_dst };

double staging_cycles(const ops::Problem& given, const ops::Problem& plain, Staging staging,
                      const Planner& planner);

// `inner` solves `plain`, which it may refer to.
std::unique_ptr<Routine> stage(const ops::Problem& given, std::unique_ptr<ops::Problem> plain,
                               std::unique_ptr<Routine> inner, Staging staging, Planner& planner);

// The last strategy of an operator, which takes any layouts. It reorders whole tensors to and from
// the dense ones of `simplify(problem)`, a problem that `inner()` must take.
template <class Problem, Problem (*simplify)(Problem), Strategy<Problem> (*inner)(),
          Staging staging>
constexpr Strategy<Problem> staged() {
    const auto offer = [](const Problem& problem, const Planner& planner) {
        const Problem plain = simplify(problem);
        return Offer{.cycles = inner().offer(plain, planner).cycles +
                               staging_cycles(problem, plain, staging, planner)};
    };
    const auto build = [](const Problem& problem, Planner& planner) {
        auto plain = std::make_unique<Problem>(simplify(problem));
        auto routine = inner().build(*plain, planner);
        return stage(problem, std::move(plain), std::move(routine), staging, planner);
    };
    return {"staged", offer, build};
}

}  // namespace lanewise::cpu
