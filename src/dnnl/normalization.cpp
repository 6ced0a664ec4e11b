#include "lanewise/normalization.hpp"

#include "builder.hpp"
#include "lanewise/elementwise.hpp"

// Batch, group, layer and RMS normalisation.
namespace lanewise::adapter {
namespace {

constexpr unsigned common_flags = dnnl_use_global_stats | dnnl_use_scale | dnnl_use_shift;
constexpr unsigned relu_flags = dnnl_fuse_norm_relu | dnnl_fuse_norm_add_relu;

// What the normalisations share, in both directions.
class Normalizer {
public:
    // They differ in the shapes of their statistics, and of their scale and shift.
    static Normalizer batch(Builder& b, const Descriptor& src, float epsilon, unsigned flags) {
        require(src.ndims >= 2 && (flags & ~(common_flags | relu_flags)) == 0,
                "the rank or the flags are wrong");
        const Descriptor channels = dense(dnnl_f32, {src.dims[1]});
        return {b, channels, channels, epsilon, flags};
    }

    static Normalizer group(Builder& b, const Descriptor& src, dnnl_dim_t groups, float epsilon,
                            unsigned flags) {
        require(src.ndims >= 2 && (flags & ~common_flags) == 0, "the rank or the flags are wrong");
        require(groups > 0 && src.dims[1] % groups == 0, "the groups do not divide the channels");
        b.set(dnnl_query_group_size_s64, groups);
        return {b, dense(dnnl_f32, {src.dims[0], groups}), dense(dnnl_f32, {src.dims[1]}), epsilon,
                flags};
    }

    static Normalizer layer(Builder& b, const Descriptor& src, const Descriptor& statistics,
                            dnnl_data_type_t type, float epsilon, unsigned flags) {
        require((flags & ~(common_flags | dnnl_rms_norm)) == 0, "the flags are wrong");
        Dims rows = src.shape();
        rows.pop_back();
        if (rows.empty()) rows = {1};
        require(statistics.is_zero() || statistics.shape() == rows,
                "the statistics do not fit src");
        return {b, statistics.is_zero() ? dense(dnnl_f32, rows) : or_dense(statistics),
                dense(type, {src.dims[src.ndims - 1]}), epsilon, flags};
    }

    template <class Operator>
    void forward(Operator norm, dnnl_prop_kind_t propagation, const Mapping& tensors) {
        const bool training = b_.forward(propagation);
        describe(norm, tensors.src, training, true);
        norm.dst = b_.bind(Role::dst, tensors.dst);
        b_.scale(norm.epilogue, DNNL_ARG_SRC);
        if (has(dnnl_fuse_norm_add_relu)) {
            const Value addend = b_.input(DNNL_ARG_SRC_1, b_.declared(DNNL_ARG_SRC));
            norm.epilogue.push_back(add(b_.bind(Role::operands, addend)));
        }
        if (has(relu_flags)) norm.epilogue.push_back(relu());
        b_.post_ops(norm.epilogue, tensors.dst);
        norm.dst_quantization = b_.quantization(DNNL_ARG_DST, tensors.dst.tensor.shape());
        b_.run(norm);

        // The workspace tells where the ReLU let a value pass.
        if (!training || !has(relu_flags)) return;
        const Descriptor passed =
            or_like(any(dnnl_u8, tensors.dst.tensor.shape()), b_.declared(DNNL_ARG_DST));
        b_.run(Elementwise{.src = b_.bind(Role::src, tensors.dst),
                           .dst = b_.bind(Role::dst, b_.output(DNNL_ARG_WORKSPACE, passed)),
                           .epilogue = {is_greater(b_.bind(Role::operands, b_.zero()))}});
    }

    template <class Operator>
    void backward(Operator norm, dnnl_prop_kind_t propagation, const Descriptor& src,
                  const Descriptor* diff_src, const Descriptor* diff_dst,
                  const dnnl_primitive_desc* hint, dnnl_data_type_t gradient_type = dnnl_f32) {
        require(propagation == dnnl_backward || propagation == dnnl_backward_data,
                "the propagation is not backward");
        b_.set(dnnl_query_prop_kind, propagation);
        const Descriptor data = or_like(src, hinted(hint, DNNL_ARG_SRC));
        Gradient gradient = declare_gradient(b_, diff_src, diff_dst, data);
        require(data.shape() == diff_src->shape(), "the gradients do not fit src");
        if (has(relu_flags)) gradient.dst = through_relu(gradient.dst, hint);

        describe(norm, b_.input(DNNL_ARG_SRC, data), true, false);
        const auto sums = [&](unsigned flag, int arg, Role role) {
            if (propagation != dnnl_backward || !has(flag)) return false;
            const Value value = b_.output(arg, dense(gradient_type, parameters_.shape()));
            b_.bind(role, b_.as_dense_f32(value));
            return true;
        };
        b_.run(Gradients<Operator>{
            .forward = norm,
            .dst_gradient = b_.bind(Role::dst_gradient, gradient.dst),
            .src_gradient = b_.bind(Role::src_gradient, gradient.src),
            .weights_gradient = sums(dnnl_use_scale, DNNL_ARG_DIFF_SCALE, Role::weights_gradient),
            .bias_gradient = sums(dnnl_use_shift, DNNL_ARG_DIFF_SHIFT, Role::bias_gradient)});
    }

private:
    Normalizer(Builder& b, const Descriptor& statistics, const Descriptor& parameters,
               float epsilon, unsigned flags)
        : b_(b),
          statistics_(statistics),
          parameters_(parameters),
          epsilon_(epsilon),
          flags_(flags) {
        b.set(dnnl_query_epsilon_f32, epsilon);
        b.set(dnnl_query_flags, static_cast<int>(flags));
    }

