#pragma once

#include "cpu/boxes.hpp"
#include "cpu/strategy.hpp"

namespace lanewise::cpu {

// Runs routines one after another, and then zeroes dst's padding.
std::unique_ptr<Routine> in_sequence(std::vector<std::unique_ptr<Routine>> routines,
                                     const Tensor& dst, Planner& planner);

// Makes a strategy for blocked and padded layouts out of one for plain loops. It is given
//   Method(const Problem&, Box, const Planner&);   which works out its tiles, and has
//   Offer offer() const;
//   void fetch_kernels(Planner&);                  after which it is a Routine.
// `boxes_of` says how the operator cuts a problem up, or gives nothing if its layouts forbid that.
template <class Method, auto boxes_of, class Problem = typename Method::Problem>
constexpr Strategy<Problem> boxwise(const char* name) {
    const auto offer = [](const Problem& problem, const Planner& planner) {
        const std::optional<std::vector<Box>> boxes = boxes_of(problem);
        if (!boxes) return decline("its loops cannot follow the blocks of src and dst");
        Offer total;
        for (const Box& box : *boxes) {
            Offer part = Method(problem, box, planner).offer();
            if (part.refusal != nullptr) return part;
            total.cycles += part.cycles;
        }
        return total;
    };
    const auto build = [](const Problem& problem, Planner& planner) {
        const std::optional<std::vector<Box>> boxes = boxes_of(problem);
        std::vector<std::unique_ptr<Routine>> routines;
        for (const Box& box : *boxes) {
            auto method = std::make_unique<Method>(problem, box, planner);
            method->fetch_kernels(planner);
            routines.push_back(std::move(method));
        }
        return in_sequence(std::move(routines), problem.dst, planner);
    };
    return {name, offer, build};
}

}  // namespace lanewise::cpu
