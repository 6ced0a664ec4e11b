#include "lanewise/pooling.hpp"

#include "lanewise/local_response_norm.hpp"
#include "lanewise/resampling.hpp"
#include "window.hpp"

// What looks at neighbours: pooling, resampling and LRN.
namespace lanewise::adapter {
namespace {

// The images of a primitive that changes their size. Backward, they are the gradients.
struct Images {
    Descriptor src;
    Descriptor dst;

    void check() const {
        require(src.ndims >= 3 && src.ndims <= 5 && src.ndims == dst.ndims &&
                    src.dims[0] == dst.dims[0] && src.dims[1] == dst.dims[1],
                "src and dst are images of one rank, batch and channels");
    }

    static Images forward(Builder& b, const Descriptor* src, const Descriptor* dst) {
        const Descriptor from = b.given(DNNL_ARG_SRC, src);
        const Images images{from, or_like(b.given(DNNL_ARG_DST, dst), from)};
        images.check();
        return images;
    }

    static Images backward(Builder& b, const Descriptor* diff_src, const Descriptor* diff_dst,
                           const dnnl_primitive_desc* hint) {
        b.set(dnnl_query_prop_kind, dnnl_backward_data);
        const Descriptor from = b.given(DNNL_ARG_DIFF_SRC, diff_src);
        const Descriptor to = or_like(b.given(DNNL_ARG_DIFF_DST, diff_dst),
                                      hint != nullptr ? hinted(hint, DNNL_ARG_DST) : from);
        const Images images{or_like(from, to), to};
        images.check();
        return images;
    }

    template <class Operator>
    void run_forward(Builder& b, Operator operation) const {
        operation.src = b.bind(Role::src, b.input(DNNL_ARG_SRC, src));
        const Value result = b.output(DNNL_ARG_DST, dst);
        operation.dst = b.bind(Role::dst, result);
        operation.epilogue = b.post_ops(result);
        b.run(operation);
    }

