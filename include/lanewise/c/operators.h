#pragma once

#include "lanewise/c/epilogue.h"
#include "lanewise/c/plan.h"

// Each operator has a struct and a function. The fields mean what those of the C++ header named
// beside it do, and planning checks them as it does there.
//
// The function checks the operator, chooses a strategy and fetches or generates its kernels. It
// plans the operator itself if `gradient` is null, and otherwise that gradient of it. A gradient
// that the library or the device lacks is LANEWISE_UNSUPPORTED.

#ifdef __cplusplus
extern "C" {
#endif

/// A list of numbers. An attribute has one for each spatial axis, or one for all, or none for its
/// default.
typedef struct lanewise_dims {
    const int64_t* values;
    size_t count;
} lanewise_dims;

#ifndef __cplusplus
/// Such as `.padding = LANEWISE_DIMS(1, 1)`. The values live until the end of the block.
#define LANEWISE_DIMS(...) \
    {(const int64_t[]){__VA_ARGS__}, sizeof((const int64_t[]){__VA_ARGS__}) / sizeof(int64_t)}
#endif

/// What a caller fixes about a result. The operator chooses the rest, and the plan tells it.
typedef struct lanewise_output {
    const lanewise_tensor* tensor;  ///< Fixes the layout and the type, unless it is null.
    lanewise_type type;             ///< Fixes the type, in place of the tensor's.
    lanewise_bool layout_only;      ///< Whether the tensor's type does not count.
} lanewise_output;

/// An element q stands for scale * (q - zero_point). Either may be null. See quantization.hpp.
typedef struct lanewise_quantization {
    const lanewise_tensor* scales;
    const lanewise_tensor* zero_points;
} lanewise_quantization;

/// What an operator may round its f32 inputs to, where that is faster.
typedef int32_t lanewise_math;
enum {
    LANEWISE_MATH_STRICT = 0,
    LANEWISE_MATH_ALLOW_BF16 = 1,
};

/// The bits of lanewise_gradient's `of`.
enum { LANEWISE_OF_SRC = 1, LANEWISE_OF_WEIGHTS = 2, LANEWISE_OF_BIAS = 4 };

/// See gradient.hpp. A convolution's plan gives the gradient of src, or that of the weights and
/// perhaps of the bias. Every other gives that of src; a normalisation or PReLU may add the others.
typedef struct lanewise_gradient {
    size_t struct_size;
    int32_t of;
    int32_t reserved;
    lanewise_output dst_gradient;
    lanewise_output src_gradient;
    lanewise_output weights_gradient;  ///< Only for a convolution; the others' are dense f32.

    /// For the gradient of src, but not of a normalisation or PReLU.
    const lanewise_epilogue* epilogue;
} lanewise_gradient;

/// Which arithmetic a convolution may use. DIRECT sums only the products of the definition. Where
/// Winograd's does not apply, WINOGRAD is an error.
typedef int32_t lanewise_algorithm;
enum {
    LANEWISE_ALGORITHM_AUTOMATIC = 0,
    LANEWISE_ALGORITHM_DIRECT = 1,
    LANEWISE_ALGORITHM_WINOGRAD = 2,
};

/// See convolution.hpp.
typedef struct lanewise_convolution {
    size_t struct_size;
    const lanewise_tensor* src;      ///< (N, IC, space...)
    const lanewise_tensor* weights;  ///< (OC, IC / groups, filter...). If transposed, IC is first.
    lanewise_output dst;
    lanewise_dims stride;          ///< 1 by default.
    lanewise_dims padding;         ///< 0 by default.
    lanewise_dims padding_end;     ///< `padding` by default.
    lanewise_dims output_padding;  ///< Only if it is transposed.
    lanewise_dims dilation;        ///< 1, the default, is a dense filter.
    int64_t groups;                ///< 1 by default.
    const lanewise_epilogue* epilogue;
    lanewise_bool transposed;
    lanewise_bool constant_weights;  ///< Whether they will be packed once for many runs.
    lanewise_algorithm algorithm;
    lanewise_math math;
    lanewise_quantization src_quantization;
    lanewise_quantization weights_quantization;
    lanewise_quantization dst_quantization;
} lanewise_convolution;

LANEWISE_API lanewise_status lanewise_plan_convolution(const lanewise_convolution* operation,
                                                       const lanewise_gradient* gradient,
                                                       const lanewise_plan_options* options,
                                                       lanewise_plan** plan);

/// See matmul.hpp. It has no gradient.
typedef struct lanewise_matmul {
    size_t struct_size;
    const lanewise_tensor* src;      ///< (batch..., M, K)
    const lanewise_tensor* weights;  ///< (batch..., K, N)
    lanewise_output dst;
    const lanewise_epilogue* epilogue;
    lanewise_bool constant_weights;
    lanewise_math math;
    lanewise_bool quantize_rows;
    lanewise_bool independent_rows;
    lanewise_quantization src_quantization;
    lanewise_quantization weights_quantization;
    lanewise_quantization dst_quantization;
} lanewise_matmul;

LANEWISE_API lanewise_status lanewise_plan_matmul(const lanewise_matmul* operation,
                                                  const lanewise_gradient* gradient,
                                                  const lanewise_plan_options* options,
                                                  lanewise_plan** plan);

/// Which keys j query i sees: all, those with j <= i, or those with j <= i + S - L.
typedef int32_t lanewise_causal;
enum {
    LANEWISE_CAUSAL_NONE = 0,
    LANEWISE_CAUSAL_TOP_LEFT = 1,
    LANEWISE_CAUSAL_BOTTOM_RIGHT = 2,
};

/// See attention.hpp. It has no gradient.
typedef struct lanewise_attention {
    size_t struct_size;
    const lanewise_tensor* query;  ///< (batch..., H, L, D)
    const lanewise_tensor* key;    ///< (batch..., G, S, D)
    const lanewise_tensor* value;  ///< (batch..., G, S, E)
    const lanewise_tensor* mask;   ///< Or null.
    lanewise_output dst;
    lanewise_causal causal;
    lanewise_bool has_scale;
    double scale;  ///< 1 / sqrt(D) by default.
} lanewise_attention;

LANEWISE_API lanewise_status lanewise_plan_attention(const lanewise_attention* operation,
                                                     const lanewise_gradient* gradient,
                                                     const lanewise_plan_options* options,
                                                     lanewise_plan** plan);

/// See softmax.hpp.
typedef struct lanewise_softmax {
    size_t struct_size;
    const lanewise_tensor* src;
    lanewise_output dst;
    lanewise_bool has_axis;
    int32_t axis;  ///< Below zero it counts from the last dimension. -1 by default.
    lanewise_bool log;
    lanewise_bool masked;
    lanewise_bool relaxed;
    int32_t reserved;
    const lanewise_epilogue* epilogue;
    lanewise_quantization src_quantization;
    lanewise_quantization dst_quantization;
} lanewise_softmax;

LANEWISE_API lanewise_status lanewise_plan_softmax(const lanewise_softmax* operation,
                                                   const lanewise_gradient* gradient,
                                                   const lanewise_plan_options* options,
                                                   lanewise_plan** plan);

/// What is taken of each window. AVERAGE divides by the number of its elements inside src.
typedef int32_t lanewise_pooling_kind;
enum {
    LANEWISE_POOLING_MAX = 0,
    LANEWISE_POOLING_AVERAGE = 1,
    LANEWISE_POOLING_AVERAGE_WITH_PADDING = 2,
};

/// Whether a max pooling writes each winner's place: in its window (COMPACT), or in its image.
typedef int32_t lanewise_indices;
enum {
    LANEWISE_INDICES_NONE = 0,
    LANEWISE_INDICES_COMPACT = 1,
    LANEWISE_INDICES_FLAT = 2,
};

/// See pooling.hpp.
typedef struct lanewise_pooling {
    size_t struct_size;
    const lanewise_tensor* src;
    lanewise_output dst;
    lanewise_pooling_kind kind;
    lanewise_bool ceil_mode;
    lanewise_dims window;
    lanewise_dims stride;  ///< `window` by default.
    lanewise_dims padding;
    lanewise_dims padding_end;
    lanewise_dims dilation;
    lanewise_dims output_size;  ///< Makes it adaptive, in place of the six above.
    const lanewise_epilogue* epilogue;
    lanewise_indices indices;
    int32_t reserved;
    lanewise_output indices_tensor;
} lanewise_pooling;

LANEWISE_API lanewise_status lanewise_plan_pooling(const lanewise_pooling* operation,
                                                   const lanewise_gradient* gradient,
                                                   const lanewise_plan_options* options,
                                                   lanewise_plan** plan);

/// The modes of PyTorch's interpolate. LINEAR is linear along each spatial axis.
typedef int32_t lanewise_resampling_kind;
enum {
    LANEWISE_RESAMPLING_NEAREST = 0,
    LANEWISE_RESAMPLING_NEAREST_EXACT = 1,
    LANEWISE_RESAMPLING_LINEAR = 2,
};

/// See resampling.hpp. It needs an output size, scale factors, or both.
typedef struct lanewise_resampling {
    size_t struct_size;
    const lanewise_tensor* src;
    lanewise_output dst;
    lanewise_resampling_kind kind;
    lanewise_bool align_corners;
    lanewise_dims output_size;
    const double* scale_factors;
    size_t scale_factor_count;
    const lanewise_epilogue* epilogue;
} lanewise_resampling;

LANEWISE_API lanewise_status lanewise_plan_resampling(const lanewise_resampling* operation,
                                                      const lanewise_gradient* gradient,
                                                      const lanewise_plan_options* options,
                                                      lanewise_plan** plan);

/// Where the window lies whose squares are averaged: along C, or along the spatial axes.
typedef int32_t lanewise_lrn_kind;
enum {
    LANEWISE_LRN_ACROSS_CHANNELS = 0,
    LANEWISE_LRN_WITHIN_CHANNEL = 1,
};

/// Where a window of even size lies around its element: as in PyTorch, ONNX or oneDNN.
typedef int32_t lanewise_even_window;
enum {
    LANEWISE_EVEN_WINDOW_LONGER_IN_FRONT = 0,
    LANEWISE_EVEN_WINDOW_LONGER_BEHIND = 1,
    LANEWISE_EVEN_WINDOW_SHORTENED = 2,
};

/// dst = src (k + alpha mean)^-beta. See local_response_norm.hpp.
typedef struct lanewise_local_response_norm {
    size_t struct_size;
    const lanewise_tensor* src;
    lanewise_output dst;
    lanewise_lrn_kind kind;
    lanewise_even_window even_window;
    int64_t size;
    lanewise_bool has_alpha;
    lanewise_bool has_beta;
    lanewise_bool has_k;
    int32_t reserved;
    double alpha;  ///< 1e-4 by default.
    double beta;   ///< 0.75 by default.
    double k;      ///< 1 by default.
    const lanewise_epilogue* epilogue;
} lanewise_local_response_norm;

LANEWISE_API lanewise_status lanewise_plan_local_response_norm(
    const lanewise_local_response_norm* operation, const lanewise_gradient* gradient,
    const lanewise_plan_options* options, lanewise_plan** plan);

/// Which elements share their statistics. RMS is LAYER with a mean of 0.
typedef int32_t lanewise_normalization_kind;
enum {
    LANEWISE_NORMALIZATION_LAYER = 0,
    LANEWISE_NORMALIZATION_RMS = 1,
    LANEWISE_NORMALIZATION_GROUP = 2,
    LANEWISE_NORMALIZATION_BATCH = 3,
};

/// Whether a run keeps the mean and the variance to itself, writes them or reads them. By default a
/// batch normalisation's are given, and the others' computed.
typedef int32_t lanewise_statistics;
enum {
    LANEWISE_STATISTICS_DEFAULT = 0,
    LANEWISE_STATISTICS_COMPUTED = 1,
    LANEWISE_STATISTICS_WRITTEN = 2,
    LANEWISE_STATISTICS_GIVEN = 3,
};

/// See normalization.hpp.
typedef struct lanewise_normalization {
    size_t struct_size;
    const lanewise_tensor* src;
    const lanewise_tensor* weights;  ///< Or null.
    const lanewise_tensor* bias;     ///< Or null.
    lanewise_output dst;
    lanewise_normalization_kind kind;
    lanewise_statistics statistics;
    lanewise_bool has_axis;
    int32_t axis;    ///< Only for layer and RMS: the first that is normalised; -1 by default.
    int64_t groups;  ///< Only for group; 1 by default.
    int32_t reserved;
    lanewise_bool has_epsilon;
    double epsilon;  ///< 1e-5 by default, but FLT_EPSILON for RMS.
    const lanewise_epilogue* epilogue;
    lanewise_quantization dst_quantization;
} lanewise_normalization;

LANEWISE_API lanewise_status lanewise_plan_normalization(const lanewise_normalization* operation,
                                                         const lanewise_gradient* gradient,
                                                         const lanewise_plan_options* options,
                                                         lanewise_plan** plan);

/// A POWER_SUM is max(sum of |x|^p + epsilon, at_least), and a NORM the p-th root of that.
typedef int32_t lanewise_reduction_kind;
enum {
    LANEWISE_REDUCTION_SUM = 0,
    LANEWISE_REDUCTION_MEAN = 1,
    LANEWISE_REDUCTION_MAXIMUM = 2,
    LANEWISE_REDUCTION_MINIMUM = 3,
    LANEWISE_REDUCTION_PRODUCT = 4,
    LANEWISE_REDUCTION_POWER_SUM = 5,
    LANEWISE_REDUCTION_NORM = 6,
};

/// See reduction.hpp. It has no gradient.
typedef struct lanewise_reduction {
    size_t struct_size;
    const lanewise_tensor* src;
    lanewise_output dst;
    lanewise_reduction_kind kind;
    lanewise_bool keep_dims;
    lanewise_dims axes;  ///< All by default.
    double p;            ///< 2 by default.
    double epsilon;
    double at_least;
    const lanewise_epilogue* epilogue;
} lanewise_reduction;

LANEWISE_API lanewise_status lanewise_plan_reduction(const lanewise_reduction* operation,
                                                     const lanewise_gradient* gradient,
                                                     const lanewise_plan_options* options,
                                                     lanewise_plan** plan);

/// See reorder.hpp. It has no gradient.
typedef struct lanewise_reorder {
    size_t struct_size;
    const lanewise_tensor* src;
    lanewise_output dst;
    const lanewise_epilogue* epilogue;
    lanewise_quantization src_quantization;
    lanewise_quantization dst_quantization;
} lanewise_reorder;

LANEWISE_API lanewise_status lanewise_plan_reorder(const lanewise_reorder* operation,
                                                   const lanewise_gradient* gradient,
                                                   const lanewise_plan_options* options,
                                                   lanewise_plan** plan);

/// See elementwise.hpp, also for the next three.
typedef struct lanewise_elementwise {
    size_t struct_size;
    const lanewise_tensor* src;
    lanewise_output dst;
    const lanewise_epilogue* epilogue;
    lanewise_bool gradient_from_dst;
    int32_t reserved;
} lanewise_elementwise;

LANEWISE_API lanewise_status lanewise_plan_elementwise(const lanewise_elementwise* operation,
                                                       const lanewise_gradient* gradient,
                                                       const lanewise_plan_options* options,
                                                       lanewise_plan** plan);

/// src where the mask is not zero, else `other`. It has no gradient.
typedef struct lanewise_select {
    size_t struct_size;
    const lanewise_tensor* mask;
    const lanewise_tensor* src;
    const lanewise_tensor* other;
    lanewise_output dst;
    const lanewise_epilogue* epilogue;
} lanewise_select;

LANEWISE_API lanewise_status lanewise_plan_select(const lanewise_select* operation,
                                                  const lanewise_gradient* gradient,
                                                  const lanewise_plan_options* options,
                                                  lanewise_plan** plan);

/// The sum of the sources, each times its scale. It has no gradient.
typedef struct lanewise_sum {
    size_t struct_size;
    const lanewise_tensor* const* sources;
    size_t source_count;
    const double* scales;  ///< One for each source, or null for all 1.
    lanewise_output dst;
    const lanewise_epilogue* epilogue;
} lanewise_sum;

LANEWISE_API lanewise_status lanewise_plan_sum(const lanewise_sum* operation,
                                               const lanewise_gradient* gradient,
                                               const lanewise_plan_options* options,
                                               lanewise_plan** plan);

/// x if x > 0, else its slope times x.
typedef struct lanewise_prelu {
    size_t struct_size;
    const lanewise_tensor* src;
    const lanewise_tensor* weights;  ///< The slopes, which broadcast to src.
    lanewise_output dst;
} lanewise_prelu;

LANEWISE_API lanewise_status lanewise_plan_prelu(const lanewise_prelu* operation,
                                                 const lanewise_gradient* gradient,
                                                 const lanewise_plan_options* options,
                                                 lanewise_plan** plan);

/// See concat.hpp. It has no gradient.
typedef struct lanewise_concat {
    size_t struct_size;
    const lanewise_tensor* const* sources;
    size_t source_count;
    lanewise_output dst;
    int32_t axis;
    int32_t reserved;
} lanewise_concat;

LANEWISE_API lanewise_status lanewise_plan_concat(const lanewise_concat* operation,
                                                  const lanewise_gradient* gradient,
                                                  const lanewise_plan_options* options,
                                                  lanewise_plan** plan);

/// See shuffle.hpp.
typedef struct lanewise_shuffle {
    size_t struct_size;
    const lanewise_tensor* src;
    lanewise_output dst;
    int64_t groups;  ///< 1 by default.
    lanewise_bool has_axis;
    int32_t axis;  ///< 1, the channels of an image, by default.
} lanewise_shuffle;

LANEWISE_API lanewise_status lanewise_plan_shuffle(const lanewise_shuffle* operation,
                                                   const lanewise_gradient* gradient,
                                                   const lanewise_plan_options* options,
                                                   lanewise_plan** plan);

#ifdef __cplusplus
}
#endif
