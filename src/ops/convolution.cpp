#include "ops/convolution.hpp"

#include "core/fail.hpp"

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

template <class Operator>
void finish(Problem& problem, const Operator& convolution, const Dims& shape) {
    const char* name = problem.name;
    problem.dst =
        resolve_output(name, convolution.dst, {f32, image_layout_like(problem.src.layout, shape)});
    problem.epilogue = resolve_epilogue(name, convolution.epilogue, problem.dst, 1);
    require_type(name, "src", problem.src, f32);
    require_type(name, "weights", *problem.weights, f32);
    require_type(name, "dst", problem.dst, f32);
}

}  // namespace

std::string ConvolutionFamily::attributes() const {
    return window.describe() + (groups > 1 ? text(", groups {}", groups) : "");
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
