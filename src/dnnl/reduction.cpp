#include "lanewise/reduction.hpp"

#include "builder.hpp"
#include "lanewise/softmax.hpp"

// Softmax and reduction.
namespace lanewise::adapter {
namespace {

Softmax softmax_of(Builder& b, dnnl_alg_kind_t algorithm, int axis, const Tensor& src,
                   const Tensor& dst) {
    require(algorithm == dnnl_softmax_accurate || algorithm == dnnl_softmax_log,
            "there is no such algorithm");
    require(axis >= 0 && axis < src.rank(), "there is no such axis");
    b.set(dnnl_query_alg_kind, algorithm);
    b.set(dnnl_query_axis_s32, axis);
    return {.src = src, .dst = dst, .axis = axis, .log = algorithm == dnnl_softmax_log};
}

Reduction reduction_of(dnnl_alg_kind_t algorithm, float p, float epsilon) {
    using enum Reduction::Kind;
    if (algorithm >= dnnl_reduction_norm_lp_max) require(p >= 1, "p is below 1");
    switch (algorithm) {
        case dnnl_reduction_max: return {.kind = Reduction::Kind::maximum};
        case dnnl_reduction_min: return {.kind = Reduction::Kind::minimum};
        case dnnl_reduction_sum: return {.kind = sum};
        case dnnl_reduction_mul: return {.kind = product};
        case dnnl_reduction_mean: return {.kind = mean};
        case dnnl_reduction_norm_lp_max: return {.kind = norm, .p = p, .at_least = epsilon};
        case dnnl_reduction_norm_lp_sum: return {.kind = norm, .p = p, .epsilon = epsilon};
        case dnnl_reduction_norm_lp_power_p_max:
            return {.kind = power_sum, .p = p, .at_least = epsilon};
        case dnnl_reduction_norm_lp_power_p_sum:
            return {.kind = power_sum, .p = p, .epsilon = epsilon};
        default: invalid("there is no such algorithm");
    }
}

}  // namespace

extern "C" {

dnnl_status_t dnnl_softmax_forward_primitive_desc_create(
    dnnl_primitive_desc_t* result, dnnl_engine_t engine, dnnl_prop_kind_t propagation,
    dnnl_alg_kind_t algorithm, const Descriptor* src, const Descriptor* dst, int axis,
    const_dnnl_primitive_attr_t attributes) {
    return create(result, engine, dnnl_softmax, attributes, [&](Builder& b) {
        b.forward(propagation);
        const Mapping tensors = declare_mapping(b, src, dst);
        Softmax softmax = softmax_of(b, algorithm, axis, b.bind(Role::src, tensors.src),
                                     b.bind(Role::dst, tensors.dst));
        b.scale(softmax.epilogue, DNNL_ARG_SRC);  // oneDNN scales the result, not the input.
        b.post_ops(softmax.epilogue, tensors.dst);
        softmax.dst_quantization = b.quantization(DNNL_ARG_DST, dst->shape());
        b.run(softmax);
    });
}

dnnl_status_t dnnl_softmax_backward_primitive_desc_create(
    dnnl_primitive_desc_t* result, dnnl_engine_t engine, dnnl_alg_kind_t algorithm,
    const Descriptor* diff_src, const Descriptor* diff_dst, const Descriptor* dst, int axis,
    const_dnnl_primitive_desc_t hint, const_dnnl_primitive_attr_t attributes) {
    return create(result, engine, dnnl_softmax, attributes, [&](Builder& b) {
        b.set(dnnl_query_prop_kind, dnnl_backward_data);
        const Descriptor data = or_like(b.given(DNNL_ARG_DST, dst), hinted(hint, DNNL_ARG_DST));
        const Gradient gradient = declare_gradient(b, diff_src, diff_dst, data);
        require(data.shape() == diff_src->shape(), "the gradients do not fit dst");
        const Tensor forward = b.bind(Role::forward_dst, b.input(DNNL_ARG_DST, data));
        b.run(SrcGradient<Softmax>{.forward = softmax_of(b, algorithm, axis, forward, forward),
                                   .dst_gradient = b.bind(Role::dst_gradient, gradient.dst),
                                   .src_gradient = b.bind(Role::src_gradient, gradient.src)});
    });
}

dnnl_status_t dnnl_reduction_primitive_desc_create(dnnl_primitive_desc_t* result,
                                                   dnnl_engine_t engine, dnnl_alg_kind_t algorithm,
                                                   const Descriptor* src, const Descriptor* dst,
                                                   float p, float epsilon,
                                                   const_dnnl_primitive_attr_t attributes) {
    return create(result, engine, dnnl_reduction, attributes, [&](Builder& b) {
        b.set(dnnl_query_alg_kind, algorithm);
        b.set(dnnl_query_p_f32, p);
        b.set(dnnl_query_epsilon_f32, epsilon);
        const Descriptor from = b.given(DNNL_ARG_SRC, src);
        const Descriptor to = or_like(b.given(DNNL_ARG_DST, dst), from);
        require(from.ndims == to.ndims, "src and dst differ in rank");
        Reduction reduction = reduction_of(algorithm, p, epsilon);
        for (int dim = 0; dim < to.ndims; ++dim) {
            if (to.dims[dim] == from.dims[dim]) continue;
            require(to.dims[dim] == 1, "dst has each size of src, or 1");
            reduction.axes.push_back(dim);
        }
        require(!reduction.axes.empty(), "no dimension is reduced");
        reduction.keep_dims = true;
        reduction.src = b.bind(Role::src, b.input(DNNL_ARG_SRC, from));
        const Value reduced = b.output(DNNL_ARG_DST, to);
        reduction.dst = b.bind(Role::dst, reduced);
        reduction.epilogue = b.post_ops(reduced);
        b.run(reduction);
    });
}

}  // extern "C"

}  // namespace lanewise::adapter
