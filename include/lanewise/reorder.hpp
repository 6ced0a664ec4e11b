#pragma once

#include "lanewise/plan.hpp"
#include "lanewise/quantization.hpp"

namespace lanewise {

/// Copies a tensor into another layout or type. Padding in dst becomes zero.
///
/// Without quantisation or an epilogue, elements of one type keep their bits, and integers reach
/// other integers without passing through f32. s64 goes only to and from s32 and s64, and only so.
///
/// Otherwise, in f32 and each part only if it is given:
///
///     x = (src - src_zero_point) * src_scale
///     x = epilogue(x)
///     dst = round(x / dst_scale) + dst_zero_point
///
/// That is ONNX's DequantizeLinear and QuantizeLinear: the division is a true one. A floating-point
/// dst is not rounded to a whole number, and an f8 one with scales saturates.
///
/// A 4-bit dst may share a byte with elements outside it. That byte is read and written back, so no
/// other thread may write it meanwhile.
struct Reorder {
    Tensor src{};
    Output dst{};         ///< Row-major and of src's type by default.
    Epilogue epilogue{};  ///< `{add_dst()}` accumulates. A bias runs along dimension 1.

    /// Scales and zero points may vary along any dimensions, and by groups.
    Quantization src_quantization{};
    Quantization dst_quantization{};
};

/// Checks the operator, chooses a strategy and fetches or generates its kernels.
LANEWISE_API Plan plan(const Reorder& reorder, const PlanOptions& options = {});

}  // namespace lanewise
