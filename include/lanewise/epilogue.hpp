#pragma once

#include <array>
#include <string>
#include <vector>

#include "lanewise/tensor.hpp"

namespace lanewise {

/// A longer epilogue is an error.
inline constexpr int max_epilogue_steps = 32;

/// One element-wise step applied to an operator's result. Make steps with the functions below.
struct LANEWISE_API Step {
    /// The name of the function that makes the step. New kinds are added at the end.
    // clang-format off
    enum class Kind {
        relu, leaky_relu, clip, linear, elu, gelu, gelu_tanh, silu, sigmoid, hard_sigmoid,
        hard_swish, mish, softplus, tanh, exp, log, sqrt, square, abs, pow, round,
        bias, add, subtract, multiply, divide, minimum, maximum, is_equal, is_not_equal, is_less,
        is_less_equal, is_greater, is_greater_equal, prelu, add_dst,
    };
    // clang-format on

    Kind kind = Kind::relu;
    Tensor operand{};                   ///< For the steps that read a tensor.
    std::array<float, 2> parameters{};  ///< The numbers given to the step's function, in order.

    /// Whether it takes a pointer from Arguments::operands.
    [[nodiscard]] bool takes_pointer() const;

    /// Such as "clip(0, 6)", without the operand.
    [[nodiscard]] std::string to_string() const;
};

/// Steps that run in order, in f32, before the result is stored. Each step that is given a tensor
/// takes the next pointer of Arguments::operands.
///
/// Below, x is the value so far. A step is exact or rounds once, unless it states an error. That
/// holds for every x, subnormal results included, and every target gives the same values. NaN gives
/// NaN and an infinity gives the function's limit, unless stated. The sign of a zero result is
/// unspecified. Parameters must be finite; planning checks them, and builds them into the kernels.
using Epilogue = std::vector<Step>;

/// max(x, 0).
LANEWISE_API Step relu();

/// x if x > 0, else slope x.
LANEWISE_API Step leaky_relu(float slope = 0.01F);

/// min(max(x, low), high), for low <= high. Either may be infinite.
LANEWISE_API Step clip(float low, float high);

/// scale x + shift.
LANEWISE_API Step linear(float scale, float shift = 0);

/// x if x > 0, else alpha (e^x - 1). Within 3 ulp.
LANEWISE_API Step elu(float alpha = 1);

/// x (1 + erf(x / sqrt 2)) / 2. Within 8 ulp + 2^-116.
LANEWISE_API Step gelu();

/// x (1 + tanh(sqrt(2 / pi) (x + 0.044715 x^3))) / 2. Within 4 ulp + 2^-116, and for negative x a
/// further 3 x^2 ulp.
LANEWISE_API Step gelu_tanh();

/// x sigmoid(x), also called swish. Within 4 ulp + 2^-116.
LANEWISE_API Step silu();

/// 1 / (1 + e^-x). Within 3 ulp + 2^-116.
LANEWISE_API Step sigmoid();

/// min(max(alpha x + beta, 0), 1). The defaults are PyTorch's; ONNX's alpha is 0.2.
LANEWISE_API Step hard_sigmoid(float alpha = 1.0F / 6, float beta = 0.5F);

/// x min(max(x + 3, 0), 6) / 6. Within 3 ulp.
LANEWISE_API Step hard_swish();

/// x tanh(softplus(x)). Within 6 ulp + 2^-116.
LANEWISE_API Step mish();

/// ln(1 + e^(beta x)) / beta, for 1e-30 <= |beta| <= 1e30. Within 4 ulp + 2^-116 / |beta|.
LANEWISE_API Step softplus(float beta = 1);

/// The hyperbolic tangent. Within 3 ulp.
LANEWISE_API Step tanh();

/// e^x. Within 1.5 ulp.
LANEWISE_API Step exp();

/// ln x: -infinity at 0, and NaN below. Within 2 ulp.
LANEWISE_API Step log();

/// The square root; NaN below 0.
LANEWISE_API Step sqrt();

/// x^2.
LANEWISE_API Step square();

/// |x|.
LANEWISE_API Step abs();

/// x^exponent. Within 2 + |exponent| / 2 ulp. Special values are those of C's pow, so x^0 is always
/// 1; but as in PyTorch, the exponents 0.5 and -0.5 mean sqrt(x) and 1 / sqrt(x).
LANEWISE_API Step pow(float exponent);

/// To the nearest whole number, ties to even.
LANEWISE_API Step round();

/// Adds a dense vector with one value per output channel. Each operator says which dimension that
/// is. It takes the next pointer of Arguments::operands.
LANEWISE_API Step bias(DataType type = f32);

/// x + y, x - y, x y and x / y. Here and below, y is the operand, converted to f32 and broadcast to
/// the result's shape by NumPy's rule. It may be exactly the destination.
LANEWISE_API Step add(Tensor operand);
LANEWISE_API Step subtract(Tensor operand);
LANEWISE_API Step multiply(Tensor operand);
LANEWISE_API Step divide(Tensor operand);

/// The smaller or the larger of x and y; NaN if either is.
LANEWISE_API Step minimum(Tensor operand);
LANEWISE_API Step maximum(Tensor operand);

/// 1 if x = y, x != y, x < y and so on, else 0. With a NaN, only is_not_equal holds.
LANEWISE_API Step is_equal(Tensor operand);
LANEWISE_API Step is_not_equal(Tensor operand);
LANEWISE_API Step is_less(Tensor operand);
LANEWISE_API Step is_less_equal(Tensor operand);
LANEWISE_API Step is_greater(Tensor operand);
LANEWISE_API Step is_greater_equal(Tensor operand);

/// x if x > 0, else y x. A slope for each channel of a 2-D convolution has the shape (C, 1, 1).
LANEWISE_API Step prelu(Tensor slopes);

/// x + scale (d - zero_point), where d is what the destination held before the run. It takes no
/// pointer. With a scale of 0 the destination is not read.
LANEWISE_API Step add_dst(float scale = 1, float zero_point = 0);

}  // namespace lanewise
