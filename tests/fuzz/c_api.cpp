// Describes one operator to the C API: mostly a valid one, with some sizes, strides, ranks or
// enumerators that are hostile. The library may refuse it, but must not crash, hang or blame
// itself.

#include "fuzz/descriptions.hpp"

namespace lanewise::fuzz {
namespace {

Shape joined(Shape front, const Shape& back) {
    front.insert(front.end(), back.begin(), back.end());
    return front;
}

lanewise_plan_options draw_options(Descriptions& draw) {
    lanewise_plan_options options{.struct_size = sizeof options};
    if (draw.one_in(4)) {
        options.target = "interpreter";
    } else if (draw.one_in(3)) {
        options.target = draw.among(std::array{"avx2", "avx2_vnni", "avx512_bf16", "neon",
                                               "neon_i8mm", "sve256", "sve512_i8mm"});
    } else if (draw.one_in(12)) {
        lanewise_device* device = nullptr;
        const char* table = draw.among(std::array{"opencl", "xe-hpg", "xe-hpc", "sm_80", "sm_90"});
        require(lanewise_device_open(table, &device));
        options.device = draw.keep(device, lanewise_device_destroy);
        options.alignment = draw.mostly(0, 8);
    }
    return options;
}

template <class Operator>
using Planner = lanewise_status (*)(const Operator*, const lanewise_gradient*,
                                    const lanewise_plan_options*, lanewise_plan**);

// Plans the operator, and then a variant that needs the shape of its result: with a layout and an
// epilogue, with another strategy, or as a gradient.
template <class Operator>
void try_operator(Descriptions& draw, Planner<Operator> planner, Operator operation) {
    operation.struct_size = sizeof operation;
    lanewise_plan_options options = draw_options(draw);
    const auto try_plan = [&](const lanewise_gradient* gradient) {
        lanewise_plan* plan = nullptr;
        if (accepted(planner(&operation, gradient, &options, &plan))) exercise(plan, draw);
        return draw.keep(plan, lanewise_plan_destroy);
    };
    const lanewise_plan* plan = try_plan(nullptr);
    if (plan == nullptr) return;

    lanewise_plan_info info{.struct_size = sizeof info};
    require(lanewise_plan_get_info(plan, &info));
    const Shape dst = shape_of(info.dst);
    if constexpr (requires { operation.src; }) {
        if (draw.one_in(3)) {
            lanewise_gradient gradient{
                .struct_size = sizeof gradient,
                .of = draw.one_in(2) ? draw.code(7, 1) : LANEWISE_OF_SRC,
                .dst_gradient = draw.output(dst),
            };
            if ((gradient.of & LANEWISE_OF_SRC) != 0) {
                gradient.src_gradient = draw.output(shape_of(operation.src));
                if (draw.one_in(3)) gradient.epilogue = draw.epilogue(shape_of(operation.src));
            }
            plan = try_plan(&gradient);
            lanewise_candidate_info other{.struct_size = sizeof other};
            if (accepted(lanewise_plan_candidate(plan, draw.below(6), &other))) {
                options.strategy = other.strategy;
                try_plan(&gradient);
            }
            return;
        }
    }

    lanewise_candidate_info other{.struct_size = sizeof other};
    if (accepted(lanewise_plan_candidate(plan, draw.below(8), &other)) && other.refusal[0] == 0) {
        options.strategy = other.strategy;
    }
    if (draw.one_in(4)) options.weights_format = info.weights_format;
    operation.dst = draw.output(dst);
    if constexpr (requires { operation.epilogue; }) operation.epilogue = draw.epilogue(dst);
    if constexpr (requires { operation.dst_quantization; }) {
        operation.dst_quantization = draw.quantization(dst);
    }
    try_plan(nullptr);
}

const lanewise_tensor* draw_any(Descriptions& draw) {
    const lanewise_type type = draw.type();
    return draw.tensor(type, draw.shape(1 + draw.below(4)));
}

const lanewise_tensor* draw_image(Descriptions& draw, int axes) {
    const lanewise_type type = draw.type();
    return draw.tensor(type, draw.shape(2 + axes));
}

std::int32_t draw_axis(Descriptions& draw) { return draw.code(4, -2); }

// The types of src and the weights.
std::array<lanewise_type, 2> draw_factors(Descriptions& draw) {
    if (draw.one_in(5)) return {draw.code(2, LANEWISE_S8), draw.code(2, LANEWISE_S8)};
    if (draw.one_in(5)) return {draw.type(), draw.code(8, LANEWISE_S8)};
    return {draw.type(), draw.type()};
}

void convolution(Descriptions& draw) {
    const int axes = 1 + draw.below(3);
    const auto [src_type, weights_type] = draw_factors(draw);
    const bool transposed = draw.one_in(3);
    const std::int64_t groups = draw.one_in(3) ? draw.size() : 1;
    const std::int64_t inputs = draw.one_in(4) ? 1 : draw.size();
    const std::int64_t outputs = draw.one_in(4) ? 1 : draw.size();
    Shape filter(axes, 1 + draw.below(3));
    for (std::int64_t& taps : filter) taps = draw.one_in(4) ? draw.size() : taps;
    const Shape src = joined({draw.size(), times(groups, inputs)}, draw.shape(axes));
    const Shape weights = joined(
        transposed ? Shape{times(groups, inputs), outputs} : Shape{times(groups, outputs), inputs},
        filter);
    const auto seldom = [&](int least) {
        return draw.one_in(2) ? draw.attribute(axes, least) : lanewise_dims{};
    };
    try_operator(draw, lanewise_plan_convolution,
                 {.src = draw.tensor(src_type, src),
                  .weights = draw.tensor(weights_type, weights),
                  .stride = draw.attribute(axes, 1),
                  .padding = draw.attribute(axes, 0),
                  .padding_end = seldom(0),
                  .output_padding = transposed ? seldom(0) : lanewise_dims{},
                  .dilation = seldom(1),
                  .groups = groups,
                  .transposed = transposed,
                  .constant_weights = draw.code(2),
                  .algorithm = draw.one_in(4) ? draw.code(3) : 0,
                  .math = draw.code(2),
                  .src_quantization = draw.quantization({}),
                  .weights_quantization = draw.quantization(weights)});
}

void matmul(Descriptions& draw) {
    const auto [src_type, weights_type] = draw_factors(draw);
    const Shape batch = draw.shape(draw.below(3));
    const std::int64_t k = draw.size();
    const Shape src = draw.one_in(8) ? Shape{k} : joined(batch, {draw.size(), k});
    const Shape weights =
        draw.one_in(8) ? Shape{k} : joined(draw.one_in(2) ? batch : Shape{}, {k, draw.size()});
    try_operator(draw, lanewise_plan_matmul,
                 {.src = draw.tensor(src_type, src),
                  .weights = draw.tensor(weights_type, weights),
                  .constant_weights = draw.code(2),
                  .math = draw.code(2),
                  .quantize_rows = draw.one_in(8),
                  .independent_rows = draw.one_in(4),
                  .src_quantization = draw.quantization(src),
                  .weights_quantization = draw.quantization(weights)});
}

void attention(Descriptions& draw) {
    const Shape batch = draw.shape(draw.below(2));
    const std::int64_t shared = draw.size();
    const std::int64_t heads = times(shared, draw.mostly(1 + draw.below(2), 16));
    const std::int64_t queries = draw.size();
    const std::int64_t keys = draw.size();
    const std::int64_t depth = draw.size();
    const auto tensor = [&](const Shape& last) {
        return draw.tensor(draw.type(), joined(batch, last));
    };
    const lanewise_type mask = draw.one_in(2) ? LANEWISE_U8 : draw.type();
    const bool has_scale = draw.one_in(3);
    try_operator(draw, lanewise_plan_attention,
                 {.query = tensor({heads, queries, depth}),
                  .key = tensor({shared, keys, depth}),
                  .value = tensor({shared, keys, draw.size()}),
                  .mask = draw.one_in(2) ? draw.operand(mask, {heads, queries, keys}) : nullptr,
                  .causal = draw.code(3),
                  .has_scale = has_scale,
                  .scale = has_scale ? draw.real() : 0});
}

void softmax(Descriptions& draw) {
    try_operator(draw, lanewise_plan_softmax,
                 {.src = draw_any(draw),
                  .has_axis = 1,
                  .axis = draw_axis(draw),
                  .log = draw.code(2),
                  .masked = draw.code(2),
                  .relaxed = draw.code(2),
                  .src_quantization = draw.quantization({})});
}

void pooling(Descriptions& draw) {
    const int axes = 1 + draw.below(3);
    lanewise_pooling operation{.src = draw_image(draw, axes), .kind = draw.code(3)};
    if (operation.kind == LANEWISE_POOLING_MAX) operation.indices = draw.code(3);
    if (draw.one_in(4)) {
        operation.output_size = draw.attribute(axes, 1, true);
    } else {
        operation.ceil_mode = draw.code(2);
        operation.window = draw.attribute(axes, 1, true);
        operation.stride = draw.attribute(axes, 1);
        operation.padding = draw.attribute(axes, 0);
        operation.padding_end = draw.attribute(axes, 0);
        operation.dilation = draw.attribute(axes, 1);
    }
    try_operator(draw, lanewise_plan_pooling, operation);
}

void resampling(Descriptions& draw) {
    const int axes = 1 + draw.below(3);
    std::vector<double> factors(draw.one_in(2) ? 0 : draw.one_in(2) ? 1 : axes);
    for (double& factor : factors) factor = draw.real();
    try_operator(draw, lanewise_plan_resampling,
                 {.src = draw_image(draw, axes),
                  .kind = draw.code(3),
                  .align_corners = draw.one_in(4),
                  .output_size = draw.attribute(axes, 3, factors.empty()),
                  .scale_factors = factors.data(),
                  .scale_factor_count = factors.size()});
}

void local_response_norm(Descriptions& draw) {
    try_operator(draw, lanewise_plan_local_response_norm,
                 {.src = draw_image(draw, draw.below(4)),
                  .kind = draw.code(2),
                  .even_window = draw.code(3),
                  .size = draw.size(),
                  .has_alpha = 1,
                  .has_beta = 1,
                  .has_k = 1,
                  .alpha = draw.real(),
                  .beta = draw.real(),
                  .k = draw.real()});
}

void normalization(Descriptions& draw) {
    lanewise_normalization operation{
        .kind = draw.code(4), .statistics = draw.code(4), .has_epsilon = 1, .epsilon = draw.real()};
    Shape src = draw.shape(draw.below(3));
    Shape weights = draw.shape(1 + draw.below(2));
    if (operation.kind <= LANEWISE_NORMALIZATION_RMS) {
        operation.has_axis = 1;
        operation.axis = draw.code(1, static_cast<int>(src.size()));
        src = joined(src, weights);
    } else {
        if (operation.kind == LANEWISE_NORMALIZATION_GROUP) operation.groups = draw.size();
        weights = {times(std::max(operation.groups, 1L), draw.size())};
        src = joined({draw.size(), weights.front()}, src);
    }
    operation.src = draw.tensor(draw.type(), src);
    if (draw.one_in(2)) operation.weights = draw.tensor(draw.type(), weights);
    if (draw.one_in(2)) operation.bias = draw.tensor(draw.type(), weights);
    try_operator(draw, lanewise_plan_normalization, operation);
}

void reduction(Descriptions& draw) {
    lanewise_reduction operation{.src = draw_any(draw),
                                 .kind = draw.code(7),
                                 .keep_dims = draw.code(2),
                                 .axes = draw.attribute(2, -1)};
    if (operation.kind >= LANEWISE_REDUCTION_POWER_SUM) {
        operation.p = draw.real();
        operation.epsilon = draw.real();
        operation.at_least = draw.real();
    }
    try_operator(draw, lanewise_plan_reduction, operation);
}

void reorder(Descriptions& draw) {
    const Shape shape = draw.shape(draw.below(6));
    try_operator(draw, lanewise_plan_reorder,
                 {.src = draw.tensor(draw.code(LANEWISE_S64, LANEWISE_F32), shape),
                  .src_quantization = draw.quantization(shape)});
}

void elementwise(Descriptions& draw) {
    const lanewise_tensor* src = draw_any(draw);
    try_operator(draw, lanewise_plan_elementwise,
                 {.src = src,
                  .epilogue = draw.epilogue(shape_of(src)),
                  .gradient_from_dst = draw.one_in(4)});
}

void selection(Descriptions& draw) {
    const Shape shape = draw.shape(draw.below(5));
    try_operator(draw, lanewise_plan_select,
                 {.mask = draw.operand(draw.one_in(3) ? draw.type() : LANEWISE_U8, shape),
                  .src = draw.operand(draw.type(), shape),
                  .other = draw.operand(draw.type(), shape)});
}

void sum(Descriptions& draw) {
    const Shape shape = draw.shape(draw.below(5));
    std::vector<const lanewise_tensor*> sources(draw.below(draw.one_in(10) ? 40 : 5));
    std::vector<double> scales(draw.one_in(2) ? sources.size() : 0);
    for (const lanewise_tensor*& source : sources) source = draw.operand(draw.type(), shape);
    for (double& scale : scales) scale = draw.real();
    try_operator(
        draw, lanewise_plan_sum,
        {.sources = sources.data(), .source_count = sources.size(), .scales = scales.data()});
}

void prelu(Descriptions& draw) {
    const lanewise_tensor* src = draw_any(draw);
    try_operator(draw, lanewise_plan_prelu,
                 {.src = src, .weights = draw.operand(draw.type(), shape_of(src))});
}

void concat(Descriptions& draw) {
    const Shape front = draw.shape(draw.below(3));
    const Shape back = draw.shape(draw.below(3));
    std::vector<const lanewise_tensor*> sources(draw.below(5));
    for (const lanewise_tensor*& source : sources) {
        source = draw.tensor(draw.type(), joined(joined(front, {draw.size()}), back));
    }
    try_operator(draw, lanewise_plan_concat,
                 {.sources = sources.data(),
                  .source_count = sources.size(),
                  .axis = draw.code(1, static_cast<int>(front.size()))});
}

void shuffle(Descriptions& draw) {
    const std::int64_t groups = draw.size();
    const Shape front = draw.shape(draw.below(3));
    const Shape shape = joined(joined(front, {times(groups, draw.size())}), draw.shape(1));
    try_operator(draw, lanewise_plan_shuffle,
                 {.src = draw.tensor(draw.type(), shape),
                  .groups = groups,
                  .has_axis = 1,
                  .axis = draw.code(1, static_cast<int>(front.size()))});
}

// They check no memory but for null, so they are only generated.
void microkernels(Descriptions& draw) {
    const auto [a_type, b_type] = draw_factors(draw);
    const lanewise_plan_options options = draw_options(draw);
    const auto leading = [&] { return draw.mostly(draw.one_in(3) ? 80 : 0, 12); };
    lanewise_brgemm brgemm{.struct_size = sizeof brgemm,
                           .m = draw.size(),
                           .n = draw.size(),
                           .k = draw.size(),
                           .a_type = a_type,
                           .b_type = b_type,
                           .lda = leading(),
                           .ldb = leading(),
                           .ldc = leading(),
                           .accumulate = draw.code(2),
                           .batch = draw.code(3),
                           .a_stride = draw.mostly(0, 12),
                           .b_stride = draw.mostly(0, 12)};
    brgemm.epilogue = draw.epilogue({brgemm.m, brgemm.n});
    if (draw.one_in(3)) brgemm.dst = draw.tensor(draw.type(), {brgemm.m, brgemm.n});
    lanewise_brgemm_kernel* product = nullptr;
    accepted(lanewise_brgemm_kernel_create(&brgemm, &options, &product));
    lanewise_brgemm_kernel_destroy(product);

    const lanewise_pack pack{.struct_size = sizeof pack,
                             .k = brgemm.k,
                             .n = brgemm.n,
                             .ld = leading(),
                             .src_type = draw.one_in(4) ? draw.type() : b_type,
                             .dst_type = b_type,
                             .a_type = a_type,
                             .transposed = draw.code(2),
                             .panel_width = draw.code(1, 16 * draw.below(5))};
    lanewise_pack_kernel* copy = nullptr;
    accepted(lanewise_pack_kernel_create(&pack, &options, &copy));
    lanewise_pack_kernel_destroy(copy);
}

}  // namespace
}  // namespace lanewise::fuzz

// NOLINTNEXTLINE(readability-identifier-naming)
extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
    using namespace lanewise::fuzz;
    // Those with the most strategies come several times.
    constexpr std::array<void (*)(Descriptions&), 22> operators{
        convolution,   convolution, convolution, convolution, matmul,     matmul,
        attention,     softmax,     pooling,     pooling,     resampling, local_response_norm,
        normalization, reduction,   reorder,     elementwise, selection,  sum,
        prelu,         concat,      shuffle,     microkernels};
    Descriptions draw({data, size});
    draw.among(operators)(draw);
    return 0;
}