    template <class Operator>
    void run_backward(Builder& b, Operator operation) const {
        operation.src = b.bind(Role::src_gradient, b.output(DNNL_ARG_DIFF_SRC, src));
        b.run(SrcGradient<Operator>{
            .forward = operation,
            .dst_gradient = b.bind(Role::dst_gradient, b.input(DNNL_ARG_DIFF_DST, dst)),
            .src_gradient = operation.src});
    }
};

Pooling pooling_of(Builder& b, dnnl_alg_kind_t algorithm, const Images& images,
                   const dnnl_dim_t* kernel, const WindowArguments& arguments) {
    using enum Pooling::Kind;
    require(algorithm == dnnl_pooling_max || algorithm == dnnl_pooling_avg_include_padding ||
                algorithm == dnnl_pooling_avg_exclude_padding,
            "there is no such algorithm");
    const Window window = arguments.checked(b, images.src, images.dst, kernel, true);
    const Pooling pooling{.kind = algorithm == dnnl_pooling_max ? max
                                  : algorithm == dnnl_pooling_avg_exclude_padding
                                      ? average
                                      : average_with_padding,
                          .window = Dims(kernel, kernel + window.stride.size()),
                          .stride = window.stride,
                          .padding = window.padding,
                          .padding_end = window.padding_end,
                          .dilation = window.dilation};
    for (std::size_t axis = 0; pooling.kind == average && axis < window.stride.size(); ++axis) {
        const dnnl_dim_t span = (kernel[axis] - 1) * window.dilation[axis] + 1;
        const dnnl_dim_t* right = arguments.right != nullptr ? arguments.right : arguments.left;
        require(window.padding[axis] < span && right[axis] < span &&
                    window.dilation[axis] <= images.src.dims[2 + axis],
                "a window may hold only padding");
    }
    b.set(dnnl_query_alg_kind, algorithm);
    b.set_dims(dnnl_query_kernel, pooling.window);
    return pooling;
}

Resampling resampling_of(Builder& b, dnnl_alg_kind_t algorithm, const Images& images) {
    require(algorithm == dnnl_resampling_nearest || algorithm == dnnl_resampling_linear,
            "there is no such algorithm");
    std::array<float, DNNL_MAX_NDIMS> factors{};
    for (int dim = 2; dim < images.src.ndims; ++dim) {
        factors[dim - 2] =
            static_cast<float>(images.dst.dims[dim]) / static_cast<float>(images.src.dims[dim]);
    }
    b.set(dnnl_query_alg_kind, algorithm);
    b.set(dnnl_query_factors, factors);
    return {.kind = algorithm == dnnl_resampling_linear ? Resampling::Kind::linear
                                                        : Resampling::Kind::nearest_exact,
            .output_size = Dims(images.dst.dims + 2, images.dst.dims + images.dst.ndims)};
}

// The dst that factors imply.
Descriptor resized(const Descriptor& src, const float* factors) {
    require(factors != nullptr, "there is neither a dst nor factors");
    Dims shape = src.shape();
    for (int dim = 2; dim < src.ndims; ++dim) {
        const float size = static_cast<float>(shape[dim]) * factors[dim - 2];
        require(size >= 0 && size < 0x1p60F, "a factor is out of range");
        shape[dim] = static_cast<dnnl_dim_t>(size);
    }
    return any(src.type, shape);
}

LocalResponseNorm lrn_of(Builder& b, dnnl_alg_kind_t algorithm, const Tensor& src, dnnl_dim_t size,
                         float alpha, float beta, float k) {
    using enum LocalResponseNorm::Kind;
    require(algorithm == dnnl_lrn_across_channels || algorithm == dnnl_lrn_within_channel,
            "there is no such algorithm");
    require(size >= 0 && src.rank() >= 2, "the window or the rank is wrong");
    b.set(dnnl_query_alg_kind, algorithm);
    b.set(dnnl_query_local_size_s64, size);
    b.set(dnnl_query_alpha_f32, alpha);
    b.set(dnnl_query_beta_f32, beta);
    b.set(dnnl_query_k_f32, k);
    return {.src = src,
            .kind = algorithm == dnnl_lrn_across_channels ? across_channels : within_channel,
            .size = size,
            .alpha = alpha,
            .beta = beta,
            .k = k,
            .even_window = LocalResponseNorm::EvenWindow::shortened};
}

}  // namespace

extern "C" {

dnnl_status_t dnnl_pooling_forward_primitive_desc_create(
    dnnl_primitive_desc_t* result, dnnl_engine_t engine, dnnl_prop_kind_t propagation,
    dnnl_alg_kind_t algorithm, const Descriptor* src, const Descriptor* dst,
    const dnnl_dims_t strides, const dnnl_dims_t kernel, const dnnl_dims_t dilation,
    const dnnl_dims_t left, const dnnl_dims_t right, const_dnnl_primitive_attr_t attributes) {
    return create(result, engine, dnnl_pooling, attributes, [&](Builder& b) {
        const bool training = b.forward(propagation);
        const Images images = Images::forward(b, src, dst);
        Pooling pooling =
            pooling_of(b, algorithm, images, kernel, {strides, dilation, left, right});
        if (training && algorithm == dnnl_pooling_max) {
            const auto type = Layout::dense(pooling.window).elements() <= 256 ? dnnl_u8 : dnnl_s32;
            const Descriptor winners = or_like(any(type, images.dst.shape()), images.dst);
            pooling.indices = Pooling::Indices::compact;
            pooling.indices_tensor = b.bind(Role::indices, b.output(DNNL_ARG_WORKSPACE, winners));
        }
        images.run_forward(b, pooling);
    });
}

dnnl_status_t dnnl_pooling_backward_primitive_desc_create(
    dnnl_primitive_desc_t* result, dnnl_engine_t engine, dnnl_alg_kind_t algorithm,
    const Descriptor* diff_src, const Descriptor* diff_dst, const dnnl_dims_t strides,
    const dnnl_dims_t kernel, const dnnl_dims_t dilation, const dnnl_dims_t left,
    const dnnl_dims_t right, const_dnnl_primitive_desc_t hint,
    const_dnnl_primitive_attr_t attributes) {
    return create(result, engine, dnnl_pooling, attributes, [&](Builder& b) {
        const Images images = Images::backward(b, diff_src, diff_dst, hint);
        Pooling pooling =
            pooling_of(b, algorithm, images, kernel, {strides, dilation, left, right});
        if (algorithm == dnnl_pooling_max) {
            const Descriptor& winners = hinted(hint, DNNL_ARG_WORKSPACE);
            support(!winners.is_zero(), "max pooling needs the hint of a forward one for training");
            pooling.indices = Pooling::Indices::compact;
            pooling.indices_tensor = b.bind(Role::indices, b.input(DNNL_ARG_WORKSPACE, winners));
        }
        images.run_backward(b, pooling);
    });
}

dnnl_status_t dnnl_resampling_forward_primitive_desc_create(
    dnnl_primitive_desc_t* result, dnnl_engine_t engine, dnnl_prop_kind_t propagation,
    dnnl_alg_kind_t algorithm, const float* factors, const Descriptor* src, const Descriptor* dst,
    const_dnnl_primitive_attr_t attributes) {
    return create(result, engine, dnnl_resampling, attributes, [&](Builder& b) {
        b.forward(propagation);
        const Descriptor to = dst != nullptr ? *dst : resized(b.given(DNNL_ARG_SRC, src), factors);
        const Images images = Images::forward(b, src, &to);
        images.run_forward(b, resampling_of(b, algorithm, images));
    });
}

dnnl_status_t dnnl_resampling_backward_primitive_desc_create(
    dnnl_primitive_desc_t* result, dnnl_engine_t engine, dnnl_alg_kind_t algorithm, const float*,
    const Descriptor* diff_src, const Descriptor* diff_dst, const_dnnl_primitive_desc_t hint,
    const_dnnl_primitive_attr_t attributes) {
    return create(result, engine, dnnl_resampling, attributes, [&](Builder& b) {
        const Images images = Images::backward(b, diff_src, diff_dst, hint);
        images.run_backward(b, resampling_of(b, algorithm, images));
    });
}

dnnl_status_t dnnl_lrn_forward_primitive_desc_create(
    dnnl_primitive_desc_t* result, dnnl_engine_t engine, dnnl_prop_kind_t propagation,
    dnnl_alg_kind_t algorithm, const Descriptor* src, const Descriptor* dst, dnnl_dim_t size,
    float alpha, float beta, float k, const_dnnl_primitive_attr_t attributes) {
    return create(result, engine, dnnl_lrn, attributes, [&](Builder& b) {
        b.forward(propagation);
        const Mapping tensors = declare_mapping(b, src, dst);
        auto norm = lrn_of(b, algorithm, b.bind(Role::src, tensors.src), size, alpha, beta, k);
        norm.dst = b.bind(Role::dst, tensors.dst);
        b.run(norm);
    });
}

dnnl_status_t dnnl_lrn_backward_primitive_desc_create(
    dnnl_primitive_desc_t* result, dnnl_engine_t engine, dnnl_alg_kind_t algorithm,
    const Descriptor* diff_src, const Descriptor* diff_dst, const Descriptor* src, dnnl_dim_t size,
    float alpha, float beta, float k, const_dnnl_primitive_desc_t hint,
    const_dnnl_primitive_attr_t attributes) {
    return create(result, engine, dnnl_lrn, attributes, [&](Builder& b) {
        b.set(dnnl_query_prop_kind, dnnl_backward_data);
        const Descriptor data = or_like(b.given(DNNL_ARG_SRC, src), hinted(hint, DNNL_ARG_SRC));
        const Gradient gradient = declare_gradient(b, diff_src, diff_dst, data);
        require(data.shape() == diff_src->shape(), "the gradients do not fit src");
        const Tensor input = b.bind(Role::src, b.input(DNNL_ARG_SRC, data));
        b.run(SrcGradient<LocalResponseNorm>{
            .forward = lrn_of(b, algorithm, input, size, alpha, beta, k),
            .dst_gradient = b.bind(Role::dst_gradient, gradient.dst),
            .src_gradient = b.bind(Role::src_gradient, gradient.src)});
    });
}

}  // extern "C"

}  // namespace lanewise::adapter
