#include "lanewise/matmul.hpp"

#include <algorithm>

#include "lanewise/reduction.hpp"
#include "packing.hpp"

// Matmul, and the inner product, which is one on views.
namespace lanewise::adapter {
namespace {

void check_matmul(const Descriptor& src, const Descriptor& weights, const Descriptor& bias,
                  const Descriptor& dst) {
    const int rank = dst.ndims;
    require(rank >= 2 && src.ndims == rank && weights.ndims == rank &&
                (bias.is_zero() || bias.ndims == rank),
            "a matmul's tensors have one rank, of 2 or more");
    require(src.dims[rank - 1] == weights.dims[rank - 2] &&
                src.dims[rank - 2] == dst.dims[rank - 2] &&
                weights.dims[rank - 1] == dst.dims[rank - 1],
            "M, N or K differ");
    for (int dim = 0; dim < rank; ++dim) {
        const auto broadcasts = [&](const Descriptor& desc) {
            return desc.dims[dim] == 1 || desc.dims[dim] == dst.dims[dim];
        };
        require(bias.is_zero() || broadcasts(bias), "the bias does not broadcast to dst");
        require(dim >= rank - 2 ||
                    (broadcasts(src) && broadcasts(weights) &&
                     (src.dims[dim] == dst.dims[dim] || weights.dims[dim] == dst.dims[dim])),
                "the batches do not broadcast to dst");
    }
}

void matmul(Builder& b, const Descriptor& src_desc, const Descriptor& weights_desc,
            const Descriptor& bias_desc, const Descriptor& dst_desc) {
    const Descriptor src = or_dense(b.given(DNNL_ARG_SRC, &src_desc));
    const Descriptor matrices = b.given(DNNL_ARG_WEIGHTS, &weights_desc);
    const Descriptor bias = bias_desc.is_zero() ? bias_desc : b.given(DNNL_ARG_BIAS, &bias_desc);
    const Descriptor dst = or_dense(b.given(DNNL_ARG_DST, &dst_desc));
    check_matmul(src, matrices, bias, dst);

    Grouping whole;
    for (int dim = 0; dim < dst.ndims; ++dim) whole.push_back({dim});
    Matmul product{.src = b.bind(Role::src, b.input(DNNL_ARG_SRC, src)), .math = b.math()};
    // Another execution's dimensions might choose another format.
    ProductWeights weights(b, matrices, whole,
                           !src_desc.has_run_time_values() && !dst_desc.has_run_time_values());
    Dims row(dst.ndims, 1);
    row.back() = dst.dims[dst.ndims - 1];
    if (bias.is_zero() || bias.shape() == row) {
        b.bias(product.epilogue, bias);
    } else {
        product.epilogue = {add(b.bind(Role::operands, b.input(DNNL_ARG_BIAS, or_dense(bias))))};
    }
    const Value result = b.output(DNNL_ARG_DST, dst);
    product.dst = b.bind(Role::dst, result);
    b.post_ops(product.epilogue, result);
    product.src_quantization = b.quantization(DNNL_ARG_SRC, src.shape());
    product.weights_quantization = b.quantization(DNNL_ARG_WEIGHTS, matrices.shape());
    product.dst_quantization = b.quantization(DNNL_ARG_DST, dst.shape());
    weights.run(std::move(product));
}

// The tensors of an inner product, with a gradient in the place of its tensor. src is (N, IC,
// space...), and the weights are (OC, IC, space...).
struct InnerProduct {
    Descriptor src;
    Descriptor weights;
    Descriptor bias;
    Descriptor dst;

    // The dimensions that make up K, in the order in which src has them in memory.
    Dims depth;

    InnerProduct(Builder& b, const Descriptor* src_desc, const Descriptor* weights_desc,
                 const Descriptor* bias_desc, const Descriptor* dst_desc)
        : src(b.given(DNNL_ARG_SRC, src_desc)),
          weights(b.given(DNNL_ARG_WEIGHTS, weights_desc)),
          bias(or_dense(or_zero(bias_desc))),
          dst(or_dense(b.given(DNNL_ARG_DST, dst_desc))) {
        require(src.ndims >= 2 && src.ndims <= 5 && src.ndims == weights.ndims &&
                    std::equal(src.dims + 1, src.dims + src.ndims, weights.dims + 1) &&
                    dst.shape() == Dims{src.dims[0], weights.dims[0]} &&
                    (bias.is_zero() || bias.shape() == Dims{weights.dims[0]}),
                "the shapes of an inner product do not fit");
        const bool follows =
            weights.kind == dnnl_blocked && weights.blocks == 0 && weights.order()[0] == 0;
        src = follows ? or_like(src, weights) : or_channels_last(src);
        depth = src.order();
        std::erase(depth, 0);
    }

    [[nodiscard]] Grouping rows() const { return {{0}, depth}; }
    [[nodiscard]] Grouping columns() const { return {depth, {0}}; }

