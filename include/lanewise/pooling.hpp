#pragma once

#include "lanewise/epilogue.hpp"
#include "lanewise/gradient.hpp"
#include "lanewise/plan.hpp"

namespace lanewise {

/// The maximum or the average of each window, over 1 to 3 spatial axes, as in PyTorch.
///
/// Each attribute has one value per spatial axis, or one for all, or none for its default.
struct Pooling {
    /// What is taken of each window.
    enum class Kind {
        max,                   ///< NaN if the window holds one; -inf if it holds only padding.
        average,               ///< Of the elements inside src; 0 if there are none.
        average_with_padding,  ///< Padding counts as zeros; what ceil_mode adds does not count.
    };

    /// How Arguments::indices names the winner of each window: the first of equal maxima, or the
    /// last NaN. The index of a window that holds only padding is unspecified.
    enum class Indices {
        /// There are no indices.
        none,
        /// Its place among the taps of its window, padding included, in row-major order. Adaptive
        /// windows count as if each had the largest size. u8 for up to 256 taps, else s32.
        compact,
        /// Its place in its image of src, in row-major order, as in PyTorch. s64, or s32 on
        /// request.
        flat,
    };

    Tensor src{};  ///< (N, C, space...) of f32, bf16, f16, s8 or u8.

    /// (N, C, space...), of any type of 8 to 32 bits. By default of src's type and without gaps:
    /// channels last if src's channels are adjacent or it has only one, else channels first.
    Output dst{};

    Kind kind = Kind::max;
    Dims window{};       ///< Required, unless there is an output_size.
    Dims stride{};       ///< `window` by default.
    Dims padding{};      ///< In front of each axis; 0 by default.
    Dims padding_end{};  ///< Behind each axis; `padding` by default. Below 0 it crops.
    Dims dilation{};     ///< 1, the default, is a dense window.

    /// Keeps a last window that hangs over the end, unless it would start behind src. padding_end
    /// must then be 0 or more.
    bool ceil_mode = false;

    /// Makes the pooling adaptive, in place of the six attributes above; {1} makes it global. Of n
    /// outputs along an axis of m, output i takes floor(i m / n) up to below ceil((i + 1) m / n).
    Dims output_size{};

    Epilogue epilogue{};  ///< A bias runs along C.

    /// For max pooling: whether a run writes Arguments::indices, which the gradient reads. There
    /// may be up to 2e9 places.
    Indices indices = Indices::none;

    /// Shaped like dst, and by default arranged like it. Plan::tensor(Role::indices) tells it.
    Output indices_tensor{};
};

/// Each checks the operator, chooses a strategy and fetches or generates its kernels.
LANEWISE_API Plan plan(const Pooling& pooling, const PlanOptions& options = {});

/// Its tensors are f32, bf16 or f16. That of max pooling reads the Arguments::indices that a
/// forward run wrote. Other indices give an unspecified result, but never an access outside a
/// tensor.
LANEWISE_API Plan plan(const SrcGradient<Pooling>& gradient, const PlanOptions& options = {});

}  // namespace lanewise