    [[nodiscard]] bool has(unsigned flags) const { return (flags_ & flags) != 0; }

    template <class Operator>
    void describe(Operator& norm, const Value& src, bool training, bool is_forward) {
        norm.src = b_.bind(Role::src, src);
        norm.epsilon = epsilon_;
        norm.statistics = has(dnnl_use_global_stats) ? Statistics::given
                          : training                 ? Statistics::written
                                                     : Statistics::computed;
        if (norm.statistics != Statistics::computed) {
            const bool writes = is_forward && norm.statistics == Statistics::written;
            if (!has(dnnl_rms_norm)) statistic(DNNL_ARG_MEAN, Role::mean, writes);
            statistic(DNNL_ARG_VARIANCE, Role::variance, writes);
        }
        if (has(dnnl_use_scale))
            norm.weights = b_.bind(Role::weights, b_.input(DNNL_ARG_SCALE, parameters_));
        if (has(dnnl_use_shift)) {
            norm.bias = tensor_of(parameters_);
            if (is_forward) b_.bind(Role::bias, b_.input(DNNL_ARG_SHIFT, parameters_));
        }
    }

    void statistic(int arg, Role role, bool written) {
        b_.bind(role, b_.as_dense_f32(written ? b_.output(arg, statistics_)
                                              : b_.input(arg, statistics_)));
    }

    // The gradient in front of a fused ReLU, which is also that of a fused addend.
    Value through_relu(const Value& incoming, const dnnl_primitive_desc* hint) {
        const Descriptor& passed = hinted(hint, DNNL_ARG_WORKSPACE);
        support(!passed.is_zero(), "a fused ReLU needs the hint of a forward one for training");
        const Value masked = has(dnnl_fuse_norm_add_relu)
                                 ? b_.output(DNNL_ARG_DIFF_SRC_1, b_.declared(DNNL_ARG_DIFF_SRC))
                                 : b_.temporary(incoming.tensor);
        b_.run(Select{.mask = b_.bind(Role::mask, b_.input(DNNL_ARG_WORKSPACE, passed)),
                      .src = b_.bind(Role::src, incoming),
                      .other = b_.bind(Role::other, b_.zero()),
                      .dst = b_.bind(Role::dst, masked)});
        return masked;
    }

