#pragma once

#include <vector>

#include "lanewise/plan.hpp"

namespace lanewise {

/// Joins Arguments::sources along an axis. Each has its own layout and a type of 8 bits or more,
/// and is converted as by Reorder.
struct Concat {
    std::vector<Tensor> sources{};  ///< One or more, of one shape but for the axis.
    int axis = 0;                   ///< Below zero it counts from the last dimension.

    /// By default of the first source's type and without gaps, its dimensions nested like those of
    /// the largest.
    Output dst{};
};

/// Checks the operator, chooses a strategy and fetches or generates its kernels.
LANEWISE_API Plan plan(const Concat& concat, const PlanOptions& options = {});

}  // namespace lanewise
