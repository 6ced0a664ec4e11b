#include "attributes.hpp"

#include <algorithm>

// Attributes and post-ops, and the steps that they stand for.
namespace lanewise::adapter {
namespace {

using Attributes = dnnl_primitive_attr;

dnnl_status_t set_variation(Attributes* attributes, int family, int arg, int mask, int ndims,
                            const dnnl_dim_t* groups, dnnl_data_type_t type) {
    return guarded([&] {
        require(mask >= 0 && ndims >= 0 && ndims <= DNNL_MAX_NDIMS && arg > 0 &&
                    dnnl_data_type_size(type) > 0,
                "a mask, a type or an argument is wrong");
        support(arg < DNNL_ARG_ATTR_SCALES, "a fused depthwise convolution");
        Variation variation{.mask = mask, .type = type};
        if (ndims > 0) variation.groups.assign(&at(groups), groups + ndims);
        for (const dnnl_dim_t size : variation.groups) require(size > 0, "a group is empty");
        at(attributes).quantization[family | arg] = variation;
    });
}

void append(dnnl_post_ops* post_ops, const PostOp& post_op) {
    if (at(post_ops).list.size() == max_epilogue_steps) throw std::bad_alloc();  // As in oneDNN.
    post_ops->list.push_back(post_op);
}

const PostOp& entry(const dnnl_post_ops* post_ops, int index, dnnl_primitive_kind_t kind) {
    require(dnnl_post_ops_get_kind(post_ops, index) == kind, "there is no such post-op");
    return post_ops->list[index];
}

// A getter skips the results that are not asked for.
template <class T>
void tell(T* result, const T& value) {
    if (result != nullptr) *result = value;
}

Step unary_step(dnnl_alg_kind_t algorithm, float alpha, float beta) {
    switch (algorithm) {
        case dnnl_eltwise_relu_use_dst_for_bwd:
            require(alpha >= 0, "dst does not tell the sign of src");
            [[fallthrough]];
        case dnnl_eltwise_relu: return alpha == 0 ? relu() : leaky_relu(alpha);
        case dnnl_eltwise_elu_use_dst_for_bwd:
            require(alpha >= 0, "dst does not tell the sign of src");
            [[fallthrough]];
        case dnnl_eltwise_elu: return elu(alpha);
        case dnnl_eltwise_tanh_use_dst_for_bwd:
        case dnnl_eltwise_tanh: return tanh();
        case dnnl_eltwise_sqrt_use_dst_for_bwd:
        case dnnl_eltwise_sqrt: return sqrt();
        case dnnl_eltwise_logistic_use_dst_for_bwd:
        case dnnl_eltwise_logistic: return sigmoid();
        case dnnl_eltwise_exp_use_dst_for_bwd:
        case dnnl_eltwise_exp: return exp();
        case dnnl_eltwise_clip_v2_use_dst_for_bwd:
        case dnnl_eltwise_clip_v2:
        case dnnl_eltwise_clip:
            require(alpha <= beta, "a clip's bounds are reversed");
            return clip(alpha, beta);
        case dnnl_eltwise_square: return square();
        case dnnl_eltwise_abs: return abs();
        case dnnl_eltwise_linear: return linear(alpha, beta);
        case dnnl_eltwise_soft_relu: return softplus(alpha);
        case dnnl_eltwise_hardsigmoid: return hard_sigmoid(alpha, beta);
        case dnnl_eltwise_gelu_tanh: return gelu_tanh();
        case dnnl_eltwise_gelu_erf: return gelu();
        case dnnl_eltwise_log: return log();
        case dnnl_eltwise_round: return round();
        case dnnl_eltwise_mish: return mish();
        case dnnl_eltwise_pow: return alpha == 0 ? linear(0) : pow(beta);
        case dnnl_eltwise_swish: return alpha == 0 ? linear(0.5F) : silu();
        case dnnl_eltwise_hardswish:
            if (alpha == 0) return linear(std::clamp(beta, 0.0F, 1.0F));
            support(beta == 0.5F, "a hardswish post-op needs a beta of 0.5");
            return hard_swish();
        default: invalid("there is no such eltwise algorithm");
    }
}

}  // namespace

Descriptor Variation::values(const Dims& shape) const {
    const int rank = static_cast<int>(shape.size());
    const int first_grouped = rank - static_cast<int>(groups.size());
    require(first_grouped >= 0, "there are more groups than dimensions");
    Dims counts(rank, 1);
    for (int dim = 0; dim < rank; ++dim) {
        if ((mask >> dim & 1) == 0) continue;
        const dnnl_dim_t group = dim < first_grouped ? 1 : groups[dim - first_grouped];
        require(shape[dim] % group == 0, "a group does not divide its dimension");
        counts[dim] = shape[dim] / group;
    }
    return dense(type, counts);
}

Activation::Activation(dnnl_alg_kind_t algorithm, float alpha, float beta)
    : step(unary_step(algorithm, alpha, beta)) {
    if (step.kind == Step::Kind::silu) inner = alpha;
    if (step.kind == Step::Kind::hard_swish) inner = 6 * alpha;
    outer = step.kind == Step::Kind::pow ? alpha : 1 / inner;
}

void Activation::append_to(Epilogue& epilogue) const {
    if (inner != 1) epilogue.push_back(linear(inner));
    epilogue.push_back(step);
    if (outer != 1) epilogue.push_back(linear(outer));
}

Step binary_step(dnnl_alg_kind_t algorithm, Tensor operand) {
    static constexpr Step (*steps[])(Tensor) = {
        add,        multiply,      maximum, minimum,  divide,      subtract, is_greater_equal,
        is_greater, is_less_equal, is_less, is_equal, is_not_equal};
    require(algorithm >= dnnl_binary_add && algorithm <= dnnl_binary_ne,
            "there is no such binary algorithm");
    return steps[algorithm - dnnl_binary_add](std::move(operand));
}

extern "C" {

dnnl_status_t dnnl_primitive_attr_create(Attributes** result) {
    return guarded([&] { hand_out(result, Attributes()); });
}

dnnl_status_t dnnl_primitive_attr_clone(Attributes** result, const Attributes* attributes) {
    return guarded([&] { hand_out(result, at(attributes)); });
}

dnnl_status_t dnnl_primitive_attr_destroy(Attributes* attributes) {
    delete attributes;
    return dnnl_success;
}

dnnl_status_t dnnl_primitive_attr_get_fpmath_mode_v2(const Attributes* attributes,
                                                     dnnl_fpmath_mode_t* mode, int* to_integers) {
    return guarded([&] {
        tell(mode, at(attributes).math);
        tell(to_integers, attributes->math_applies_to_integers);
    });
}

dnnl_status_t dnnl_primitive_attr_get_fpmath_mode(const Attributes* attributes,
                                                  dnnl_fpmath_mode_t* mode) {
    return guarded([&] { at(mode) = at(attributes).math; });
}

dnnl_status_t dnnl_primitive_attr_set_fpmath_mode_v2(Attributes* attributes,
                                                     dnnl_fpmath_mode_t mode, int to_integers) {
    return guarded([&] {
        require(mode <= dnnl_fpmath_mode_tf32, "there is no such math mode");
        at(attributes).math = mode;
        attributes->math_applies_to_integers = to_integers;
    });
}

dnnl_status_t dnnl_primitive_attr_set_fpmath_mode(Attributes* attributes, dnnl_fpmath_mode_t mode) {
    return dnnl_primitive_attr_set_fpmath_mode_v2(attributes, mode, 0);
}

dnnl_status_t dnnl_primitive_attr_get_deterministic(const Attributes* attributes, int* value) {
    return guarded([&] { at(value) = at(attributes).deterministic; });
}

dnnl_status_t dnnl_primitive_attr_set_deterministic(Attributes* attributes, int value) {
    return guarded([&] { at(attributes).deterministic = value != 0 ? 1 : 0; });
}

dnnl_status_t dnnl_primitive_attr_get_accumulation_mode(const Attributes* attributes,
                                                        dnnl_accumulation_mode_t* mode) {
    return guarded([&] { at(mode) = at(attributes).accumulation; });
}

dnnl_status_t dnnl_primitive_attr_set_accumulation_mode(Attributes* attributes,
                                                        dnnl_accumulation_mode_t mode) {
    return guarded([&] {
        require(mode <= dnnl_accumulation_mode_f16, "there is no such accumulation mode");
        at(attributes).accumulation = mode;
    });
}

dnnl_status_t dnnl_primitive_attr_get_scratchpad_mode(const Attributes* attributes,
                                                      dnnl_scratchpad_mode_t* mode) {
    return guarded([&] { at(mode) = at(attributes).scratchpad; });
}

dnnl_status_t dnnl_primitive_attr_set_scratchpad_mode(Attributes* attributes,
                                                      dnnl_scratchpad_mode_t mode) {
    return guarded([&] {
        require(mode <= dnnl_scratchpad_mode_user, "there is no such scratchpad mode");
        at(attributes).scratchpad = mode;
    });
}

dnnl_status_t dnnl_primitive_attr_set_rounding(Attributes* attributes, int arg,
                                               dnnl_rounding_mode_t mode) {
    return guarded([&] { at(attributes).rounding[arg] = mode; });
}

dnnl_status_t dnnl_primitive_attr_get_rounding(Attributes* attributes, int arg,
                                               dnnl_rounding_mode_t* mode) {
    return guarded([&] {
        const auto& modes = at(attributes).rounding;
        at(mode) = modes.contains(arg) ? modes.at(arg) : dnnl_rounding_mode_environment;
    });
}

dnnl_status_t dnnl_primitive_attr_set_scales(Attributes* attributes, int arg, int mask, int ndims,
                                             const dnnl_dims_t groups, dnnl_data_type_t type) {
    return set_variation(attributes, DNNL_ARG_ATTR_SCALES, arg, mask, ndims, groups, type);
}

dnnl_status_t dnnl_primitive_attr_set_scales_mask(Attributes* attributes, int arg, int mask) {
    return dnnl_primitive_attr_set_scales(attributes, arg, mask, 0, nullptr, dnnl_f32);
}

dnnl_status_t dnnl_primitive_attr_set_scales_v2(Attributes* attributes, int arg, int mask,
                                                int ndims, const dnnl_dims_t groups,
                                                dnnl_data_type_t type, int on_host) {
    if (on_host != 0 && (mask != 0 || ndims != 0)) return dnnl_invalid_arguments;
    return dnnl_primitive_attr_set_scales(attributes, arg, mask, ndims, groups, type);
}

dnnl_status_t dnnl_primitive_attr_set_scales_v3(Attributes* attributes, int arg, int mask,
                                                int ndims, const dnnl_dims_t groups,
                                                dnnl_data_type_t type, int on_host,
                                                dnnl_quantization_mode_t mode) {
    if (mode != dnnl_quantization_mode_static_sazp)
        return guarded([] { unimplemented("dynamic quantisation"); });
    return dnnl_primitive_attr_set_scales_v2(attributes, arg, mask, ndims, groups, type, on_host);
}

dnnl_status_t dnnl_primitive_attr_set_zero_points(Attributes* attributes, int arg, int mask,
                                                  int ndims, const dnnl_dims_t groups,
                                                  dnnl_data_type_t type) {
    return set_variation(attributes, DNNL_ARG_ATTR_ZERO_POINTS, arg, mask, ndims, groups, type);
}

dnnl_status_t dnnl_primitive_attr_set_zero_points_mask(Attributes* attributes, int arg, int mask) {
    return dnnl_primitive_attr_set_zero_points(attributes, arg, mask, 0, nullptr, dnnl_s32);
}

dnnl_status_t dnnl_primitive_attr_set_zero_points_v2(Attributes* attributes, int arg, int mask,
                                                     int ndims, const dnnl_dims_t groups,
                                                     dnnl_data_type_t type, int on_host) {
    if (on_host != 0 && (mask != 0 || ndims != 0)) return dnnl_invalid_arguments;
    return dnnl_primitive_attr_set_zero_points(attributes, arg, mask, ndims, groups, type);
}

dnnl_status_t dnnl_primitive_attr_get_post_ops(const Attributes* attributes,
                                               const dnnl_post_ops** post_ops) {
    return guarded([&] { at(post_ops) = &at(attributes).post_ops; });
}

dnnl_status_t dnnl_primitive_attr_set_post_ops(Attributes* attributes,
                                               const dnnl_post_ops* post_ops) {
    return guarded([&] { at(attributes).post_ops = at(post_ops); });
}

dnnl_status_t dnnl_post_ops_create(dnnl_post_ops** result) {
    return guarded([&] { hand_out(result, dnnl_post_ops()); });
}

dnnl_status_t dnnl_post_ops_clone(dnnl_post_ops** result, const dnnl_post_ops* post_ops) {
    return guarded([&] { hand_out(result, at(post_ops)); });
}

dnnl_status_t dnnl_post_ops_destroy(dnnl_post_ops* post_ops) {
    delete post_ops;
    return dnnl_success;
}

int dnnl_post_ops_len(const dnnl_post_ops* post_ops) {
    return post_ops == nullptr ? -1 : static_cast<int>(post_ops->list.size());
}

dnnl_primitive_kind_t dnnl_post_ops_get_kind(const dnnl_post_ops* post_ops, int index) {
    const bool exists = index >= 0 && index < dnnl_post_ops_len(post_ops);
    return exists ? post_ops->list[index].kind : dnnl_undefined_primitive;
}

dnnl_status_t dnnl_post_ops_append_sum(dnnl_post_ops* post_ops, float scale, int32_t zero_point,
                                       dnnl_data_type_t type) {
    return guarded([&] {
        append(post_ops,
               {.kind = dnnl_sum, .alpha = scale, .zero_point = zero_point, .type = type});
    });
}

dnnl_status_t dnnl_post_ops_get_params_sum(const dnnl_post_ops* post_ops, int index, float* scale,
                                           int32_t* zero_point, dnnl_data_type_t* type) {
    return guarded([&] {
        const PostOp& sum = entry(post_ops, index, dnnl_sum);
        tell(scale, sum.alpha);
        tell(zero_point, sum.zero_point);
        tell(type, sum.type);
    });
}

dnnl_status_t dnnl_post_ops_append_eltwise(dnnl_post_ops* post_ops, dnnl_alg_kind_t algorithm,
                                           float alpha, float beta) {
    return guarded([&] {
        if (algorithm != dnnl_eltwise_hardswish) unary_step(algorithm, alpha, beta);  // A check.
        append(post_ops,
               {.kind = dnnl_eltwise, .algorithm = algorithm, .alpha = alpha, .beta = beta});
    });
}

dnnl_status_t dnnl_post_ops_get_params_eltwise(const dnnl_post_ops* post_ops, int index,
                                               dnnl_alg_kind_t* algorithm, float* alpha,
                                               float* beta) {
    return guarded([&] {
        const PostOp& eltwise = entry(post_ops, index, dnnl_eltwise);
        tell(algorithm, eltwise.algorithm);
        tell(alpha, eltwise.alpha);
        tell(beta, eltwise.beta);
    });
}

dnnl_status_t dnnl_post_ops_append_binary(dnnl_post_ops* post_ops, dnnl_alg_kind_t algorithm,
                                          const Descriptor* operand) {
    return guarded([&] {
        support(algorithm != dnnl_binary_select, "a select post-op");
        binary_step(algorithm, {});  // A check.
        require(!at(operand).is_zero(), "the operand is absent");
        append(post_ops, {.kind = dnnl_binary, .algorithm = algorithm, .operand = *operand});
    });
}

dnnl_status_t dnnl_post_ops_append_binary_v2(dnnl_post_ops* post_ops, dnnl_alg_kind_t algorithm,
                                             const Descriptor* operand, const Descriptor*) {
    return dnnl_post_ops_append_binary(post_ops, algorithm, operand);
}

dnnl_status_t dnnl_post_ops_get_params_binary_v2(const dnnl_post_ops* post_ops, int index,
                                                 dnnl_alg_kind_t* algorithm,
                                                 const Descriptor** operand,
                                                 const Descriptor** condition) {
    return guarded([&] {
        const PostOp& binary = entry(post_ops, index, dnnl_binary);
        tell(algorithm, binary.algorithm);
        tell(operand, &binary.operand);
        tell(condition, &zero_descriptor);
    });
}

dnnl_status_t dnnl_post_ops_get_params_binary(const dnnl_post_ops* post_ops, int index,
                                              dnnl_alg_kind_t* algorithm,
                                              const Descriptor** operand) {
    return dnnl_post_ops_get_params_binary_v2(post_ops, index, algorithm, operand, nullptr);
}

dnnl_status_t dnnl_post_ops_append_prelu(dnnl_post_ops* post_ops, int mask) {
    return guarded([&] { append(post_ops, {.kind = dnnl_prelu, .mask = mask}); });
}

dnnl_status_t dnnl_post_ops_get_params_prelu(const dnnl_post_ops* post_ops, int index, int* mask) {
    return guarded([&] { tell(mask, entry(post_ops, index, dnnl_prelu).mask); });
}

}  // extern "C"

}  // namespace lanewise::adapter
