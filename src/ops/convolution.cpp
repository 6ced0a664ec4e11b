#include "ops/convolution.hpp"

#include "core/fail.hpp"
#include "ops/product.hpp"
#include "ops/quantization.hpp"

namespace lanewise::ops {
namespace {

// What a convolution and a transposed one check alike. Dimension 0 of the weights holds the
// `divided` channels of all groups.
template <class Result, class Operator>
Result start(const char* name, const Operator& convolution, const char* divided) {
    const Dims& src = convolution.src.shape();
    const Dims& weights = convolution.weights.shape();
    const Index groups = convolution.groups;
    if (src.size() < 3 || src.size() > 5) {
        reject(name, "src has shape {}, but must be (N, C) and 1 to 3 spatial axes",
               tuple_text(src));
    }
    if (weights.size() != src.size()) {
        reject(name, "weights {} have rank {}, but src {} has rank {}", tuple_text(weights),
               weights.size(), tuple_text(src), src.size());
    }
    if (std::find(weights.begin() + 2, weights.end(), 0) != weights.end()) {
        reject(name, "weights {} have an empty filter: each of its sizes must be 1 or more",
               tuple_text(weights));
    }
    if (groups < 1) reject(name, "groups is {}, but must be 1 or more", groups);
    if (weights[0] % groups != 0) {
        reject(name, "weights {} have {} {} channels, which groups={} does not divide",
               tuple_text(weights), weights[0], divided, groups);
    }
    if (convolution.algorithm < Algorithm::automatic ||
        convolution.algorithm > Algorithm::winograd) {
        reject(name, "{} is no Algorithm", static_cast<int>(convolution.algorithm));
    }

    Result problem;
    problem.name = name;
    problem.src = convolution.src;
    problem.weights = convolution.weights;
    problem.batch = src[0];
    problem.groups = groups;
    problem.group_inputs = weights[1];
    problem.group_outputs = weights[0] / groups;
    problem.constant_weights = convolution.constant_weights;
    problem.algorithm = convolution.algorithm;
    problem.math = checked_math(name, convolution.math);
    return problem;
}

template <class Operator>
WindowAttributes attributes_of(const Operator& convolution, const Dims& taps) {
    return {.taps = taps,
            .stride = convolution.stride,
            .padding = convolution.padding,
            .padding_end = convolution.padding_end,
            .dilation = convolution.dilation};
}

// The stride, along the channels of dst, of the weights' scales or zero points. Those of transposed
// weights have a dimension for the groups and one for the channels of a group.
Index output_stride(const ConvolutionFamily& problem, Role role, bool transposed) {
    const Layout& layout = problem.extra(role)->layout;
    if (!transposed) return layout.stride(0);
    const Index channels = problem.weights->size(1);
    const Index stride = layout.stride(channels > 1 ? 1 : 0);
    const bool follows = layout.size(0) == problem.groups &&
                         layout.stride(0) == (problem.groups > 1 ? channels * stride : 0);
    if ((layout.elements() > 1 || layout.size(0) == 0) && !follows) {
        unsupported(problem.name,
                    "{} are {}, but must be one value, or ({}, {}, 1...) for the groups and their "
                    "output channels, evenly spaced",
                    name_of(role), layout.to_string(), problem.groups, channels);
    }
    return stride;
}

template <class Operator>
void quantize(ConvolutionFamily& problem, const Operator& convolution) {
    constexpr bool transposed = std::is_same_v<Operator, TransposedConvolution>;
    constexpr Variation by_channel{.varying = 0b10};
    constexpr Variation by_filter = transposed ? Variation{0b10, 0b01} : Variation{0b01};
    add_quantization(problem, Role::src, problem.src, convolution.src_quantization, {0},
                     by_channel);
    add_quantization(problem, Role::weights, *problem.weights, convolution.weights_quantization,
                     by_filter, by_filter);
    scale_result(problem, Role::src_scales, Dims(problem.dst.rank()));
    limit_src_zero_points(problem);
    if (problem.extra(Role::weights_scales) != nullptr) {
        Dims strides(problem.dst.rank());
        strides[1] = output_stride(problem, Role::weights_scales, transposed);
        scale_result(problem, Role::weights_scales, strides);
    }
    if (const Tensor* points = problem.extra(Role::src_zero_points)) {
        problem.src_zero_points = {points->type, points->layout.stride(1) * bytes_of(points->type)};
    }
    if (const Tensor* points = problem.extra(Role::weights_zero_points)) {
        problem.weights_zero_points = {
            points->type,
            output_stride(problem, Role::weights_zero_points, transposed) * bytes_of(points->type)};
    }
    quantize_result(problem, convolution.dst_quantization, by_channel);
}

template <class Operator>
void finish(ConvolutionFamily& problem, const Operator& convolution, const Dims& shape) {
    const char* name = problem.name;
    const DataType src = problem.src.type;
    const DataType weights = problem.weights->type;
    if (!(is_float(src) && is_float(weights)) && !(is_int8(src) && is_int8(weights))) {
        unsupported(
            name, "src is {} and weights are {}, but both must be floating point, or both s8 or u8",
            name_of(src), name_of(weights));
    }
    problem.dst = resolve_output(
        name, convolution.dst,
        {default_dst_type(convolution), image_layout_like(problem.src.layout, shape)});
    require_type(name, "dst", problem.dst, number_types);
    problem.epilogue = resolve_epilogue(name, convolution.epilogue, problem.dst, 1);
    quantize(problem, convolution);
}

}  // namespace

std::string ConvolutionFamily::attributes() const {
    return window.describe() + (groups > 1 ? text(", groups {}", groups) : "") +
           (math == MathMode::allow_bf16 ? ", bf16 allowed" : "");
}

ConvolutionProblem check(const Convolution& convolution) {
    constexpr const char* name = "convolution";
    auto problem = start<ConvolutionProblem>(name, convolution, "output");
    const Dims& src = convolution.src.shape();
    const Dims& weights = convolution.weights.shape();
    if (const auto needed = checked_multiply_add(weights[1], problem.groups); needed != src[1]) {
        reject(name, "src has {} channels, but weights {} with groups={} need {}", src[1],
               tuple_text(weights), problem.groups, needed ? std::to_string(*needed) : "more");
    }
    const Dims taps(weights.begin() + 2, weights.end());
    problem.window = check_window(name, src, attributes_of(convolution, taps));
    finish(problem, convolution, problem.window.output_shape(src[0], weights[0]));
    return problem;
}

TransposedProblem check(const TransposedConvolution& convolution) {
    constexpr const char* name = "transposed convolution";
    auto problem = start<TransposedProblem>(name, convolution, "input");
    const Dims& src = convolution.src.shape();
    const Dims& weights = convolution.weights.shape();
    if (weights[0] != src[1]) {
        reject(name, "src has {} channels, but weights {} need {}", src[1], tuple_text(weights),
               weights[0]);
    }
    const auto channels = checked_multiply_add(weights[1], problem.groups);
    if (!channels) {
        reject(name, "weights {} with groups={} overflow", tuple_text(weights), problem.groups);
    }
    const Dims taps(weights.begin() + 2, weights.end());
    problem.window = check_transposed_window(name, src, attributes_of(convolution, taps),
                                             convolution.output_padding);
    finish(problem, convolution, problem.window.input_shape(src[0], *channels));
    return problem;
}

}  // namespace lanewise::ops
