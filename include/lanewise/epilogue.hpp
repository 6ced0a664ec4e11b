#pragma once

#include <vector>

#include "lanewise/tensor.hpp"

namespace lanewise {

inline constexpr int max_epilogue_steps = 32;

/// One element-wise step applied to an operator's result. Make steps with the functions below.
struct Step {
    enum class Kind { bias, relu, add };

    Kind kind = Kind::relu;
    Tensor operand{};  ///< For the steps that read a tensor.
};

/// Steps that run in order, in f32 and in registers, before the result is stored. Each step that
/// reads a tensor takes the next pointer of Arguments::operands.
using Epilogue = std::vector<Step>;

/// Adds a dense vector with one value per output channel: dimension 1 of a convolution's result,
/// the last dimension of a matmul's.
LANEWISE_API Step bias(DataType type = f32);

/// max(x, 0). NaN stays NaN.
LANEWISE_API Step relu();

/// Adds a tensor, broadcast to the result's shape by NumPy's rule. It may be exactly the
/// destination.
LANEWISE_API Step add(Tensor operand);

}  // namespace lanewise
