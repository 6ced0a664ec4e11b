#pragma once

#include "lanewise/epilogue.hpp"
#include "lanewise/plan.hpp"

namespace lanewise {

/// A matrix product, by the rules of NumPy's matmul: leading dimensions are batches and broadcast,
/// and a vector counts as one row of src or one column of weights. A transposed operand is a
/// layout: see Tensor::transposed.
///
/// f32 by f32 gives f32. u8 by s8 gives s32, exact while the sum fits; with an epilogue, or on
/// request, it gives f32.
struct Matmul {
    Tensor src{};      ///< (batch..., M, K)
    Tensor weights{};  ///< (batch..., K, N)
    Output dst{};      ///< (batch..., M, N), row-major by default.
    Epilogue epilogue{};

    /// Whether the weights will be packed once for many runs. If not, the choice of strategy
    /// charges their packing to each run. Either kind of plan runs on either kind of weights.
    bool constant_weights = false;
};

/// Checks the operator, chooses a strategy and fetches or generates its kernels.
LANEWISE_API Plan plan(const Matmul& matmul, const PlanOptions& options = {});

}  // namespace lanewise
