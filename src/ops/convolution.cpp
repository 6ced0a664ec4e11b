#include "ops/convolution.hpp"

#include "core/fail.hpp"

namespace lanewise::ops {
namespace {

constexpr const char* name = "convolution";

void check_shapes(const Dims& src, const Dims& weights, Index groups) {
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
        reject(name, "weights {} have {} output channels, which groups={} does not divide",
               tuple_text(weights), weights[0], groups);
    }
    if (const auto needed = checked_multiply_add(weights[1], groups); needed != src[1]) {
        reject(name, "src has {} channels, but weights {} with groups={} need {}", src[1],
               tuple_text(weights), groups, needed ? std::to_string(*needed) : "more");
    }
}

}  // namespace

std::string ConvolutionProblem::attributes() const {
    return window.describe() + (groups > 1 ? text(", groups {}", groups) : "");
}

ConvolutionProblem check(const Convolution& convolution) {
    const Dims& src = convolution.src.shape();
    const Dims& weights = convolution.weights.shape();
    check_shapes(src, weights, convolution.groups);
    if (convolution.algorithm < Algorithm::automatic ||
        convolution.algorithm > Algorithm::winograd) {
        reject(name, "{} is no Algorithm", static_cast<int>(convolution.algorithm));
    }

    ConvolutionProblem problem;
    problem.name = name;
    problem.src = convolution.src;
    problem.weights = convolution.weights;
    problem.batch = src[0];
    problem.groups = convolution.groups;
    problem.group_inputs = weights[1];
    problem.group_outputs = weights[0] / convolution.groups;
    problem.constant_weights = convolution.constant_weights;
    problem.algorithm = convolution.algorithm;
    problem.window = check_window(name, src,
                                  {.taps = Dims(weights.begin() + 2, weights.end()),
                                   .stride = convolution.stride,
                                   .padding = convolution.padding,
                                   .padding_end = convolution.padding_end,
                                   .dilation = convolution.dilation});

    const Dims shape = problem.window.output_shape(src[0], weights[0]);
    problem.dst =
        resolve_output(name, convolution.dst, {f32, image_layout_like(problem.src.layout, shape)});
    problem.epilogue = resolve_epilogue(name, convolution.epilogue, shape, 1);
    require_type(name, "src", problem.src, f32);
    require_type(name, "weights", *problem.weights, f32);
    require_type(name, "dst", problem.dst, f32);
    return problem;
}

}  // namespace lanewise::ops
