#pragma once

#include "lanewise/epilogue.hpp"
#include "lanewise/plan.hpp"

namespace lanewise {

/// Combines the elements along some axes. src is f32, bf16, f16, s8 or u8, and dst may be given any
/// type of 8 to 32 bits. A NaN among an output's elements gives NaN.
///
/// The arithmetic is f32, but a sum of integers is exact while it fits s32. Past 8,421,504 terms
/// that holds only for an s32 dst without an epilogue.
///
/// By default dst has the type of src. For integers that holds only for a maximum or a minimum:
/// their sum is s32, and all else, or anything with an epilogue, is f32.
struct Reduction {
    enum class Kind {
        sum,        ///< 0 for no elements.
        mean,       ///< NaN for no elements.
        maximum,    ///< -inf for no elements.
        minimum,    ///< +inf for no elements.
        product,    ///< The order of the factors is unspecified, and so is an overflow on the way.
        power_sum,  ///< s + epsilon, where s is the sum of |x|^p; but no less than at_least.
        norm,       ///< The p-th root of power_sum.
    };

    Tensor src{};
    Output dst{};  ///< By default without gaps, its dimensions nested like those of src.
    Kind kind = Kind::sum;

    /// In any order; below zero they count from the last dimension. None means all, as in PyTorch.
    Dims axes{};

    /// Whether dst has the axes, with size 1.
    bool keep_dims = false;

    /// For Kind::power_sum and Kind::norm. All are finite, p is positive and the others are not
    /// negative.
    float p = 2;
    float epsilon = 0;
    float at_least = 0;

    Epilogue epilogue{};  ///< A bias runs along dst's last dimension.
};

/// Checks the operator, chooses a strategy and fetches or generates its kernels.
LANEWISE_API Plan plan(const Reduction& reduction, const PlanOptions& options = {});

}  // namespace lanewise
