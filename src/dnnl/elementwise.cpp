#include "lanewise/elementwise.hpp"

#include <cmath>

#include "builder.hpp"

// Eltwise, binary and PReLU.
namespace lanewise::adapter {
namespace {

void record_eltwise(Builder& b, dnnl_alg_kind_t algorithm, float alpha, float beta) {
    b.set(dnnl_query_alg_kind, algorithm);
    b.set(dnnl_query_alpha_f32, alpha);
    b.set(dnnl_query_beta_f32, beta);
}

// No single step is x hard_sigmoid(x) with any offset.
bool is_shifted_hardswish(dnnl_alg_kind_t algorithm, float beta) {
    return algorithm == dnnl_eltwise_hardswish && beta != 0.5F;
}

SrcGradient<Elementwise> derivative(Builder& b, const Step& step, const Value& data,
                                    const Value& incoming, const Value& outgoing,
                                    bool from_dst = false) {
    const Tensor tensor = b.bind(from_dst ? Role::forward_dst : Role::src, data);
    return {
        .forward =
            Elementwise{
                .src = tensor, .dst = tensor, .epilogue = {step}, .gradient_from_dst = from_dst},
        .dst_gradient = b.bind(Role::dst_gradient, incoming),
        .src_gradient = b.bind(Role::src_gradient, outgoing)};
}

// With h for the hard sigmoid, (x h)' = x h' + h.
void shifted_hardswish_backward(Builder& b, const Step& gate, const Value& data,
                                const Gradient& gradient) {
    const Value part = b.temporary({f32, data.tensor.layout});
    SrcGradient<Elementwise> first = derivative(b, gate, data, gradient.dst, part);
    first.epilogue = {multiply(b.bind(Role::operands, data))};
    b.run(first);
    b.run(Elementwise{.src = b.bind(Role::src, data),
                      .dst = b.bind(Role::dst, gradient.src),
                      .epilogue = {gate, multiply(b.bind(Role::operands, gradient.dst)),
                                   add(b.bind(Role::operands, part))}});
}

void eltwise_backward(Builder& b, dnnl_alg_kind_t algorithm, float alpha, float beta, Value data,
                      const Gradient& gradient, bool from_dst) {
    if (is_shifted_hardswish(algorithm, beta))
        return shifted_hardswish_backward(b, hard_sigmoid(alpha, beta), data, gradient);
    Activation activation(algorithm, alpha, beta);
    // The first version of clip passes the gradient at its upper bound.
    if (algorithm == dnnl_eltwise_clip)
        activation.step = clip(alpha, std::nextafter(beta, INFINITY));
    if (activation.inner != 1) {
        const Value stretched = b.temporary({f32, data.tensor.layout});
        b.run(Elementwise{.src = b.bind(Role::src, data),
                          .dst = b.bind(Role::dst, stretched),
                          .epilogue = {linear(activation.inner)}});
        data = stretched;
    }
    auto operation = derivative(b, activation.step, data, gradient.dst, gradient.src, from_dst);
    if (activation.step.kind == Step::Kind::pow && alpha != 1) operation.epilogue = {linear(alpha)};
    b.run(operation);
}

void check_broadcast(const Descriptor& desc, const Descriptor& all) {
    require(desc.ndims == all.ndims, "the tensors differ in rank");
    for (int dim = 0; dim < all.ndims; ++dim)
        require(desc.dims[dim] == 1 || desc.dims[dim] == all.dims[dim],
                "a tensor does not broadcast");
}

}  // namespace

extern "C" {

dnnl_status_t dnnl_eltwise_forward_primitive_desc_create(
    dnnl_primitive_desc_t* result, dnnl_engine_t engine, dnnl_prop_kind_t propagation,
    dnnl_alg_kind_t algorithm, const Descriptor* src, const Descriptor* dst, float alpha,
    float beta, const_dnnl_primitive_attr_t attributes) {
    return create(result, engine, dnnl_eltwise, attributes, [&](Builder& b) {
        b.forward(propagation);
        record_eltwise(b, algorithm, alpha, beta);
        const Mapping tensors = declare_mapping(b, src, dst);
        Elementwise operation{.src = b.bind(Role::src, tensors.src),
                              .dst = b.bind(Role::dst, tensors.dst)};
        if (is_shifted_hardswish(algorithm, beta)) {
            operation.epilogue = {hard_sigmoid(alpha, beta),
                                  multiply(b.bind(Role::operands, tensors.src))};
        } else {
            Activation(algorithm, alpha, beta).append_to(operation.epilogue);
        }
        b.post_ops(operation.epilogue, tensors.dst);
        b.run(operation);
    });
}

dnnl_status_t dnnl_eltwise_backward_primitive_desc_create(
    dnnl_primitive_desc_t* result, dnnl_engine_t engine, dnnl_alg_kind_t algorithm,
    const Descriptor* diff_src, const Descriptor* diff_dst, const Descriptor* data, float alpha,
    float beta, const_dnnl_primitive_desc_t hint, const_dnnl_primitive_attr_t attributes) {
    return create(result, engine, dnnl_eltwise, attributes, [&](Builder& b) {
        b.set(dnnl_query_prop_kind, dnnl_backward_data);
        record_eltwise(b, algorithm, alpha, beta);
        require(algorithm != dnnl_eltwise_round, "rounding has no gradient");
        const bool from_dst = algorithm >= dnnl_eltwise_relu_use_dst_for_bwd;
        const int arg = from_dst ? DNNL_ARG_DST : DNNL_ARG_SRC;
        const Descriptor desc = or_like(b.given(arg, data), hinted(hint, arg));
        const Gradient gradient = declare_gradient(b, diff_src, diff_dst, desc);
        require(desc.shape() == diff_src->shape(), "the gradients do not fit the data");
        eltwise_backward(b, algorithm, alpha, beta, b.input(arg, desc), gradient, from_dst);
    });
}

dnnl_status_t dnnl_binary_primitive_desc_create_v2(dnnl_primitive_desc_t* result,
                                                   dnnl_engine_t engine, dnnl_alg_kind_t algorithm,
                                                   const Descriptor* src0, const Descriptor* src1,
                                                   const Descriptor* src2, const Descriptor* dst,
                                                   const_dnnl_primitive_attr_t attributes) {
    return create(result, engine, dnnl_binary, attributes, [&](Builder& b) {
        b.set(dnnl_query_alg_kind, algorithm);
        const Descriptor model = b.given(DNNL_ARG_SRC_0, src0);
        const Descriptor all = or_like(b.given(DNNL_ARG_DST, dst), model);
        const auto source = [&](int arg, const Descriptor* desc) {
            check_broadcast(b.given(arg, desc), all);
            return b.input(arg, arg == DNNL_ARG_SRC_0 ? model : or_like(*desc, model));
        };
        const Value left = source(DNNL_ARG_SRC_0, src0);
        const Value right = b.scaled(source(DNNL_ARG_SRC_1, src1), DNNL_ARG_SRC_1);
        const Value to = b.output(DNNL_ARG_DST, all);
        for (int dim = 0; dim < all.ndims; ++dim) {
            require(src0->dims[dim] == all.dims[dim] || src1->dims[dim] == all.dims[dim],
                    "dst is larger than both sources");
        }
        if (algorithm == dnnl_binary_select) {
            const Value chosen = b.scaled(left, DNNL_ARG_SRC_0);
            b.run(Select{.mask = b.bind(Role::mask, source(DNNL_ARG_SRC_2, src2)),
                         .src = b.bind(Role::src, chosen),
                         .other = b.bind(Role::other, right),
                         .dst = b.bind(Role::dst, to),
                         .epilogue = b.post_ops(to)});
            return;
        }
        Elementwise operation{.src = b.bind(Role::src, left), .dst = b.bind(Role::dst, to)};
        b.scale(operation.epilogue, DNNL_ARG_SRC_0);
        operation.epilogue.push_back(binary_step(algorithm, b.bind(Role::operands, right)));
        b.post_ops(operation.epilogue, to);
        b.run(operation);
    });
}

dnnl_status_t dnnl_binary_primitive_desc_create(dnnl_primitive_desc_t* result, dnnl_engine_t engine,
                                                dnnl_alg_kind_t algorithm, const Descriptor* src0,
                                                const Descriptor* src1, const Descriptor* dst,
                                                const_dnnl_primitive_attr_t attributes) {
    return dnnl_binary_primitive_desc_create_v2(result, engine, algorithm, src0, src1, nullptr, dst,
                                                attributes);
}

dnnl_status_t dnnl_prelu_forward_primitive_desc_create(
    dnnl_primitive_desc_t* result, dnnl_engine_t engine, dnnl_prop_kind_t propagation,
    const Descriptor* src, const Descriptor* weights, const Descriptor* dst,
    const_dnnl_primitive_attr_t attributes) {
    return create(result, engine, dnnl_prelu, attributes, [&](Builder& b) {
        b.forward(propagation);
        const Mapping tensors = declare_mapping(b, src, dst);
        const Descriptor slopes = or_like(b.given(DNNL_ARG_WEIGHTS, weights), *src);
        check_broadcast(slopes, *src);
        b.bind(Role::weights, b.input(DNNL_ARG_WEIGHTS, slopes));
        b.run(Prelu{.src = b.bind(Role::src, tensors.src),
                    .weights = tensor_of(slopes),
                    .dst = b.bind(Role::dst, tensors.dst)});
    });
}

dnnl_status_t dnnl_prelu_backward_primitive_desc_create(
    dnnl_primitive_desc_t* result, dnnl_engine_t engine, const Descriptor* src,
    const Descriptor* weights, const Descriptor* diff_src, const Descriptor* diff_weights,
    const Descriptor* diff_dst, const_dnnl_primitive_desc_t hint,
    const_dnnl_primitive_attr_t attributes) {
    return create(result, engine, dnnl_prelu, attributes, [&](Builder& b) {
        b.set(dnnl_query_prop_kind, dnnl_backward);
        const Descriptor data = or_like(b.given(DNNL_ARG_SRC, src), hinted(hint, DNNL_ARG_SRC));
        const Descriptor slopes = or_like(b.given(DNNL_ARG_WEIGHTS, weights), data);
        const Descriptor sums = or_like(b.given(DNNL_ARG_DIFF_WEIGHTS, diff_weights), slopes);
        const Gradient gradient = declare_gradient(b, diff_src, diff_dst, data);
        check_broadcast(slopes, data);
        require(data.shape() == diff_src->shape() && sums.shape() == slopes.shape(),
                "the gradients do not fit their tensors");
        b.bind(Role::weights, b.input(DNNL_ARG_WEIGHTS, slopes));
        b.bind(Role::weights_gradient, b.as_dense_f32(b.output(DNNL_ARG_DIFF_WEIGHTS, sums)));
        b.run(
            Gradients<Prelu>{.forward = Prelu{.src = b.bind(Role::src, b.input(DNNL_ARG_SRC, data)),
                                              .weights = tensor_of(slopes)},
                             .dst_gradient = b.bind(Role::dst_gradient, gradient.dst),
                             .src_gradient = b.bind(Role::src_gradient, gradient.src),
                             .weights_gradient = true});
    });
}

}  // extern "C"

}  // namespace lanewise::adapter
