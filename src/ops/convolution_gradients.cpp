#include "core/fail.hpp"
#include "ops/convolution.hpp"

namespace lanewise::ops {
namespace {

constexpr Types floats = {f32, bf16, f16, f8_e4m3, f8_e5m2};
constexpr Roles src_gradient_roles{Role::dst_gradient, Role::weights, Role::src_gradient};

template <class Gradient>
Gradient sibling_of(const ConvolutionFamily& forward, const char* name, const Roles& roles) {
    if (!is_float(forward.src.type) || !forward.extras.empty()) {
        unsupported(
            name, "the forward operator is quantised, but must be floating point, without scales");
    }
    Gradient problem;
    static_cast<ConvolutionFamily&>(problem) = forward;
    problem.name = name;
    problem.roles = roles;
    problem.epilogue.clear();
    return problem;
}

Tensor dst_gradient_of(const Problem& forward, const char* name, const Output& given) {
    Tensor tensor = resolve_input(name, "dst_gradient", given, forward.dst);
    require_type(name, "dst_gradient", tensor, floats);
    return tensor;
}

template <class Result, class Operator>
Result src_gradient(const char* name, const SrcGradient<Operator>& gradient) {
    const auto forward = check(gradient.forward);
    auto problem = sibling_of<Result>(forward, name, src_gradient_roles);
    const Dims& shape = forward.src.shape();
    problem.src = dst_gradient_of(forward, name, gradient.dst_gradient);
    problem.dst = resolve_output(name, gradient.src_gradient,
                                 {forward.src.type, image_layout_like(forward.src.layout, shape)},
                                 "src_gradient");
    problem.epilogue = resolve_epilogue(name, gradient.epilogue, problem.dst, 1);
    require_type(name, "src_gradient", problem.dst, floats);
    return problem;
}

// Of a transposed convolution, the input image is dst_gradient and the output image is src.
template <class Operator>
FilterGradientProblem weights_gradient(const char* name, const WeightsGradient<Operator>& gradient,
                                       bool transposed) {
    const auto forward = check(gradient.forward);
    auto problem = sibling_of<FilterGradientProblem>(
        forward, name, {Role::src, Role::dst_gradient, Role::weights_gradient});
    problem.weights = dst_gradient_of(forward, name, gradient.dst_gradient);
    problem.dst = resolve_output(name, gradient.weights_gradient,
                                 {forward.weights->type, nested_like(forward.weights->layout)},
                                 "weights_gradient");
    require_type(name, "weights_gradient", problem.dst, floats);
    if (gradient.bias_gradient) {
        problem.extras = {{Role::bias_gradient, Tensor::dense(f32, {forward.dst.size(1)}), true}};
    }
    problem.constant_weights = false;
    problem.bias_of_inputs = transposed;
    if (transposed) {
        std::swap(problem.src, *problem.weights);
        std::swap(problem.roles.src, problem.roles.weights);
    }
    return problem;
}

}  // namespace

TransposedProblem check(const SrcGradient<Convolution>& gradient) {
    return src_gradient<TransposedProblem>("convolution src gradient", gradient);
}

ConvolutionProblem check(const SrcGradient<TransposedConvolution>& gradient) {
    return src_gradient<ConvolutionProblem>("transposed convolution src gradient", gradient);
}

FilterGradientProblem check(const WeightsGradient<Convolution>& gradient) {
    return weights_gradient("convolution weights gradient", gradient, false);
}

FilterGradientProblem check(const WeightsGradient<TransposedConvolution>& gradient) {
    return weights_gradient("transposed convolution weights gradient", gradient, true);
}

}  // namespace lanewise::ops
