#include "lanewise/reduction.hpp"

#include "lanewise/normalization.hpp"
#include "primitive.hpp"

namespace lanewise::bench {
namespace {

using Flags = dnnl::normalization_flags;

// How oneDNN's descriptors of one normalisation are made. `tensors` are src and dst, or
// src_gradient, dst_gradient and src.
template <class Descriptors, class Operator, class... Rest>
auto make(const Operator& op, dnnl::prop_kind kind, Flags flags,
          const std::vector<Descriptor>& tensors, const Rest&... rest) {
    const auto with = [&](const auto&... given) {
        if constexpr (requires { op.groups; }) {
            return Descriptors(engine(), kind, given..., op.groups, op.epsilon, flags, rest...);
        } else {
            return Descriptors(engine(), kind, given..., op.epsilon, flags, rest...);
        }
    };
    if constexpr (sizeof...(Rest) == 1) {
        return with(tensors[0], tensors[1]);
    } else {
        return with(tensors[0], tensors[1], tensors[2]);
    }
}

template <class Operator, class Forward, class Backward>
Primitives translate(const Problem& problem, const Plan& plan, Flags flags = Flags::none) {
    const auto* gradients = problem.as<Gradients<Operator>>();
    const Operator& op = gradients != nullptr ? gradients->forward : *problem.as<Operator>();
    constexpr bool is_image = !requires { op.axis; };
    if constexpr (!is_image) {
        if (op.axis != -1 && op.axis != op.src.rank() - 1)
            throw Unsupported("it normalises only the last axis");
    }
    if (gradients != nullptr && op.statistics == Statistics::computed) {
        throw Unsupported("its gradients need the statistics");
    }
    if (gradients != nullptr && flags == Flags::rms_norm && op.statistics != Statistics::given) {
        throw Unsupported("its gradient subtracts a mean, and so is not the derivative");
    }
    if (op.weights) flags |= Flags::use_scale;
    if (op.bias) flags |= Flags::use_shift;
    if (op.statistics == Statistics::given) flags |= Flags::use_global_stats;

    Primitive primitive(problem, plan, is_image);
    const auto pass_plain = [&](int argument, Role role) {
        if (const Tensor* tensor = primitive.tensor(role))
            primitive.pass(argument, role, 0, describe(*tensor));
    };
    pass_plain(DNNL_ARG_SCALE, Role::weights);
    pass_plain(DNNL_ARG_MEAN, Role::mean);
    pass_plain(DNNL_ARG_VARIANCE, Role::variance);
    const Descriptor src = primitive.pass(DNNL_ARG_SRC, Role::src);
    if (gradients == nullptr) {
        pass_plain(DNNL_ARG_SHIFT, Role::bias);
        primitive.pass_epilogue(op.epilogue);
        primitive.descriptor = make<typename Forward::primitive_desc>(
            op, op.statistics == Statistics::written ? training : inference, flags,
            {src, primitive.pass(DNNL_ARG_DST, Role::dst)}, primitive.attributes);
        return {primitive};
    }

    pass_plain(DNNL_ARG_DIFF_SCALE, Role::weights_gradient);
    pass_plain(DNNL_ARG_DIFF_SHIFT, Role::bias_gradient);
    const Descriptor dst_gradient = primitive.pass(DNNL_ARG_DIFF_DST, Role::dst_gradient);
    const auto hint = make<typename Forward::primitive_desc>(
        op, training, flags, {src, dst_gradient}, dnnl::primitive_attr());
    primitive.descriptor = make<typename Backward::primitive_desc>(
        op, op.weights ? dnnl::prop_kind::backward : dnnl::prop_kind::backward_data, flags,
        {primitive.pass(DNNL_ARG_DIFF_SRC, Role::src_gradient), dst_gradient, src}, hint,
        primitive.attributes);
    return {primitive};
}

}  // namespace

Primitives normalization_primitives(const Problem& problem, const Plan& plan) {
    using namespace dnnl;
    if (problem.name == "layer_norm") {
        return translate<LayerNormalization, layer_normalization_forward,
                         layer_normalization_backward>(problem, plan);
    }
    if (problem.name == "rms_norm") {
        return translate<RmsNormalization, layer_normalization_forward,
                         layer_normalization_backward>(problem, plan, Flags::rms_norm);
    }
    if (problem.name == "group_norm") {
        return translate<GroupNormalization, group_normalization_forward,
                         group_normalization_backward>(problem, plan);
    }
    return translate<BatchNormalization, batch_normalization_forward, batch_normalization_backward>(
        problem, plan);
}

Primitives reduction_primitives(const Problem& problem, const Plan& plan) {
    using enum dnnl::algorithm;
    constexpr std::array algorithms{reduction_sum,        reduction_mean,
                                    reduction_max,        reduction_min,
                                    reduction_mul,        reduction_norm_lp_power_p_sum,
                                    reduction_norm_lp_sum};
    const Reduction& op = *problem.as<Reduction>();
    if (plan.dst().elements() == op.src.elements()) throw Unsupported("it must shorten an axis");
    const bool is_image = op.src.rank() > 2 && op.src.layout != Layout::dense(op.src.shape());
    Primitive primitive(problem, plan, is_image);
    primitive.pass_epilogue(op.epilogue);
    primitive.descriptor = dnnl::reduction::primitive_desc(
        engine(), algorithms[static_cast<int>(op.kind)], primitive.pass(DNNL_ARG_SRC, Role::src),
        primitive.pass(DNNL_ARG_DST, Role::dst), op.p, op.epsilon, primitive.attributes);
    return {primitive};
}

}  // namespace lanewise::bench
