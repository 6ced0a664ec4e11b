#include "lanewise/softmax.hpp"

#include "primitive.hpp"

namespace lanewise::bench {

Primitives softmax_primitives(const Problem& problem, const Plan& plan) {
    const auto* gradient = problem.as<SrcGradient<Softmax>>();
    const Softmax& op = gradient != nullptr ? gradient->forward : *problem.as<Softmax>();
    const int axis = op.axis < 0 ? op.axis + op.src.rank() : op.axis;
    const auto algorithm =
        op.log ? dnnl::algorithm::softmax_log : dnnl::algorithm::softmax_accurate;
    Primitive primitive(problem, plan);
    if (gradient != nullptr) {
        const Descriptor dst = primitive.pass(DNNL_ARG_DST, Role::forward_dst);
        const dnnl::softmax_forward::primitive_desc forward(engine(), training, algorithm,
                                                            describe(op.src), dst, axis);
        primitive.descriptor = dnnl::softmax_backward::primitive_desc(
            engine(), algorithm, primitive.pass(DNNL_ARG_DIFF_SRC, Role::src_gradient),
            primitive.pass(DNNL_ARG_DIFF_DST, Role::dst_gradient), dst, axis, forward,
            primitive.attributes);
        return {primitive};
    }
    if (op.src_quantization.scales) {
        throw Unsupported("oneDNN applies the scale of src after the softmax");
    }
    primitive.pass_epilogue(op.epilogue);
    primitive.pass_quantization(Role::dst);
    primitive.descriptor = dnnl::softmax_forward::primitive_desc(
        engine(), inference, algorithm, primitive.pass(DNNL_ARG_SRC, Role::src),
        primitive.pass(DNNL_ARG_DST, Role::dst), axis, primitive.attributes);
    return {primitive};
}

}  // namespace lanewise::bench
