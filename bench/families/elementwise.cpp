#include "lanewise/elementwise.hpp"

#include "primitive.hpp"

namespace lanewise::bench {
namespace {

using dnnl::algorithm;
using Description = dnnl::primitive_desc_base;

algorithm from_dst(algorithm plain) {
    switch (plain) {
        case algorithm::eltwise_relu: return algorithm::eltwise_relu_use_dst_for_bwd;
        case algorithm::eltwise_clip: return algorithm::eltwise_clip_v2_use_dst_for_bwd;
        case algorithm::eltwise_tanh: return algorithm::eltwise_tanh_use_dst_for_bwd;
        case algorithm::eltwise_elu: return algorithm::eltwise_elu_use_dst_for_bwd;
        case algorithm::eltwise_sqrt: return algorithm::eltwise_sqrt_use_dst_for_bwd;
        case algorithm::eltwise_exp: return algorithm::eltwise_exp_use_dst_for_bwd;
        default: return algorithm::eltwise_logistic_use_dst_for_bwd;
    }
}

Description translate(const Elementwise& op, Primitive& primitive, bool any_other = false) {
    const Step& step = op.epilogue.front();
    const auto [kind, alpha, beta] = post_op_of(step);
    const Descriptor src = primitive.pass(DNNL_ARG_SRC, Role::src);
    const Descriptor dst = primitive.pass(DNNL_ARG_DST, Role::dst);
    if (!step.takes_pointer()) {
        return dnnl::eltwise_forward::primitive_desc(engine(), inference, kind, src, dst, alpha,
                                                     beta, primitive.attributes);
    }
    const Descriptor other =
        primitive.pass(DNNL_ARG_SRC_1, Role::operands, 0, describe(step.operand));
    primitive.pass_epilogue({op.epilogue.begin() + 1, op.epilogue.end()}, 1);
    return dnnl::binary::primitive_desc(engine(), kind, src, any_other ? any_layout(other) : other,
                                        dst, primitive.attributes);
}

Description translate(const SrcGradient<Elementwise>& op, Primitive& primitive) {
    auto [kind, alpha, beta] = post_op_of(op.forward.epilogue.front());
    const bool reads_dst = op.forward.gradient_from_dst;
    if (reads_dst) kind = from_dst(kind);
    if (kind == algorithm::eltwise_clip) kind = algorithm::eltwise_clip_v2;
    const Descriptor data = reads_dst ? primitive.pass(DNNL_ARG_DST, Role::forward_dst)
                                      : primitive.pass(DNNL_ARG_SRC, Role::src);
    return dnnl::eltwise_backward::primitive_desc(
        engine(), kind, primitive.pass(DNNL_ARG_DIFF_SRC, Role::src_gradient),
        primitive.pass(DNNL_ARG_DIFF_DST, Role::dst_gradient), data, alpha, beta,
        dnnl::eltwise_forward::primitive_desc(engine(), training, kind, data, data, alpha, beta),
        primitive.attributes);
}

Description translate(const Select& op, Primitive& primitive) {
    return dnnl::binary::primitive_desc(
        engine(), algorithm::binary_select, primitive.pass(DNNL_ARG_SRC_0, Role::src),
        primitive.pass(DNNL_ARG_SRC_1, Role::other, 0, describe(op.other)),
        primitive.pass(DNNL_ARG_SRC_2, Role::mask, 0, describe(op.mask)),
        primitive.pass(DNNL_ARG_DST, Role::dst), primitive.attributes);
}

Description translate(const Sum& op, Primitive& primitive) {
    std::vector<Descriptor> sources(op.sources.size());
    for (int i = 0; i < std::ssize(sources); ++i)
        sources[i] = primitive.pass(DNNL_ARG_MULTIPLE_SRC + i, Role::sources, i);
    std::vector<float> scales = op.scales;
    scales.resize(sources.size(), 1);
    return dnnl::sum::primitive_desc(engine(), primitive.pass(DNNL_ARG_DST, Role::dst), scales,
                                     sources, primitive.attributes);
}

// The slopes are in the layout of its choice.
Description translate(const Prelu& /*op*/, Primitive& primitive) {
    return dnnl::prelu_forward::primitive_desc(
        engine(), inference, primitive.pass(DNNL_ARG_SRC, Role::src),
        any_layout(primitive.pass(DNNL_ARG_WEIGHTS, Role::weights)),
        primitive.pass(DNNL_ARG_DST, Role::dst), primitive.attributes);
}

Description translate(const Gradients<Prelu>& /*op*/, Primitive& primitive) {
    const Descriptor src = primitive.pass(DNNL_ARG_SRC, Role::src);
    const Descriptor slopes = any_layout(primitive.pass(DNNL_ARG_WEIGHTS, Role::weights));
    return dnnl::prelu_backward::primitive_desc(
        engine(), src, slopes, primitive.pass(DNNL_ARG_DIFF_SRC, Role::src_gradient),
        any_layout(primitive.pass(DNNL_ARG_DIFF_WEIGHTS, Role::weights_gradient)),
        primitive.pass(DNNL_ARG_DIFF_DST, Role::dst_gradient),
        dnnl::prelu_forward::primitive_desc(engine(), training, src, slopes, src),
        primitive.attributes);
}

template <class Operator>
void translate_if(const Problem& problem, Primitive& primitive) {
    if (const auto* op = problem.as<Operator>()) primitive.descriptor = translate(*op, primitive);
}

}  // namespace

Primitives elementwise_primitives(const Problem& problem, const Plan& plan) {
    Primitive primitive(problem, plan);
    translate_if<Elementwise>(problem, primitive);
    translate_if<SrcGradient<Elementwise>>(problem, primitive);
    translate_if<Select>(problem, primitive);
    translate_if<Sum>(problem, primitive);
    translate_if<Prelu>(problem, primitive);
    translate_if<Gradients<Prelu>>(problem, primitive);
    if (problem.name != "binary") return {primitive};

    // Some of its kernels want a broadcast operand in a layout of their own, which is then free.
    const Elementwise& op = *problem.as<Elementwise>();
    if (op.epilogue.front().operand.shape() == op.src.shape()) return {primitive};
    Primitive reordering(problem, plan);
    reordering.descriptor = translate(op, reordering, true);
    return {reordering, primitive};
}

}  // namespace lanewise::bench
