#pragma once

#include "lanewise/plan.hpp"

namespace lanewise {

/// Copies a tensor into another layout or type. Padding in dst becomes zero. Conversions round to
/// nearest even; to integers they saturate, and NaN gives 0.
struct Reorder {
    Tensor src{};
    Output dst{};  ///< Row-major and of src's type by default.
};

/// Checks the operator, chooses a strategy and fetches or generates its kernels.
LANEWISE_API Plan plan(const Reorder& reorder, const PlanOptions& options = {});

}  // namespace lanewise
