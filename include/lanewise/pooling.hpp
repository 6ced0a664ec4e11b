#pragma once

#include "lanewise/plan.hpp"

namespace lanewise {

/// The maximum or the average of each window, over 1 to 3 spatial axes, as in PyTorch.
///
/// Each attribute has one value per spatial axis, or one for all, or none for its default.
struct Pooling {
    enum class Kind {
        max,                   ///< NaN if the window holds one; -inf if it holds only padding.
        average,               ///< Of the elements inside src; 0 if there are none.
        average_with_padding,  ///< Padding counts as zeros; what ceil_mode adds does not count.
    };

    Tensor src{};  ///< (N, C, space...)

    /// (N, C, space...). By default without gaps: channels last if src's channels are adjacent or
    /// it has only one, else channels first.
    Output dst{};

    Kind kind = Kind::max;
    Dims window{};       ///< Required.
    Dims stride{};       ///< `window` by default.
    Dims padding{};      ///< In front of each axis; 0 by default.
    Dims padding_end{};  ///< Behind each axis; `padding` by default.
    Dims dilation{};     ///< 1, the default, is a dense window.

    /// Keeps a last window that hangs over the end, unless it would start behind src.
    bool ceil_mode = false;
};

/// Checks the operator, chooses a strategy and fetches or generates its kernels.
LANEWISE_API Plan plan(const Pooling& pooling, const PlanOptions& options = {});

}  // namespace lanewise
