#include "call.hpp"

#include <algorithm>
#include <stdexcept>

namespace lanewise::test {
namespace {

// In one case of so many, one dimension of one descriptor is wrong, and only the status counts.
constexpr Index spoiling_period = 12;

Tensor quantization_of(const Tensor& of, int mask, const Dims& groups, Type type) {
    Index count = 1;
    for (int dim = 0; dim < of.rank(); ++dim) {
        const int group = dim - of.rank() + static_cast<int>(groups.size());
        if ((mask >> dim & 1) != 0) count *= of.dims[dim] / (group < 0 ? 1 : groups[group]);
    }
    return {{count}, type};
}

template <class Value>
Values scalar_query(const_dnnl_primitive_desc_t described, dnnl_query_t what) {
    Value value{};
    const dnnl_status_t status = dnnl_primitive_desc_query(described, what, 0, &value);
    return {static_cast<double>(status), static_cast<double>(value)};
}

}  // namespace

Call::Call(Case& test, std::string name) : test_(test), name_(std::move(name)) {
    dnnl_primitive_attr_t made = nullptr;
    check(dnnl_primitive_attr_create(&made), "dnnl_primitive_attr_create");
    attributes_ = {made, dnnl_primitive_attr_destroy};
    test.note("| " + name_);
    if (test.chance(0.3)) {
        test.note("scratchpad");
        check(dnnl_primitive_attr_set_scratchpad_mode(made, dnnl_scratchpad_mode_user), "a mode");
    }
    // Values on the grid fit every narrower type that this allows.
    if (test.chance(0.1) && test.is_on_grid()) {
        const auto mode =
            test.pick({dnnl_fpmath_mode_bf16, dnnl_fpmath_mode_tf32, dnnl_fpmath_mode_any});
        test.note(fmt::format("math={}", dnnl_fpmath_mode2str(mode)));
        check(dnnl_primitive_attr_set_fpmath_mode(made, mode), "a mode");
    }
    if (test.chance(0.05)) check(dnnl_primitive_attr_set_deterministic(made, 1), "a mode");
}

Call::Argument& Call::add(int number, const Tensor& tensor) {
    Argument& argument = arguments_.emplace_back();
    argument.number = number;
    argument.tensor = tensor;
    argument.type = tensor.type;
    const Index round = test_.seed() / spoiling_period;
    if (test_.seed() % spoiling_period == 1 && round % 3 + 1 == std::ssize(arguments_) &&
        number < DNNL_ARG_ATTR_SCALES) {
        argument.tensor.dims[round / 3 % tensor.rank()] += 2;
        spoiled_ = true;
    }
    test_.note(fmt::format("{}={}", number, argument.tensor.to_string()));
    if (test_.is_simplified()) {
        argument.tensor = argument.tensor.in(Format::plain);
        if (!is_integer(tensor.type)) argument.tensor.type = dnnl_f32;
    }
    argument.declared = argument.descriptor = argument.tensor.describe();
    return argument;
}

Call::Argument& Call::find(int number) {
    return *std::ranges::find(arguments_, number, &Argument::number);
}

const Values& Call::result(int number) const {
    return *std::ranges::find(arguments_, number, &Argument::number)->values;
}

Values Call::draw(int number, const Tensor& tensor, Range range) const {
    if (range.low == range.high) {
        const bool is_unsigned = tensor.type == dnnl_u8 || tensor.type == dnnl_u4;
        range = is_integer(tensor.type) ? Range{is_unsigned ? 0.0 : -8.0, is_unsigned ? 15.0 : 7.0}
                                        : Range{-1, 1};
    }
    if (range.step == 0 && test_.is_on_grid()) range.step = 0.125;
    Random random(static_cast<std::uint64_t>(test_.seed() * 1000003 + number));
    return random_values(random, tensor.elements(), tensor.type, range);
}

Borrowed Call::reads(int number, const Tensor& tensor, Range range) {
    return reads(number, tensor, draw(number, tensor, range));
}

Borrowed Call::reads(int number, const Tensor& tensor, Values values) {
    Argument& argument = add(number, tensor);
    argument.values = std::move(values);
    return argument.declared.get();
}

Borrowed Call::writes(int number, const Tensor& tensor) {
    Argument& argument = add(number, tensor);
    argument.written = true;
    return argument.declared.get();
}

Borrowed Call::overwrites(int number, int input) {
    Argument argument = find(input);
    argument.number = number;
    argument.written = true;
    argument.shares = input;
    test_.note("in place");
    return arguments_.emplace_back(argument).declared.get();
}

Borrowed Call::at_run_time(int mask) {
    Argument& argument = arguments_.back();
    test_.note(fmt::format("run_time={}", mask));
    Dims dims = argument.tensor.dims;
    Dims strides = query_array(argument.descriptor.get(), dnnl_query_strides);
    const int innermost =
        argument.tensor.rank() - (argument.tensor.format == Format::transposed ? 2 : 1);
    for (int dim = 0; dim < argument.tensor.rank(); ++dim) {
        if ((mask >> dim & 1) != 0) dims[dim] = DNNL_RUNTIME_DIM_VAL;
        if (dim != innermost) strides[dim] = DNNL_RUNTIME_DIM_VAL;
    }
    dnnl_memory_desc_t made = nullptr;
    check(dnnl_memory_desc_create_with_strides(&made, argument.tensor.rank(), dims.data(),
                                               argument.tensor.type, strides.data()),
          "run-time strides");
    argument.declared = own(made);
    return made;
}

const_dnnl_primitive_desc_t Call::follow(const Call& forward) {
    workspace_ = forward.workspace_;
    return forward.described_.get();
}

void Call::scale(int number, const Tensor& of, int mask, double unit, const Dims& groups,
                 Type type) {
    const Tensor tensor = quantization_of(of, mask, groups, type);
    Values values = draw(DNNL_ARG_ATTR_SCALES | number, tensor, {0.5, 2, 0.5});
    for (double& value : values) value = unit * (value == 1.5 ? 1 : value);
    test_.note(fmt::format("scales={}", mask));
    reads(DNNL_ARG_ATTR_SCALES | number, tensor, values);
    check(
        dnnl_primitive_attr_set_scales(attributes(), number, mask, static_cast<int>(groups.size()),
                                       groups.data(), arguments_.back().tensor.type),
        "dnnl_primitive_attr_set_scales");
}

void Call::shift(int number, const Tensor& of, int mask, const Dims& groups, Type type) {
    test_.note(fmt::format("zero_points={}", mask));
    const bool is_signed = of.type != dnnl_u8 && of.type != dnnl_u4 && type != dnnl_u8;
    reads(DNNL_ARG_ATTR_ZERO_POINTS | number, quantization_of(of, mask, groups, type),
          Range{is_signed ? -5.0 : 0.0, 7});
    check(dnnl_primitive_attr_set_zero_points(attributes(), number, mask,
                                              static_cast<int>(groups.size()), groups.data(), type),
          "dnnl_primitive_attr_set_zero_points");
}

void Call::append_eltwise(dnnl_post_ops_t steps) {
    bool& exact = test_.tolerance.exact;
    auto kind = test_.pick({dnnl_eltwise_relu, dnnl_eltwise_relu, dnnl_eltwise_abs,
                            dnnl_eltwise_linear, dnnl_eltwise_clip, dnnl_eltwise_clip_v2});
    if (test_.chance(0.4)) {
        kind = test_.pick({dnnl_eltwise_tanh, dnnl_eltwise_elu, dnnl_eltwise_soft_relu,
                           dnnl_eltwise_hardsigmoid, dnnl_eltwise_logistic, dnnl_eltwise_gelu_tanh,
                           dnnl_eltwise_swish, dnnl_eltwise_gelu_erf, dnnl_eltwise_mish,
                           dnnl_eltwise_hardswish});
        exact = false;
    } else if (test_.chance(0.1) && exact) {
        kind = dnnl_eltwise_round;
    }
    const bool is_plain = kind == dnnl_eltwise_relu && test_.chance(0.6);
    const float alpha = is_plain ? 0 : test_.pick({0.25F, 0.5F, 1.0F});
    // docs/onednn.md: as a post-op, hardswish takes only the beta of its usual definition.
    const float beta = kind == dnnl_eltwise_hardswish ? 0.5F : test_.pick({1.0F, 6.0F});
    test_.note(fmt::format("{}({},{})", dnnl_alg_kind2str(kind), alpha, beta));
    check(dnnl_post_ops_append_eltwise(steps, kind, alpha, beta), "dnnl_post_ops_append_eltwise");
}

void Call::append_binary(dnnl_post_ops_t steps, const Tensor& dst) {
    bool& exact = test_.tolerance.exact;
    auto kind = test_.pick({dnnl_binary_add, dnnl_binary_add, dnnl_binary_sub, dnnl_binary_mul,
                            dnnl_binary_div, dnnl_binary_min, dnnl_binary_max});
    if (test_.chance(0.15) && exact) {
        kind = test_.pick({dnnl_binary_ge, dnnl_binary_gt, dnnl_binary_le, dnnl_binary_lt,
                           dnnl_binary_eq, dnnl_binary_ne});
    }
    exact &= kind != dnnl_binary_mul && kind != dnnl_binary_div;
    test_.note(dnnl_alg_kind2str(kind));
    Tensor operand{draw_broadcast(test_, dst.dims), test_.pick({dnnl_f32, dnnl_f32, dnnl_s8})};
    // oneDNN's kernels misplace some operands that are not one for each channel.
    if (operand.elements() != (dst.rank() > 1 ? operand.dims[1] : 1)) test_.simplify();
    if (operand.dims == dst.dims && dst.format == Format::channels_last)
        operand.format = dst.format;
    const int number = DNNL_ARG_ATTR_MULTIPLE_POST_OP(dnnl_post_ops_len(steps)) | DNNL_ARG_SRC_1;
    const Range range = kind == dnnl_binary_div ? Range{1, 3} : Range{-2, 2};
    check(dnnl_post_ops_append_binary(steps, kind, reads(number, operand, range)),
          "dnnl_post_ops_append_binary");
}

void Call::draw_post_ops(const Tensor& dst, bool of_product) {
    dnnl_post_ops_t steps = nullptr;
    check(dnnl_post_ops_create(&steps), "dnnl_post_ops_create");
    const std::shared_ptr<dnnl_post_ops> owner(steps, dnnl_post_ops_destroy);
    bool has_sum = false;
    for (Index left = test_.pick({0, 0, 1, 1, 2, 3}); left > 0; --left) {
        if (of_product && !has_sum && test_.chance(0.3)) {
            has_sum = true;
            const float factor = test_.pick({1.0F, 1.0F, 0.5F, -2.0F});
            const int zero_point = dst.type == dnnl_u8 ? test_.pick({0, 3}) : 0;
            test_.note(fmt::format("sum({},{})", factor, zero_point));
            find(DNNL_ARG_DST).values = draw(DNNL_ARG_DST, dst, {});
            check(dnnl_post_ops_append_sum(steps, factor, zero_point, dnnl_data_type_undef),
                  "dnnl_post_ops_append_sum");
        } else if (of_product && test_.chance(0.1) && dst.rank() <= 5) {
            const int mask = test_.pick({0, 2});
            test_.note(fmt::format("prelu({})", mask));
            test_.tolerance.exact = false;
            reads(DNNL_ARG_ATTR_MULTIPLE_POST_OP(dnnl_post_ops_len(steps)) | DNNL_ARG_WEIGHTS,
                  quantization_of(dst, mask, {}, dnnl_f32));
            check(dnnl_post_ops_append_prelu(steps, mask), "dnnl_post_ops_append_prelu");
        } else if (test_.chance(0.55)) {
            append_eltwise(steps);
        } else {
            append_binary(steps, dst);
        }
    }
    check(dnnl_primitive_attr_set_post_ops(attributes(), steps), "setting post-ops");
}

void Call::observe_queries() {
    const dnnl_primitive_desc* described = described_.get();
    const auto observe = [&](const char* kind, dnnl_query_t what, const auto& answer) {
        test_.same(name(fmt::format("{} query {}", kind, static_cast<int>(what))), answer);
    };
    for (const auto what : {dnnl_query_primitive_kind, dnnl_query_prop_kind, dnnl_query_alg_kind,
                            dnnl_query_axis_s32, dnnl_query_flags}) {
        Values answer = scalar_query<int>(described, what);
        // convolution_auto may become either.
        if (what == dnnl_query_alg_kind &&
            static_cast<int>(answer[1]) == dnnl_convolution_winograd) {
            answer[1] = dnnl_convolution_direct;
        }
        observe("int", what, answer);
    }
    for (const auto what : {dnnl_query_epsilon_f32, dnnl_query_alpha_f32, dnnl_query_beta_f32,
                            dnnl_query_k_f32, dnnl_query_p_f32}) {
        observe("float", what, scalar_query<float>(described, what));
    }
    for (const auto what : {dnnl_query_local_size_s64, dnnl_query_group_size_s64}) {
        observe("long", what, scalar_query<Index>(described, what));
    }
    for (const auto what : {dnnl_query_strides, dnnl_query_dilations, dnnl_query_padding_l,
                            dnnl_query_padding_r, dnnl_query_kernel}) {
        const Index* array = nullptr;
        const bool has = dnnl_primitive_desc_query(described, what, 0, &array) == dnnl_success;
        observe("array", what, has ? Dims(array, array + arguments_[0].tensor.rank() - 2) : Dims());
    }
    for (const auto what :
         {dnnl_query_src_md, dnnl_query_diff_src_md, dnnl_query_weights_md,
          dnnl_query_diff_weights_md, dnnl_query_dst_md, dnnl_query_diff_dst_md}) {
        Dims shapes;
        for (int index = 0; index < 3; ++index) {
            const Borrowed found = dnnl_primitive_desc_query_md(described, what, index);
            for (const Index size : query_array(found, dnnl_query_dims)) shapes.push_back(size);
            shapes.push_back(-1);
        }
        observe("descriptor", what, shapes);
    }
}

bool Call::prepare(Argument& argument) {
    const std::string label = name(fmt::format("argument {}", argument.number));
    const Borrowed chosen =
        dnnl_primitive_desc_query_md(described_.get(), dnnl_query_exec_arg_md, argument.number);
    if (argument.shares != 0) {
        argument.memory = find(argument.shares).memory;
    } else if (argument.tensor.format != Format::any) {
        if (argument.number < DNNL_ARG_ATTR_SCALES) {
            test_.require(label + " keeps its layout",
                          dnnl_memory_desc_equal(chosen, argument.declared.get()) != 0);
        }
        argument.memory = std::make_shared<Memory>(argument.descriptor.get());
        if (argument.values) argument.memory->write(*argument.values);
    } else {
        test_.require(label + " keeps its shape and type",
                      query_array(chosen, dnnl_query_dims) == argument.tensor.dims &&
                          query<Type>(chosen, dnnl_query_data_type) == argument.tensor.type);
        argument.memory = std::make_shared<Memory>(chosen);
        if (!argument.values) return true;
        Memory plain(argument.tensor.in(Format::plain).describe().get());
        plain.write(*argument.values);
        if (!test_.status(label + " reordered", plain.reorder_to(*argument.memory))) return false;
    }
    return true;
}

void Call::collect(Argument& argument) {
    const std::string label = name(fmt::format("argument {}", argument.number));
    test_.require(label + " is not overrun", argument.memory->has_clean_guards());
    const bool is_overwritten =
        std::ranges::count(arguments_, argument.number, &Argument::shares) > 0;
    if (!argument.written && (test_.is_recording() || is_overwritten)) return;

    Values values;
    if (argument.tensor.format == Format::any) {
        const Memory plain(argument.tensor.in(Format::plain).describe().get());
        check(argument.memory->reorder_to(plain), "the reorder back");
        values = plain.read();
    } else {
        test_.require(label + " has clean padding", argument.memory->has_clean_padding());
        values = argument.memory->read();
    }
    if (argument.written) {
        test_.result(label, values, argument.type);
        argument.values = values;
    } else {
        // Winograd's weights come back to within rounding.
        const double allowed = argument.tensor.format == Format::any ? 1e-5 : 0;
        test_.require(label + " still has its values",
                      std::ranges::equal(values, *argument.values, [&](double now, double then) {
                          return std::abs(now - then) <= allowed;
                      }));
    }
}

bool Call::run_created(dnnl_status_t status, dnnl_primitive_desc_t made) {
    described_ = {made, dnnl_primitive_desc_destroy};
    if (spoiled_) {
        test_.refusal(name("creation with a wrong size"), status);
        return false;
    }
    if (!test_.status(name("creation"), status)) return false;
    while (test_.is_simplified() && dnnl_primitive_desc_next_impl(made) == dnnl_success) {
    }
    const char* implementation = "";
    check(dnnl_primitive_desc_query(made, dnnl_query_impl_info_str, 0, &implementation), "a name");
    test_.note(fmt::format("[{}]", implementation));
    observe_queries();

    std::vector<dnnl_exec_arg_t> passed;
    for (Argument& argument : arguments_) {
        if (!prepare(argument)) return false;
        passed.push_back({argument.number, argument.memory->get()});
    }
    const Memory scratchpad(dnnl_primitive_desc_query_md(made, dnnl_query_scratchpad_md, 0));
    if (!workspace_) {
        workspace_ = std::make_shared<Memory>(
            dnnl_primitive_desc_query_md(made, dnnl_query_workspace_md, 0));
    }
    for (const auto& [number, what, memory] :
         {std::tuple(DNNL_ARG_SCRATCHPAD, dnnl_query_scratchpad_md, scratchpad.get()),
          std::tuple(DNNL_ARG_WORKSPACE, dnnl_query_workspace_md, workspace_->get())}) {
        if (query<int>(dnnl_primitive_desc_query_md(made, what, 0), dnnl_query_ndims_s32) > 0) {
            passed.push_back({number, memory});
        }
    }

    dnnl_primitive_t primitive = nullptr;
    if (!test_.status(name("primitive"), dnnl_primitive_create(&primitive, made))) return false;
    const std::shared_ptr<dnnl_primitive> owner(primitive, dnnl_primitive_destroy);
    const auto count = static_cast<int>(passed.size());
    if (!test_.is_recording() && arguments_[0].tensor.elements() > 0) {
        const dnnl_status_t lacking =
            dnnl_primitive_execute(primitive, stream(), count - 1, &passed[1]);
        test_.require(name("is refused without its first tensor"),
                      lacking == dnnl_invalid_arguments);
    }
    if (!test_.status(name("execution"),
                      dnnl_primitive_execute(primitive, stream(), count, passed.data()))) {
        return false;
    }
    check(dnnl_stream_wait(stream()), "dnnl_stream_wait");
    test_.require(name("scratchpad and workspace are not overrun"),
                  scratchpad.has_clean_guards() && workspace_->has_clean_guards());
    for (Argument& argument : arguments_) collect(argument);
    return true;
}

Type draw_float_type(Case& test) {
    return test.pick({dnnl_f32, dnnl_f32, dnnl_f32, dnnl_f32, dnnl_bf16, dnnl_f16});
}

Type draw_type(Case& test) {
    return test.chance(0.25) ? test.pick({dnnl_s8, dnnl_u8}) : draw_float_type(test);
}

Format draw_format(Case& test) {
    if (test.chance(0.92)) {
        return test.pick({Format::plain, Format::plain, Format::channels_last,
                          Format::channels_last, Format::blocked8, Format::blocked16});
    }
    // Several of oneDNN's kernels accept these, and then take them for dense.
    test.simplify();
    return test.pick({Format::reversed, Format::gapped, Format::view});
}

Dims draw_dims(Case& test, Index rank) {
    Dims dims{test.between(1, 3), test.chance(0.3) ? test.pick({1, 16, 32}) : test.between(2, 37)};
    const Index longest = rank == 3 ? 40 : rank == 4 ? 9 : 4;
    while (std::ssize(dims) < rank) dims.push_back(test.between(1, longest));
    dims.erase(dims.begin(), dims.end() - rank);
    return dims;
}

Dims draw_broadcast(Case& test, Dims dims) {
    const Index last = std::ssize(dims) - 1;
    const Index kept = test.pick<Index>({0, 2, 2, Index{1} << last, -1, -1, test.between(0, 63)});
    for (Index dim = 0; dim <= last; ++dim) {
        if ((kept >> dim & 1) == 0) dims[dim] = 1;
    }
    return dims;
}

Tensor or_any(Case& test, const Tensor& tensor) {
    return test.chance(0.3) ? tensor.in(Format::any) : tensor;
}

}  // namespace lanewise::test
