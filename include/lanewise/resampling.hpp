#pragma once

#include <vector>

#include "lanewise/epilogue.hpp"
#include "lanewise/gradient.hpp"
#include "lanewise/plan.hpp"

namespace lanewise {

/// Resizes 1 to 3 spatial axes, as PyTorch's `interpolate` does without antialiasing.
///
/// Each attribute has one value per spatial axis, or one for all. Below, i is an index of dst along
/// an axis, and s is 1 / its scale factor, or without factors src's size over dst's. Places outside
/// src move to its edge. An axis that keeps its size is copied.
struct Resampling {
    /// What an element of dst takes from src.
    enum class Kind {
        /// The element at floor(i s). As in PyTorch, s and the product are rounded to f32, unless
        /// a size exceeds 2^23.
        nearest,
        /// The element at floor((i + 1/2) s). With scale factors it is rounded likewise; without
        /// them it is exact, which is oneDNN's nearest.
        nearest_exact,
        /// Between the two elements around (i + 1/2) s - 1/2. One whose weight is 0 is not read.
        linear,
    };

    Tensor src{};  ///< (N, C, space...) of f32, bf16, f16, s8 or u8.

    /// (N, C, space...), of any type of 8 to 32 bits. By default of src's type and without gaps:
    /// channels last if src's channels are adjacent or it has only one, else channels first.
    Output dst{};

    Kind kind = Kind::nearest;

    /// One or both are required. The size is floor(src's size * factor) by default.
    Dims output_size{};
    std::vector<double> scale_factors{};

    /// For Kind::linear: the first and the last elements of dst lie on those of src, and the others
    /// evenly between.
    bool align_corners = false;

    Epilogue epilogue{};  ///< A bias runs along C.
};

/// Each checks the operator, chooses a strategy and fetches or generates its kernels.
LANEWISE_API Plan plan(const Resampling& resampling, const PlanOptions& options = {});

/// Its tensors are f32, bf16 or f16.
LANEWISE_API Plan plan(const SrcGradient<Resampling>& gradient, const PlanOptions& options = {});

}  // namespace lanewise
