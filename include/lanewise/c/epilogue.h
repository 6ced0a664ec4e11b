#pragma once

#include "lanewise/c/tensor.h"

#ifdef __cplusplus
extern "C" {
#endif

/// The kinds of step, each with its parameters. epilogue.hpp defines them and bounds their errors.
typedef int32_t lanewise_step;
enum {
    LANEWISE_STEP_RELU = 0,
    LANEWISE_STEP_LEAKY_RELU = 1,  ///< (slope = 0.01)
    LANEWISE_STEP_CLIP = 2,        ///< (low, high)
    LANEWISE_STEP_LINEAR = 3,      ///< (scale, shift = 0)
    LANEWISE_STEP_ELU = 4,         ///< (alpha = 1)
    LANEWISE_STEP_GELU = 5,
    LANEWISE_STEP_GELU_TANH = 6,
    LANEWISE_STEP_SILU = 7,
    LANEWISE_STEP_SIGMOID = 8,
    LANEWISE_STEP_HARD_SIGMOID = 9,  ///< (alpha = 1 / 6, beta = 0.5)
    LANEWISE_STEP_HARD_SWISH = 10,
    LANEWISE_STEP_MISH = 11,
    LANEWISE_STEP_SOFTPLUS = 12,  ///< (beta = 1)
    LANEWISE_STEP_TANH = 13,
    LANEWISE_STEP_EXP = 14,
    LANEWISE_STEP_LOG = 15,
    LANEWISE_STEP_SQRT = 16,
    LANEWISE_STEP_SQUARE = 17,
    LANEWISE_STEP_ABS = 18,
    LANEWISE_STEP_POW = 19,  ///< (exponent)
    LANEWISE_STEP_ROUND = 20,

    /// Adds a dense vector with a value for each channel. Its operand is null for f32, or else a
    /// scalar that gives the type.
    LANEWISE_STEP_BIAS = 21,

    // These need an operand, which broadcasts to the result.
    LANEWISE_STEP_ADD = 22,
    LANEWISE_STEP_SUBTRACT = 23,
    LANEWISE_STEP_MULTIPLY = 24,
    LANEWISE_STEP_DIVIDE = 25,
    LANEWISE_STEP_MINIMUM = 26,
    LANEWISE_STEP_MAXIMUM = 27,
    LANEWISE_STEP_IS_EQUAL = 28,
    LANEWISE_STEP_IS_NOT_EQUAL = 29,
    LANEWISE_STEP_IS_LESS = 30,
    LANEWISE_STEP_IS_LESS_EQUAL = 31,
    LANEWISE_STEP_IS_GREATER = 32,
    LANEWISE_STEP_IS_GREATER_EQUAL = 33,
    LANEWISE_STEP_PRELU = 34,

    /// (scale = 1, zero_point = 0). It takes no operand and no pointer.
    LANEWISE_STEP_ADD_DST = 35,
};

/// Up to 32 element-wise steps that run in order, in f32, before a result is stored. A bias, and
/// each step with an operand, takes the next of a run's `operands`. Wherever an epilogue is taken,
/// null means no steps.
typedef struct lanewise_epilogue lanewise_epilogue;

/// One without steps.
LANEWISE_API lanewise_status lanewise_epilogue_create(lanewise_epilogue** epilogue);

/// Adds a step with its first `count` parameters; the others have their defaults. Planning checks
/// their values. `operand` must be null for a step that takes none. A failure adds nothing.
LANEWISE_API lanewise_status lanewise_epilogue_append(lanewise_epilogue* epilogue,
                                                      lanewise_step step, size_t count,
                                                      const double* parameters,
                                                      const lanewise_tensor* operand);

LANEWISE_API void lanewise_epilogue_destroy(lanewise_epilogue* epilogue);

#ifdef __cplusplus
}
#endif