    // Plain weights that need no copy.
    [[nodiscard]] Descriptor plain_weights() const {
        return src.blocks == 0 && src.order()[0] == 0 ? or_like(weights, src) : or_dense(weights);
    }
};

}  // namespace

extern "C" {

dnnl_status_t dnnl_matmul_primitive_desc_create(dnnl_primitive_desc_t* result, dnnl_engine_t engine,
                                                const Descriptor* src, const Descriptor* weights,
                                                const Descriptor* bias, const Descriptor* dst,
                                                const_dnnl_primitive_attr_t attributes) {
    return create(result, engine, dnnl_matmul, attributes, [&](Builder& b) {
        b.with_run_time_dims(
            [all = std::array{at(src), at(weights), or_zero(bias), at(dst)}](Builder& again) {
                matmul(again, all[0], all[1], all[2], all[3]);
            });
    });
}

dnnl_status_t dnnl_inner_product_forward_primitive_desc_create(
    dnnl_primitive_desc_t* result, dnnl_engine_t engine, dnnl_prop_kind_t propagation,
    const Descriptor* src, const Descriptor* weights, const Descriptor* bias, const Descriptor* dst,
    const_dnnl_primitive_attr_t attributes) {
    return create(result, engine, dnnl_inner_product, attributes, [&](Builder& b) {
        const bool training = b.forward(propagation);
        const InnerProduct p(b, src, weights, bias, dst);
        Matmul product{.src = b.bind(Role::src, b.regroup(b.input(DNNL_ARG_SRC, p.src), p.rows())),
                       .math = b.math()};
        ProductWeights matrix(b, training ? p.plain_weights() : p.weights, p.columns(), true);
        b.bias(product.epilogue, p.bias);
        const Value sums = b.output(DNNL_ARG_DST, p.dst);
        product.dst = b.bind(Role::dst, sums);
        b.post_ops(product.epilogue, sums);
        product.src_quantization = b.quantization(DNNL_ARG_SRC, p.src.shape(), p.rows());
        product.weights_quantization =
            b.quantization(DNNL_ARG_WEIGHTS, p.weights.shape(), p.columns());
        product.dst_quantization = b.quantization(DNNL_ARG_DST, p.dst.shape());
        matrix.run(std::move(product));
    });
}

dnnl_status_t dnnl_inner_product_backward_data_primitive_desc_create(
    dnnl_primitive_desc_t* result, dnnl_engine_t engine, const Descriptor* diff_src,
    const Descriptor* weights, const Descriptor* diff_dst, const_dnnl_primitive_desc_t,
    const_dnnl_primitive_attr_t attributes) {
    return create(result, engine, dnnl_inner_product, attributes, [&](Builder& b) {
        b.set(dnnl_query_prop_kind, dnnl_backward_data);
        const InnerProduct p(b, diff_src, weights, nullptr, diff_dst);
        support(!p.weights.is_packed(), "packed weights serve only a forward product");
        const Value matrix = b.regroup(b.input(DNNL_ARG_WEIGHTS, p.plain_weights()), p.rows());
        const Value gradient = b.regroup(b.output(DNNL_ARG_DIFF_SRC, p.src), p.rows());
        b.run(Matmul{.src = b.bind(Role::src, b.input(DNNL_ARG_DIFF_DST, p.dst)),
                     .weights = b.bind(Role::weights, matrix),
                     .dst = b.bind(Role::dst, gradient),
                     .math = b.math()});
    });
}

dnnl_status_t dnnl_inner_product_backward_weights_primitive_desc_create(
    dnnl_primitive_desc_t* result, dnnl_engine_t engine, const Descriptor* src,
    const Descriptor* diff_weights, const Descriptor* diff_bias, const Descriptor* diff_dst,
    const_dnnl_primitive_desc_t, const_dnnl_primitive_attr_t attributes) {
    return create(result, engine, dnnl_inner_product, attributes, [&](Builder& b) {
        b.set(dnnl_query_prop_kind, dnnl_backward_weights);
        const InnerProduct p(b, src, diff_weights, diff_bias, diff_dst);
        const Value incoming = b.input(DNNL_ARG_DIFF_DST, p.dst);
        if (!p.bias.is_zero()) {
            b.run(Reduction{.src = b.bind(Role::src, incoming),
                            .dst = b.bind(Role::dst, b.output(DNNL_ARG_DIFF_BIAS, p.bias)),
                            .axes = {0}});
        }
        const Value inputs = b.regroup(b.input(DNNL_ARG_SRC, p.src), p.rows());
        const Value gradient =
            b.regroup(b.output(DNNL_ARG_DIFF_WEIGHTS, p.plain_weights()), p.rows());
        b.run(Matmul{.src = b.bind(Role::src, incoming).transposed(),
                     .weights = b.bind(Role::weights, inputs),
                     .dst = b.bind(Role::dst, gradient),
                     .math = b.math()});
    });
}

}  // extern "C"

}  // namespace lanewise::adapter
