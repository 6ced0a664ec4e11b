#pragma once

#include <optional>

#include "lanewise/tensor.hpp"

namespace lanewise {

/// What the elements q of a tensor stand for: scale * (q - zero_point). Either part may be absent.
/// The values are given to each run, as Arguments::src_scales and the like.
///
/// Shapes align with the tensor's at the end, as in NumPy. Along each dimension there is one value
/// for all, one for each, or one for each of several groups of equal size:
///
///     Tensor{f32}                           one scale for the whole tensor
///     Tensor::dense(f32, {oc, 1, 1, 1})     one for each filter of a 2-D convolution
///     Tensor::dense(f16, {k / 128, n})      one for each 128 of a column of a matmul's weights
///
/// A quantised dst gets its epilogue's result times the reciprocal of the scale, plus the zero
/// point. With scales an f8 dst saturates, as in ONNX's QuantizeLinear: what is too large for it,
/// an infinity included, gives its largest finite number. NaN stays NaN.
///
/// Each operator says along which dimensions the values may vary.
struct Quantization {
    std::optional<Tensor> scales{};  ///< f32, bf16 or f16.

    /// s32, s8, u8 or the quantised tensor's own type, with values in the range of that type. Only
    /// an integer tensor has them.
    std::optional<Tensor> zero_points{};
};

}  // namespace lanewise
