#pragma once

#include "lanewise/gradient.hpp"
#include "lanewise/plan.hpp"
#include "lanewise/quantization.hpp"

namespace lanewise {

/// exp(x) over the sum of exp(x) along one axis, or the logarithm of that. A row that holds NaN or
/// +inf, or only -inf, gives NaN. src may be exactly dst.
///
/// src and dst may each have any type of 8 to 32 bits. The arithmetic is f32.
struct Softmax {
    Tensor src{};

    /// By default without gaps, its dimensions nested like those of src. It is bf16 or f16 if src
    /// is, and otherwise f32.
    Output dst{};

    int axis = -1;     ///< Below zero it counts from the last dimension.
    bool log = false;  ///< Gives the logarithm, as PyTorch's log_softmax.

    /// Makes a row of only -inf give zeros, or with `log` -inf.
    bool masked = false;

    /// Allows a cheaper exp. Each result is then within 2.5e-4 of itself plus 1e-37, and a
    /// logarithm within 1.25e-4 more than usual.
    bool relaxed = false;

    Epilogue epilogue{};  ///< A bias runs along the axis.

    /// src has one scale and one zero point for all elements. The scale multiplies x in front of
    /// exp, so it also serves as an inverse temperature. Those of dst may vary in any way.
    Quantization src_quantization{};
    Quantization dst_quantization{};
};

/// Checks the operator, chooses a strategy and fetches or generates its kernels.
LANEWISE_API Plan plan(const Softmax& softmax, const PlanOptions& options = {});

/// With y = Arguments::forward_dst and g = Arguments::dst_gradient, it gives y (g - sum(y g)), or
/// with `log` g - exp(y) sum(g). Either may be exactly src_gradient.
///
/// Each of the three is f32, bf16 or f16, in a layout of its own. src_gradient is by default of
/// the forward src's type, and nested like it. y must be the softmax itself, so `forward` can have
/// no epilogue and no quantisation.
LANEWISE_API Plan plan(const SrcGradient<Softmax>& gradient, const PlanOptions& options = {});

}  // namespace lanewise
