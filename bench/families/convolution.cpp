#include "lanewise/convolution.hpp"

#include "primitive.hpp"

namespace lanewise::bench {
namespace {

const Convolution& forward_of(const Problem& problem) {
    if (const auto* gradient = problem.as<SrcGradient<Convolution>>()) return gradient->forward;
    if (const auto* gradient = problem.as<WeightsGradient<Convolution>>()) return gradient->forward;
    return *problem.as<Convolution>();
}

// With `plain` it reads row-major weights, or writes such a gradient. If not, the layout is its
// own.
Primitive convolution(const Problem& problem, const Plan& plan, bool plain) {
    const Convolution& op = forward_of(problem);
    const bool is_forward = problem.direction == Direction::forward;
    const bool of_weights = problem.direction == Direction::weights_gradient;
    Primitive primitive(problem, plan, true);
    primitive.times_reorders = !op.constant_weights;

    const Descriptor src = problem.direction == Direction::src_gradient
                               ? primitive.pass(DNNL_ARG_DIFF_SRC, Role::src_gradient)
                               : primitive.pass(DNNL_ARG_SRC, Role::src);
    const Descriptor dst = is_forward ? primitive.pass(DNNL_ARG_DST, Role::dst)
                                      : primitive.pass(DNNL_ARG_DIFF_DST, Role::dst_gradient);
    const Descriptor bias = is_forward ? primitive.pass_epilogue(op.epilogue)
                                       : primitive.pass(DNNL_ARG_DIFF_BIAS, Role::bias_gradient);

    Dims shape = op.weights.shape();
    if (op.groups > 1) {
        shape.front() /= op.groups;
        shape.insert(shape.begin(), op.groups);
    }
    const Role role = of_weights ? Role::weights_gradient : Role::weights;
    Descriptor weights = primitive.pass(of_weights ? DNNL_ARG_DIFF_WEIGHTS : DNNL_ARG_WEIGHTS, role,
                                        0, describe(Tensor::dense(plan.tensor(role).type, shape)));
    if (!plain) weights = any_layout(weights);
    primitive.pass_quantization(Role::weights, op.groups > 1 ? 3 : 1);

    const Window window(op);
    const auto algorithm = op.algorithm == Algorithm::direct ? dnnl::algorithm::convolution_direct
                                                             : dnnl::algorithm::convolution_auto;
    const Descriptor forward_weights =
        of_weights ? any_layout(describe(Tensor::dense(op.weights.type, shape))) : weights;
    const dnnl::convolution_forward::primitive_desc forward(
        engine(), is_forward ? inference : training, algorithm, src, forward_weights, bias, dst,
        window.stride, window.gaps, window.padding, window.padding_end, primitive.attributes);
    if (is_forward) {
        primitive.descriptor = forward;
    } else if (of_weights) {
        primitive.descriptor = dnnl::convolution_backward_weights::primitive_desc(
            engine(), algorithm, src, weights, bias, dst, window.stride, window.gaps,
            window.padding, window.padding_end, forward, primitive.attributes);
    } else {
        primitive.descriptor = dnnl::convolution_backward_data::primitive_desc(
            engine(), algorithm, src, weights, dst, window.stride, window.gaps, window.padding,
            window.padding_end, forward, primitive.attributes);
    }
    return primitive;
}

}  // namespace

Primitives convolution_primitives(const Problem& problem, const Plan& plan) {
    Primitives ways{convolution(problem, plan, false)};
    if (forward_of(problem).constant_weights) return ways;
    try {
        ways.push_back(convolution(problem, plan, true));
    } catch (const dnnl::error&) {
        return ways;
    }
    return ways;
}

}  // namespace lanewise::bench
