#pragma once

#include <memory>
#include <span>
#include <string>

#include "cpu/planner.hpp"
#include "cpu/routine.hpp"

namespace lanewise::cpu {

// A strategy's answer to a problem. It is cheap to give: no kernel is fetched for it.
struct Offer {
    double cycles = 0;              // The estimate for one thread.
    const char* refusal = nullptr;  // Why it declines, if it does.

    // Names the arrangement of packed weights, their shape and type included. It must not depend
    // on the batch or the image size.
    std::string weights_format{};
};

inline Offer decline(const char* reason) { return {.refusal = reason}; }

// One way to compute an operator. Each operator lists its strategies; the cheapest offer wins, and
// of equal ones the first. The problem outlives the routine, which may refer to it.
template <class Problem>
struct Strategy {
    const char* name;
    Offer (*offer)(const Problem&, const Planner&);
    std::unique_ptr<Routine> (*build)(const Problem&, Planner&);
};

}  // namespace lanewise::cpu
