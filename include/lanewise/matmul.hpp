#pragma once

#include "lanewise/epilogue.hpp"
#include "lanewise/plan.hpp"
#include "lanewise/quantization.hpp"

namespace lanewise {

/// A matrix product, by the rules of NumPy's matmul: leading dimensions are batches and broadcast,
/// and a vector counts as one row of src or one column of weights. A transposed operand is a
/// layout: see Tensor::transposed.
///
/// - Floating-point src and weights may each have any such type. Sums are f32, and dst has src's
///   type by default.
/// - With s8 or u8 src and weights, sums are exact while they fit s32. dst is s32 by default, or
///   f32 if there are scales or an epilogue.
/// - A floating-point src may meet weights of s8, u8, s4, u4 or an f8 type whose scales and zero
///   points vary by groups along K. They are unpacked in registers.
///
/// dst may be given any type of 8 bits or more.
struct Matmul {
    Tensor src{};      ///< (batch..., M, K)
    Tensor weights{};  ///< (batch..., K, N)
    Output dst{};      ///< (batch..., M, N), row-major by default.
    Epilogue epilogue{};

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
    /// integers. The weights must be integers.
    bool quantize_rows = false;

    /// Makes the bits of each row of dst independent of the other rows, and of how many there are.
    bool independent_rows = false;
};

/// Checks the operator, chooses a strategy and fetches or generates its kernels.
LANEWISE_API Plan plan(const Matmul& matmul, const PlanOptions& options = {});

}  // namespace lanewise
