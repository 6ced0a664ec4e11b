#include "primitive.hpp"

#include <algorithm>
#include <numeric>

#include "common/fail.hpp"

namespace lanewise::bench {
namespace {

using Tag = dnnl::memory::format_tag;

Descriptor describe_blocked(const Tensor& tensor) {
    struct Blocked {
        int rank;
        int block;
        Tag tag;
    };
    for (const auto& [rank, block, tag] :
         {Blocked{3, 8, Tag::nCw8c}, Blocked{4, 8, Tag::nChw8c}, Blocked{5, 8, Tag::nCdhw8c},
          Blocked{3, 16, Tag::nCw16c}, Blocked{4, 16, Tag::nChw16c},
          Blocked{5, 16, Tag::nCdhw16c}}) {
        if (tensor.rank() == rank &&
            tensor.layout == Layout::channels_blocked(tensor.shape(), block)) {
            return {tensor.shape(), type_of(tensor.type), tag};
        }
    }
    throw Unsupported("it has no layout for " + tensor.to_string());
}

}  // namespace

const dnnl::engine& engine() {
    static const dnnl::engine cpu(dnnl::engine::kind::cpu, 0);
    return cpu;
}

dnnl::memory::data_type type_of(DataType type) {
    using Type = dnnl::memory::data_type;
    switch (type) {
        case f32: return Type::f32;
        case s32: return Type::s32;
        case s8: return Type::s8;
        case u8: return Type::u8;
        case bf16: return Type::bf16;
        case f16: return Type::f16;
        case f8_e4m3: return Type::f8_e4m3;
        case f8_e5m2: return Type::f8_e5m2;
        case s4: return Type::s4;
        case u4: return Type::u4;
        default: throw Unsupported(fmt::format("it has no type {}", name_of(type)));
    }
}

Descriptor describe(const Tensor& tensor, bool is_image) {
    const Layout& layout = tensor.layout;
    if (!layout.is_strided()) return describe_blocked(tensor);

    std::vector<int> innermost_first(layout.shape().size());
    std::iota(innermost_first.rbegin(), innermost_first.rend(), 0);
    if (is_image && layout == Layout::channels_last(layout.shape())) {
        std::rotate(innermost_first.begin(), innermost_first.end() - 2, innermost_first.end() - 1);
    } else if (layout != Layout::dense(layout.shape())) {
        std::ranges::stable_sort(innermost_first, {}, [&](int dim) {
            return layout.size(dim) == 1 ? layout.elements() : layout.stride(dim);
        });
    }

    Dims strides(innermost_first.size());
    std::int64_t stride = 1;
    for (const int dim : innermost_first) {
        if (layout.size(dim) > 1 && layout.elements() > 0) stride = layout.stride(dim);
        strides[dim] = stride;
        stride *= std::max<std::int64_t>(layout.size(dim), 1);
    }
    return {layout.shape(), type_of(tensor.type), strides};
}

Descriptor any_layout(const Descriptor& plain) {
    return {plain.get_dims(), plain.get_data_type(), Tag::any};
}

PostOp post_op_of(const Step& step) {
    using enum dnnl::algorithm;
    using Kind = Step::Kind;
    const auto [first, second] = step.parameters;
    switch (step.kind) {
        case Kind::relu: return {eltwise_relu};
        case Kind::leaky_relu: return {eltwise_relu, first};
        case Kind::clip: return {eltwise_clip, first, second};
        case Kind::linear: return {eltwise_linear, first, second};
        case Kind::elu: return {eltwise_elu, first};
        case Kind::gelu: return {eltwise_gelu_erf};
        case Kind::gelu_tanh: return {eltwise_gelu_tanh};
        case Kind::silu: return {eltwise_swish, 1};
        case Kind::sigmoid: return {eltwise_logistic};
        case Kind::hard_sigmoid: return {eltwise_hardsigmoid, first, second};
        case Kind::hard_swish: return {eltwise_hardswish, 1.0F / 6, 0.5F};
        case Kind::mish: return {eltwise_mish};
        case Kind::softplus: return {eltwise_soft_relu, first};
        case Kind::tanh: return {eltwise_tanh};
        case Kind::exp: return {eltwise_exp};
        case Kind::log: return {eltwise_log};
        case Kind::sqrt: return {eltwise_sqrt};
        case Kind::square: return {eltwise_square};
        case Kind::abs: return {eltwise_abs};
        case Kind::pow: return {eltwise_pow, 1, first};
        case Kind::round: return {eltwise_round};
        case Kind::add: return {binary_add};
        case Kind::subtract: return {binary_sub};
        case Kind::multiply: return {binary_mul};
        case Kind::divide: return {binary_div};
        case Kind::minimum: return {binary_min};
        case Kind::maximum: return {binary_max};
        case Kind::is_equal: return {binary_eq};
        case Kind::is_not_equal: return {binary_ne};
        case Kind::is_less: return {binary_lt};
        case Kind::is_less_equal: return {binary_le};
        case Kind::is_greater: return {binary_gt};
        case Kind::is_greater_equal: return {binary_ge};
        default: throw Unsupported("it has no algorithm for " + step.to_string());
    }
}

Primitive::Primitive(const Problem& problem, const Plan& plan, bool is_image)
    : parameters_(problem.parameters(plan)), is_image_(is_image) {
    attributes.set_scratchpad_mode(dnnl::scratchpad_mode::user);
}

const Tensor* Primitive::tensor(Role role, int number) const {
    const Parameter* found = cli::find(parameters_, role, number);
    return found != nullptr ? &found->tensor : nullptr;
}

Descriptor Primitive::pass(int argument, Role role, int number) {
    const Tensor* given = tensor(role, number);
    if (given == nullptr) return {};
    return pass(argument, role, number, describe(*given, is_image_ && given->rank() > 2));
}

Descriptor Primitive::pass(int argument, Role role, int number, const Descriptor& plain) {
    if (tensor(role, number) == nullptr) return {};
    return arguments_.emplace_back(Argument{argument, role, number, plain}).plain;
}

Descriptor Primitive::pass_epilogue(const Epilogue& epilogue, int first_operand) {
    const Tensor& dst = parameters_.front().tensor;
    const int channels = is_image_ ? 1 : dst.rank() - 1;
    dnnl::post_ops steps;
    Descriptor bias;
    for (int number = first_operand; const Step& step : epilogue) {
        const int post_op = DNNL_ARG_ATTR_MULTIPLE_POST_OP(steps.len());
        const auto pass_operand = [&](int argument, const Tensor& operand) {
            return pass(argument, Role::operands, number++,
                        describe(operand, is_image_ && operand.rank() > 2));
        };
        if (step.kind == Step::Kind::bias) {
            Dims shape(is_image_ ? 1 : dst.rank(), 1);
            shape.back() = dst.size(channels);
            bias = pass_operand(DNNL_ARG_BIAS, Tensor::dense(step.operand.type, shape));
        } else if (step.kind == Step::Kind::add_dst) {
            steps.append_sum(step.parameters[0]);
        } else if (step.kind == Step::Kind::prelu) {
            pass_operand(post_op | DNNL_ARG_WEIGHTS, step.operand);
            steps.append_prelu(1 << channels);
        } else if (step.takes_pointer()) {
            steps.append_binary(post_op_of(step).algorithm,
                                pass_operand(post_op | DNNL_ARG_SRC_1, step.operand));
        } else {
            const auto [algorithm, alpha, beta] = post_op_of(step);
            steps.append_eltwise(algorithm, alpha, beta);
        }
    }
    attributes.set_post_ops(steps);
    return bias;
}

void Primitive::pass_quantization(Role role, std::optional<int> mask) {
    const auto [argument, scales, zero_points] =
        role == Role::src ? std::tuple(DNNL_ARG_SRC, Role::src_scales, Role::src_zero_points)
        : role == Role::dst
            ? std::tuple(DNNL_ARG_DST, Role::dst_scales, Role::dst_zero_points)
            : std::tuple(DNNL_ARG_WEIGHTS, Role::weights_scales, Role::weights_zero_points);
    for (const Role part : {scales, zero_points}) {
        const Tensor* values = tensor(part);
        if (values == nullptr) continue;

        // oneDNN has groups along the last two dimensions.
        int varying = 0;
        Dims groups;
        for (int dim = 0; dim < values->rank(); ++dim) {
            const std::int64_t size = values->size(dim);
            varying |= (size > 1 ? 1 : 0) << dim;
            if (dim + 2 >= values->rank())
                groups.push_back(size > 1 ? tensor(role)->size(dim) / size : 1);
        }
        if (std::ranges::count(groups, 1) == std::ssize(groups)) groups.clear();
        if (part == scales) {
            attributes.set_scales(argument, mask.value_or(varying), groups, type_of(values->type));
        } else {
            attributes.set_zero_points(argument, mask.value_or(varying), groups,
                                       type_of(values->type));
        }
        pass(argument | (part == scales ? DNNL_ARG_ATTR_SCALES : DNNL_ARG_ATTR_ZERO_POINTS), part,
             0, describe(Tensor::dense(values->type, {values->elements()})));
    }
}

}  // namespace lanewise::bench
