#pragma once

#include "lanewise/epilogue.hpp"
#include "lanewise/plan.hpp"
#include "lanewise/quantization.hpp"

namespace lanewise {

/// A matrix product, by the rules of NumPy's matmul: leading dimensions are batches and broadcast,
/// and a vector counts as one row of src or one column of weights. A transposed operand is a
/// layout: see Tensor::transposed. A run takes Arguments::src, weights and dst.
///
/// - Floating-point src and weights may each have any such type. Sums are f32, and dst has src's
///   type by default.
/// - With s8 or u8 src and weights, sums are exact while they fit s32. dst is s32 by default, or
///   f32 if there are scales or an epilogue. Only an s32 dst without those, and without a zero
///   point of its own, gets the sum as it is. Else it passes through f32, which rounds beyond 2^24.
/// - A floating-point src may meet weights of s8, u8, s4, u4 or an f8 type whose scales and zero
///   points vary by groups along K. They are unpacked in registers.
///
/// dst may be given any type of 8 to 32 bits.
struct Matmul {
    Tensor src{};         ///< (batch..., M, K)
    Tensor weights{};     ///< (batch..., K, N)
    Output dst{};         ///< (batch..., M, N), row-major by default.
    Epilogue epilogue{};  ///< A bias runs along N.

    /// Whether the weights will be packed once for many runs. If not, the choice of strategy
    /// charges their packing to each run. Either kind of plan runs on either kind of weights.
    bool constant_weights = false;

    MathMode math = MathMode::strict;

    /// Scales may vary along any dimension but K, and come before the epilogue. So may the weights'
    /// zero points; src has one, or one for each element along K. With a floating-point src, the
    /// weights' may also vary by groups along K. Only integers have zero points.
    Quantization src_quantization{};
    Quantization weights_quantization{};
    Quantization dst_quantization{};

    /// Rounds each row of a floating-point src to s8, with the scale max |x| / 127, and multiplies
    /// integers. The weights must be integers. A row with a NaN or an infinity gives NaN.
    bool quantize_rows = false;

    /// Makes the bits of each row of dst independent of the other rows, and of how many there are.
    bool independent_rows = false;
};

/// Checks the operator, chooses a strategy and fetches or generates its kernels.
LANEWISE_API Plan plan(const Matmul& matmul, const PlanOptions& options = {});

}  // namespace lanewise
