#pragma once

#include "lanewise/gradient.hpp"
#include "lanewise/plan.hpp"

namespace lanewise {

/// PyTorch's channel_shuffle: cuts an axis into groups, and takes one element from each in turn. So
/// with 2 groups, 0 1 2 3 4 5 becomes 0 3 1 4 2 5. Elements of 8 to 32 bits are converted as by
/// Reorder.
///
/// Its gradient is the inverse shuffle, and reads only Arguments::dst_gradient.
struct Shuffle {
    Tensor src{};
    Output dst{};             ///< By default without gaps, its dimensions nested like those of src.
    std::int64_t groups = 1;  ///< It divides the size of the axis.
    int axis = 1;             ///< Below zero it counts from the last dimension.
};

/// Each checks the operator, chooses a strategy and fetches or generates its kernels.
LANEWISE_API Plan plan(const Shuffle& shuffle, const PlanOptions& options = {});
LANEWISE_API Plan plan(const SrcGradient<Shuffle>& gradient, const PlanOptions& options = {});

}  // namespace lanewise
