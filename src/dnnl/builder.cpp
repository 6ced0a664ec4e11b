#include "builder.hpp"

#include <algorithm>

#include "lanewise/reorder.hpp"

namespace lanewise::adapter {
namespace {

std::size_t whole_lines(std::size_t bytes) { return (bytes + cache_line - 1) & ~(cache_line - 1); }

Stage copy_stage(const Value& from, const Value& to, const Epilogue& epilogue = {}) {
    return {.links = {{Role::src, from.slot}, {Role::dst, to.slot}},
            .plan = plan(Reorder{.src = from.tensor, .dst = to.tensor, .epilogue = epilogue},
                         plan_options())};
}

bool fits(const Descriptor& actual, const Descriptor& general) {
    const auto agrees = [](dnnl_dim_t size, dnnl_dim_t wanted) {
        return wanted == DNNL_RUNTIME_DIM_VAL || size == wanted;
    };
    return actual.kind == dnnl_blocked && actual.type == general.type &&
           std::ranges::equal(actual.shape(), general.shape(), agrees);
}

}  // namespace

Builder::Builder(dnnl_primitive_kind_t kind, const dnnl_primitive_attr* attributes)
    : primitive_(std::make_shared<Primitive>()) {
    primitive_->kind = kind;
    if (attributes != nullptr) primitive_->attributes = *attributes;
    primitive_->slots.reserve(4);
    primitive_->properties.reserve(6);
}

Value Builder::declare(Slot::Kind kind, int arg, const Descriptor& desc) {
    support(!desc.has_run_time_values(), "run-time dimensions");
    const bool may_be_packed = primitive_->kind == dnnl_reorder || arg == DNNL_ARG_WEIGHTS;
    Tensor tensor = desc.is_packed() && may_be_packed ? Tensor() : tensor_of(desc);
    primitive_->slots.push_back({.kind = kind, .arg = arg, .desc = desc});
    return {static_cast<int>(primitive_->slots.size() - 1), std::move(tensor)};
}

Value Builder::temporary(Tensor tensor) {
    auto& slots = primitive_->slots;
    slots.push_back({.kind = Slot::Kind::temporary, .start = primitive_->temporary_bytes});
    primitive_->temporary_bytes += whole_lines(tensor.bytes());
    return {static_cast<int>(slots.size() - 1), std::move(tensor)};
}

Value Builder::zero() {
    primitive_->slots.push_back({.kind = Slot::Kind::zero});
    return {static_cast<int>(primitive_->slots.size() - 1), Tensor{f32}};
}

Value Builder::as(const Value& value, const Tensor& wanted) {
    if (value.tensor == wanted) return value;
    Value copy = temporary(wanted);
    if (primitive_->slots[value.slot].kind == Slot::Kind::output) {
        after_.push_back(copy_stage(copy, value));
    } else {
        primitive_->stages.push_back(copy_stage(value, copy));
    }
    return copy;
}

Value Builder::as_dense_f32(const Value& value) {
    return as(value, Tensor::dense(f32, value.tensor.shape()));
}

Value Builder::regroup(const Value& value, const Grouping& grouping) {
    if (auto view = regrouped(value.tensor, grouping)) return {value.slot, std::move(*view)};
    return regroup(as(value, Tensor::dense(value.tensor.type, value.tensor.shape())), grouping);
}

Tensor Builder::bind(Role role, const Value& value) {
    links_.push_back({role, value.slot});
    return value.tensor;
}

Plan Builder::run_plan(Plan made) {
    primitive_->implementation.assign("lanewise_").append(made.strategy());
    primitive_->implementation.append(":").append(made.target());
    primitive_->stages.push_back({.links = std::exchange(links_, {}), .plan = made});
    for (Stage& stage : std::exchange(after_, {})) primitive_->stages.push_back(std::move(stage));
    return made;
}

void Builder::run_instead(std::function<void(const Arguments&)> action) {
    primitive_->implementation = "lanewise_packing";
    primitive_->stages.push_back(
        {.links = std::exchange(links_, {}), .instead = std::move(action)});
}

Value Builder::scaled(const Value& value, int arg) {
    if (!has(DNNL_ARG_ATTR_SCALES, arg)) return value;
    const Value copy =
        temporary(tensor_of(or_like(any(dnnl_f32, value.tensor.shape()), primitive_->desc(arg))));
    Reorder reorder{.src = bind(Role::src, value), .dst = bind(Role::dst, copy)};
    scale(reorder.epilogue, arg);
    run(reorder);
    return copy;
}

bool Builder::has(int family, int arg) const {
    return primitive_->attributes.quantization.contains(family | arg);
}

Tensor Builder::values(int family, int arg, Role role, const Dims& shape,
                       const Grouping& grouping) {
    const Variation& variation = primitive_->attributes.quantization.at(family | arg);
    const Value value = input(family | arg, variation.values(shape));
    if (variation.mask == 0) return bind(role, {value.slot, Tensor{value.tensor.type}});
    return bind(role, grouping.empty() ? value : regroup(value, grouping));
}

Quantization Builder::quantization(int arg, const Dims& shape, const Grouping& grouping) {
    const auto [scales, zero_points] =
        arg == DNNL_ARG_SRC       ? std::pair(Role::src_scales, Role::src_zero_points)
        : arg == DNNL_ARG_WEIGHTS ? std::pair(Role::weights_scales, Role::weights_zero_points)
                                  : std::pair(Role::dst_scales, Role::dst_zero_points);
    Quantization result;
    if (arg == DNNL_ARG_DST && quantized_dst_) return result;
    if (has(DNNL_ARG_ATTR_SCALES, arg))
        result.scales = values(DNNL_ARG_ATTR_SCALES, arg, scales, shape, grouping);
    if (has(DNNL_ARG_ATTR_ZERO_POINTS, arg))
        result.zero_points = values(DNNL_ARG_ATTR_ZERO_POINTS, arg, zero_points, shape, grouping);
    return result;
}

MathMode Builder::math() const {
    const dnnl_fpmath_mode_t mode = primitive_->attributes.math;
    return mode == dnnl_fpmath_mode_bf16 || mode == dnnl_fpmath_mode_any ? MathMode::allow_bf16
                                                                         : MathMode::strict;
}

void Builder::bias(Epilogue& epilogue, const Descriptor& desc) {
    if (desc.is_zero()) return;
    const Value value = input(DNNL_ARG_BIAS, or_dense(desc));
    const DataType type = value.tensor.type;
    bind(Role::operands, as(value, Tensor::dense(type, desc.shape())));
    epilogue.push_back(lanewise::bias(type));
}

void Builder::scale(Epilogue& epilogue, int arg) {
    if (!has(DNNL_ARG_ATTR_SCALES, arg)) return;
    epilogue.push_back(
        multiply(values(DNNL_ARG_ATTR_SCALES, arg, Role::operands, primitive_->desc(arg).shape())));
}

void Builder::post_ops(Epilogue& epilogue, const Value& dst) {
    took_post_ops_ = true;
    for (int index = 0; PostOp & post_op : primitive_->attributes.post_ops.list) {
        const int base = DNNL_ARG_ATTR_MULTIPLE_POST_OP(index++);
        const Dims& shape = dst.tensor.shape();
        if (post_op.kind == dnnl_eltwise) {
            Activation(post_op.algorithm, post_op.alpha, post_op.beta).append_to(epilogue);
        } else if (post_op.kind == dnnl_binary) {
            post_op.operand = or_like(post_op.operand, primitive_->desc(DNNL_ARG_DST));
            const Descriptor desc = given(base | DNNL_ARG_SRC_1, &post_op.operand);
            require(
                desc.kind == dnnl_format_kind_host_scalar ||
                    std::ranges::equal(desc.shape(), shape,
                                       [](auto own, auto all) { return own == 1 || own == all; }),
                "a post-op's operand does not broadcast to dst");
            const Value operand = input(base | DNNL_ARG_SRC_1, desc);
            epilogue.push_back(binary_step(post_op.algorithm, bind(Role::operands, operand)));
        } else if (post_op.kind == dnnl_prelu) {
            const Dims counts = Variation{.mask = post_op.mask}.values(shape).shape();
            const Value slopes =
                input(base | DNNL_ARG_WEIGHTS, or_channels_last(any(dnnl_f32, counts)));
            epilogue.push_back(prelu(bind(Role::operands, slopes)));
        } else if (post_op.type == dnnl_data_type_undef ||
                   type_of(post_op.type) == dst.tensor.type) {
            epilogue.push_back(add_dst(post_op.alpha, static_cast<float>(post_op.zero_point)));
        } else {
            // The bytes of dst hold another type.
            const Value old{dst.slot, {type_of(post_op.type), dst.tensor.layout}};
            require(bits_of(old.tensor.type) == bits_of(dst.tensor.type),
                    "a sum's type has another size");
            if (post_op.alpha == 0) continue;
            const Value copy = temporary({f32, dst.tensor.layout});
            primitive_->stages.push_back(copy_stage(
                old, copy,
                {linear(1, -static_cast<float>(post_op.zero_point)), linear(post_op.alpha)}));
            epilogue.push_back(add(bind(Role::operands, copy)));
        }
    }

    // A Quantization has no zero point for floats, and a Reorder adds it only after rounding. Its
    // scales make an f8 dst saturate, which oneDNN's do not; but no step takes scales by groups.
    const DataType type = dst.tensor.type;
    const bool scaled = has(DNNL_ARG_ATTR_SCALES, DNNL_ARG_DST);
    const bool shifted = has(DNNL_ARG_ATTR_ZERO_POINTS, DNNL_ARG_DST);
    const bool integer = type == s8 || type == u8 || type == s32;
    const bool overflows =
        scaled && (type == f8_e4m3 || type == f8_e5m2) &&
        primitive_->attributes.quantization.at(DNNL_ARG_ATTR_SCALES | DNNL_ARG_DST).groups.empty();
    quantized_dst_ = overflows || (shifted && (!integer || primitive_->kind == dnnl_reorder));
    if (!quantized_dst_) return;
    const auto operand = [&](int family) {
        return values(family, DNNL_ARG_DST, Role::operands, dst.tensor.shape());
    };
    if (scaled) epilogue.push_back(divide(operand(DNNL_ARG_ATTR_SCALES)));
    if (shifted) epilogue.push_back(add(operand(DNNL_ARG_ATTR_ZERO_POINTS)));
}

Epilogue Builder::post_ops(const Value& dst) {
    Epilogue epilogue;
    post_ops(epilogue, dst);
    return epilogue;
}

void Builder::set(dnnl_query_t what, Property value) {
    primitive_->properties.emplace_back(what, value);
}

void Builder::set_dims(dnnl_query_t what, std::span<const dnnl_dim_t> values) {
    std::array<dnnl_dim_t, DNNL_MAX_NDIMS> all{};
    std::ranges::copy(values, all.begin());
    set(what, all);
}

bool Builder::forward(dnnl_prop_kind_t propagation) {
    require(propagation == dnnl_forward_training || propagation == dnnl_forward_inference,
            "the propagation is not forward");
    set(dnnl_query_prop_kind, propagation);
    return propagation == dnnl_forward_training;
}

Descriptor Builder::given(int arg, const Descriptor* desc) {
    require(!at(desc).is_zero(), "a tensor is absent");
    if (!desc->has_run_time_values()) return *desc;
    support(allows_run_time_, "run-time dimensions");
    for (const auto& [each, actual] : actual_) {
        if (each != arg) continue;
        require(fits(*actual, *desc), "a memory does not fit its run-time descriptor");
        return *actual;
    }
    run_time_.emplace_back(arg, *desc);
    Dims shape = desc->shape();
    constexpr dnnl_dim_t trial_size = 256;  // The usual groups of scales divide it.
    std::ranges::replace(shape, DNNL_RUNTIME_DIM_VAL, trial_size);
    return dense(desc->type, shape);
}

void Builder::with_run_time_dims(const Recipe& recipe) {
    allows_run_time_ = true;
    recipe(*this);
    if (run_time_.empty()) return;
    primitive_->recipe = recipe;
    primitive_->stages.clear();
    primitive_->temporary_bytes = 0;
    for (const auto& [arg, desc] : run_time_)
        std::ranges::find(primitive_->slots, arg, &Slot::arg)->desc = desc;
}

void Builder::check_attributes() const {
    const dnnl_primitive_attr& attributes = primitive_->attributes;
    support(took_post_ops_ || attributes.post_ops.list.empty(), "post-ops on this primitive");
    for (const auto& [arg, variation] : attributes.quantization)
        support(primitive_->find(arg) != nullptr, "scales or zero points on this argument");
    for (const auto& [arg, mode] : attributes.rounding)
        support(mode == dnnl_rounding_mode_environment, "stochastic rounding");
    const dnnl_data_type_t type = primitive_->desc(DNNL_ARG_SRC).type;
    support(attributes.accumulation != dnnl_accumulation_mode_f16 &&
                (attributes.accumulation != dnnl_accumulation_mode_s32 || type == dnnl_s8 ||
                 type == dnnl_u8),
            "this accumulation mode");
}

void Builder::size_scratchpad() {
    const int threads = primitive_->threads = OpenMpExecutor().threads();
    std::size_t workspace = 0;
    for (const Stage& stage : primitive_->stages) {
        if (!stage.plan) continue;
        const bool packed = std::ranges::any_of(stage.links, [&](const Stage::Link& link) {
            return primitive_->slots[link.slot].desc.is_packed();
        });
        // The address of packed weights does not matter here.
        workspace = std::max(
            workspace, packed ? stage.plan.workspace_size(threads, stage.plan.packed_at(&threads))
                              : stage.plan.workspace_size(threads));
    }
    if (const std::size_t bytes = primitive_->temporary_bytes + workspace; bytes > 0)
        primitive_->scratchpad = dense(dnnl_u8, {static_cast<dnnl_dim_t>(bytes + cache_line)});
}

std::shared_ptr<const Primitive> Builder::finish() {
    check_attributes();
    if (primitive_->attributes.scratchpad == dnnl_scratchpad_mode_user) size_scratchpad();
    return primitive_;
}

std::shared_ptr<const Primitive> Builder::specialize(
    const Recipe& recipe, std::vector<std::pair<int, const Descriptor*>> actual) {
    actual_ = std::move(actual);
    with_run_time_dims(recipe);
    return primitive_;
}

const Descriptor& hinted(const dnnl_primitive_desc* hint, int arg) {
    return hint != nullptr ? hint->shared->desc(arg) : zero_descriptor;
}

Gradient declare_gradient(Builder& b, const Descriptor* diff_src, const Descriptor* diff_dst,
                          const Descriptor& model) {
    const Descriptor src = b.given(DNNL_ARG_DIFF_SRC, diff_src);
    const Descriptor dst =
        or_like(b.given(DNNL_ARG_DIFF_DST, diff_dst), model.kind == dnnl_blocked ? model : src);
    require(src.shape() == dst.shape(), "diff_src and diff_dst differ in shape");
    return {b.input(DNNL_ARG_DIFF_DST, dst), b.output(DNNL_ARG_DIFF_SRC, or_like(src, dst))};
}

Mapping declare_mapping(Builder& b, const Descriptor* src, const Descriptor* dst) {
    const Descriptor from = b.given(DNNL_ARG_SRC, src);
    const Descriptor to = b.given(DNNL_ARG_DST, dst);
    require(from.shape() == to.shape(), "src and dst differ in shape");
    return {b.input(DNNL_ARG_SRC, from), b.output(DNNL_ARG_DST, or_like(to, from))};
}

void build(dnnl_primitive_desc_t* result, dnnl_engine_t engine, dnnl_primitive_kind_t kind,
           const dnnl_primitive_attr* attributes, const Builder::Recipe& recipe) {
    require(result != nullptr && engine != nullptr, "the result or the engine is null");
    const auto started = Clock::now();
    Builder builder(kind, attributes);
    try {
        recipe(builder);
    } catch (const Error& error) {
        // The recipe has checked oneDNN's rules, so this is one of our own.
        if (error.kind() == Error::Kind::invalid_argument) unimplemented(error.what());
        throw;
    }
    const dnnl_primitive_desc desc{builder.finish()};
    if (traces(Trace::creations)) trace("create", desc.shared->to_string(), started);
    hand_out(result, desc);
}

}  // namespace lanewise::adapter
