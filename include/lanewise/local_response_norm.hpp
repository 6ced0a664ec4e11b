#pragma once

#include "lanewise/epilogue.hpp"
#include "lanewise/gradient.hpp"
#include "lanewise/plan.hpp"

namespace lanewise {

/// Local response normalisation (LRN): dst = src (k + alpha mean)^-beta, where `mean` is that of
/// the squares of src in a window around the element. What lies outside src counts as zeros.
///
/// src may be exactly dst.
struct LocalResponseNorm {
    enum class Kind {
        across_channels,  ///< The window has `size` channels of one pixel.
        within_channel,   ///< The window has `size` elements along each spatial axis.
    };

    /// Where a window of even size lies.
    enum class EvenWindow {
        longer_in_front,  ///< As in PyTorch.
        longer_behind,    ///< As in ONNX.
        shortened,        ///< As in oneDNN: it lacks one element, which the mean still counts.
    };

    Tensor src{};  ///< (N, C) and up to 3 spatial axes, of f32, bf16 or f16.

    /// Of any type of 8 to 32 bits. By default of src's type and without gaps: channels last if
    /// src's channels are adjacent or it has only one, else channels first.
    Output dst{};

    Kind kind = Kind::across_channels;
    std::int64_t size = 0;  ///< Of the window; 1 or more.

    /// The formula's numbers, with PyTorch's defaults.
    float alpha = 1e-4F;
    float beta = 0.75F;
    float k = 1;
    EvenWindow even_window = EvenWindow::longer_in_front;

    Epilogue epilogue{};  ///< A bias runs along C.
};

/// Each checks the operator, chooses a strategy and fetches or generates its kernels.
LANEWISE_API Plan plan(const LocalResponseNorm& norm, const PlanOptions& options = {});

/// It reads Arguments::src too. Its tensors are f32, bf16 or f16, and either input may be exactly
/// src_gradient.
LANEWISE_API Plan plan(const SrcGradient<LocalResponseNorm>& gradient,
                       const PlanOptions& options = {});

}  // namespace lanewise
