#pragma once

#include "lanewise/plan.hpp"

namespace lanewise {

/// exp(x) over the sum of exp(x) along one axis, or the logarithm of that. A row that holds NaN or
/// +inf, or only -inf, gives NaN. src may be exactly dst.
struct Softmax {
    Tensor src{};
    Output dst{};   ///< By default without gaps, its dimensions nested like those of src.
    int axis = -1;  ///< Below zero it counts from the last dimension.
    bool log = false;
};

/// Checks the operator, chooses a strategy and fetches or generates its kernels.
LANEWISE_API Plan plan(const Softmax& softmax, const PlanOptions& options = {});

}  // namespace lanewise