    Builder& b_;
    Descriptor statistics_;
    Descriptor parameters_;
    float epsilon_;
    unsigned flags_;
};

}  // namespace

extern "C" {

dnnl_status_t dnnl_batch_normalization_forward_primitive_desc_create(
    dnnl_primitive_desc_t* result, dnnl_engine_t engine, dnnl_prop_kind_t propagation,
    const Descriptor* src, const Descriptor* dst, float epsilon, unsigned flags,
    const_dnnl_primitive_attr_t attributes) {
    return create(result, engine, dnnl_batch_normalization, attributes, [&](Builder& b) {
        const Mapping tensors = declare_mapping(b, src, dst);
        Normalizer::batch(b, *src, epsilon, flags)
            .forward(BatchNormalization(), propagation, tensors);
    });
}

dnnl_status_t dnnl_batch_normalization_backward_primitive_desc_create(
    dnnl_primitive_desc_t* result, dnnl_engine_t engine, dnnl_prop_kind_t propagation,
    const Descriptor* diff_src, const Descriptor* diff_dst, const Descriptor* src, float epsilon,
    unsigned flags, const_dnnl_primitive_desc_t hint, const_dnnl_primitive_attr_t attributes) {
    return create(result, engine, dnnl_batch_normalization, attributes, [&](Builder& b) {
        const Descriptor data = b.given(DNNL_ARG_SRC, src);
        Normalizer::batch(b, data, epsilon, flags)
            .backward(BatchNormalization(), propagation, data, diff_src, diff_dst, hint);
    });
}

dnnl_status_t dnnl_group_normalization_forward_primitive_desc_create(
    dnnl_primitive_desc_t* result, dnnl_engine_t engine, dnnl_prop_kind_t propagation,
    const Descriptor* src, const Descriptor* dst, dnnl_dim_t groups, float epsilon, unsigned flags,
    const_dnnl_primitive_attr_t attributes) {
    return create(result, engine, dnnl_group_normalization, attributes, [&](Builder& b) {
        const Mapping tensors = declare_mapping(b, src, dst);
        Normalizer::group(b, *src, groups, epsilon, flags)
            .forward(GroupNormalization{.groups = groups}, propagation, tensors);
    });
}

dnnl_status_t dnnl_group_normalization_backward_primitive_desc_create(
    dnnl_primitive_desc_t* result, dnnl_engine_t engine, dnnl_prop_kind_t propagation,
    const Descriptor* diff_src, const Descriptor* diff_dst, const Descriptor* src,
    dnnl_dim_t groups, float epsilon, unsigned flags, const_dnnl_primitive_desc_t hint,
    const_dnnl_primitive_attr_t attributes) {
    return create(result, engine, dnnl_group_normalization, attributes, [&](Builder& b) {
        const Descriptor data = b.given(DNNL_ARG_SRC, src);
        Normalizer::group(b, data, groups, epsilon, flags)
            .backward(GroupNormalization{.groups = groups}, propagation, data, diff_src, diff_dst,
                      hint);
    });
}

dnnl_status_t dnnl_layer_normalization_forward_primitive_desc_create_v2(
    dnnl_primitive_desc_t* result, dnnl_engine_t engine, dnnl_prop_kind_t propagation,
    const Descriptor* src, const Descriptor* dst, const Descriptor* statistics,
    dnnl_data_type_t type, float epsilon, unsigned flags, const_dnnl_primitive_attr_t attributes) {
    return create(result, engine, dnnl_layer_normalization, attributes, [&](Builder& b) {
        const Mapping tensors = declare_mapping(b, src, dst);
        Normalizer layer = Normalizer::layer(b, *src, or_zero(statistics), type, epsilon, flags);
        if ((flags & dnnl_rms_norm) != 0)
            return layer.forward(RmsNormalization(), propagation, tensors);
        layer.forward(LayerNormalization(), propagation, tensors);
    });
}

dnnl_status_t dnnl_layer_normalization_backward_primitive_desc_create_v2(
    dnnl_primitive_desc_t* result, dnnl_engine_t engine, dnnl_prop_kind_t propagation,
    const Descriptor* diff_src, const Descriptor* diff_dst, const Descriptor* src,
    const Descriptor* statistics, dnnl_data_type_t gradient_type, dnnl_data_type_t type,
    float epsilon, unsigned flags, const_dnnl_primitive_desc_t hint,
    const_dnnl_primitive_attr_t attributes) {
    return create(result, engine, dnnl_layer_normalization, attributes, [&](Builder& b) {
        const Descriptor data = b.given(DNNL_ARG_SRC, src);
        Normalizer layer = Normalizer::layer(b, data, or_zero(statistics), type, epsilon, flags);
        const auto run = [&](const auto& norm) {
            layer.backward(norm, propagation, data, diff_src, diff_dst, hint, gradient_type);
        };
        (flags & dnnl_rms_norm) != 0 ? run(RmsNormalization()) : run(LayerNormalization());
    });
}

dnnl_status_t dnnl_layer_normalization_forward_primitive_desc_create(
    dnnl_primitive_desc_t* result, dnnl_engine_t engine, dnnl_prop_kind_t propagation,
    const Descriptor* src, const Descriptor* dst, const Descriptor* statistics, float epsilon,
    unsigned flags, const_dnnl_primitive_attr_t attributes) {
    return dnnl_layer_normalization_forward_primitive_desc_create_v2(
        result, engine, propagation, src, dst, statistics, dnnl_f32, epsilon, flags, attributes);
}

dnnl_status_t dnnl_layer_normalization_backward_primitive_desc_create(
    dnnl_primitive_desc_t* result, dnnl_engine_t engine, dnnl_prop_kind_t propagation,
    const Descriptor* diff_src, const Descriptor* diff_dst, const Descriptor* src,
    const Descriptor* statistics, float epsilon, unsigned flags, const_dnnl_primitive_desc_t hint,
    const_dnnl_primitive_attr_t attributes) {
    return dnnl_layer_normalization_backward_primitive_desc_create_v2(
        result, engine, propagation, diff_src, diff_dst, src, statistics, dnnl_f32, dnnl_f32,
        epsilon, flags, hint, attributes);
}

}  // extern "C"

}  // namespace lanewise::adapter
