#pragma once

#include "lanewise/epilogue.hpp"
#include "lanewise/gradient.hpp"
#include "lanewise/plan.hpp"
#include "lanewise/quantization.hpp"

namespace lanewise {

/// Which arithmetic a convolution may use.
enum class Algorithm {
    /// The fastest by the cost model. Winograd's has twice the error bound of the direct sum, and
    /// lets a NaN or an infinity spread to the neighbouring outputs.
    automatic,
    /// Only the products of the definition.
    direct,
    /// Winograd's; an error where it does not apply.
    winograd,
};

/// A convolution (strictly, a cross-correlation) over 1 to 3 spatial axes, as in PyTorch and ONNX.
///
/// Each attribute has one value per spatial axis, or one for all, or none for its default. A run
/// takes Arguments::src, weights and dst.
///
/// Floating-point src and weights may each have any such type. Sums are f32, and dst has src's type
/// by default. With s8 or u8 src and weights, sums are exact while they fit s32; dst is s32 by
/// default, or f32 if there are scales or an epilogue. dst may be given any type of 8 to 32 bits.
///
/// Only an s32 dst without scales, an epilogue or a zero point of its own gets an integer sum as it
/// is. Any of those sends the sum through f32, which rounds it beyond 2^24.
struct Convolution {
    Tensor src{};      ///< (N, IC, space...)
    Tensor weights{};  ///< (OC, IC / groups, filter...)

    /// (N, OC, space...). By default without gaps: channels last if src's channels are adjacent or
    /// it has only one, else channels first.
    Output dst{};

    Dims stride{};            ///< 1 by default.
    Dims padding{};           ///< Zeros in front of each axis; 0 by default. Below 0 it crops.
    Dims padding_end{};       ///< Zeros behind each axis; `padding` by default.
    Dims dilation{};          ///< 1, the default, is a dense filter.
    std::int64_t groups = 1;  ///< It divides IC and OC. With IC groups the filter is depthwise.
    Epilogue epilogue{};      ///< A bias runs along OC.

    /// Whether the weights will be packed once for many runs. If not, the choice of strategy
    /// charges their packing to each run. Either kind of plan runs on either kind of weights.
    bool constant_weights = false;

    Algorithm algorithm = Algorithm::automatic;
    MathMode math = MathMode::strict;

    /// src has one scale, and one zero point or one for each channel; padding stands for 0. The
    /// weights and dst have one of each, or one for each output channel. Scales come before the
    /// epilogue. Only integers have zero points.
    Quantization src_quantization{};
    Quantization weights_quantization{};
    Quantization dst_quantization{};
};

/// A transposed convolution, as in PyTorch and ONNX: each element of src adds the filter, times
/// itself, to dst. The fields that Convolution has too mean the same here. Along each axis dst has
///
///     (input - 1) * stride + (taps - 1) * dilation + 1 - padding - padding_end + output_padding
///
/// elements.
struct TransposedConvolution {
    Tensor src{};      ///< (N, IC, space...)
    Tensor weights{};  ///< (IC, OC / groups, filter...)
    Output dst{};      ///< (N, OC, space...)
    Dims stride{};
    Dims padding{};         ///< Cut from the front of each axis of dst.
    Dims padding_end{};     ///< Cut from its end.
    Dims output_padding{};  ///< Added to its end: from 0 to below the stride or the dilation.
    Dims dilation{};
    std::int64_t groups = 1;
    Epilogue epilogue{};
    bool constant_weights = false;
    Algorithm algorithm = Algorithm::automatic;
    MathMode math = MathMode::strict;

    /// The weights' have one value, or the shape (groups, OC / groups, 1...) with even strides.
    Quantization src_quantization{};
    Quantization weights_quantization{};
    Quantization dst_quantization{};
};

/// Each checks the operator, chooses a strategy and fetches or generates its kernels. The gradients
/// take floating-point types only. That of src reads Arguments::weights, plain or packed by its own
/// plan.
LANEWISE_API Plan plan(const Convolution& convolution, const PlanOptions& options = {});
LANEWISE_API Plan plan(const SrcGradient<Convolution>& gradient, const PlanOptions& options = {});
LANEWISE_API Plan plan(const WeightsGradient<Convolution>& gradient,
                       const PlanOptions& options = {});
LANEWISE_API Plan plan(const TransposedConvolution& convolution, const PlanOptions& options = {});
LANEWISE_API Plan plan(const SrcGradient<TransposedConvolution>& gradient,
                       const PlanOptions& options = {});
LANEWISE_API Plan plan(const WeightsGradient<TransposedConvolution>& gradient,
                       const PlanOptions& options = {});

}  // namespace lanewise
