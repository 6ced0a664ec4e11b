#include <gtest/gtest.h>

#include <deque>
#include <source_location>
#include <thread>

#include "lanewise/lanewise.h"
#include "lanewise/lanewise.hpp"

// Each operator and gradient must reach through C the plan and the bits that it does through C++.
namespace lanewise::test {
namespace {

using Where = std::source_location;

void ok(lanewise_status status, Where where = Where::current()) {
    if (status == LANEWISE_OK) return;
    throw std::runtime_error("line " + std::to_string(where.line()) + ": " + lanewise_last_error());
}

// A tensor in both languages.
struct Both : Tensor {
    Both(const Dims& shape, DataType element = f32, bool is_channels_last = false)
        : Tensor(is_channels_last ? channels_last(element, shape) : dense(element, shape)) {
        const auto make = is_channels_last ? lanewise_tensor_channels_last : lanewise_tensor_dense;
        ok(make(LANEWISE_F32 + static_cast<int>(element), shape.size(), shape.data(), &c));
    }
    Both(const Both&) = delete;
    Both& operator=(const Both&) = delete;
    ~Both() { lanewise_tensor_destroy(c); }

    lanewise_tensor* c = nullptr;
};

struct Steps {
    explicit Steps(lanewise_step step, const std::vector<double>& parameters = {},
                   const lanewise_tensor* operand = nullptr) {
        ok(lanewise_epilogue_create(&c));
        ok(lanewise_epilogue_append(c, step, parameters.size(), parameters.data(), operand));
    }
    Steps(const Steps&) = delete;
    Steps& operator=(const Steps&) = delete;
    ~Steps() { lanewise_epilogue_destroy(c); }

    lanewise_epilogue* c = nullptr;
};

lanewise_dims dims(const Dims& values) { return {values.data(), values.size()}; }

// Bytes that are finite in every type, and differ from one tensor to the next.
std::vector<std::uint8_t> bytes_for(const Tensor& tensor, std::size_t seed) {
    std::vector<std::uint8_t> bytes(tensor.bytes());
    for (std::size_t i = 0; i < bytes.size(); ++i) bytes[i] = 0x3C + (i * i / 7 + i / 5 + seed) % 5;
    return bytes;
}

int on_threads(void* calls, int workers, lanewise_job job, void* context) {
    ++*static_cast<int*>(calls);
    std::vector<std::jthread> threads;
    for (int worker = 0; worker < workers; ++worker) threads.emplace_back(job, context, worker);
    return 0;
}

// It destroys `actual`.
void expect_same_plan(const Plan& expected, lanewise_plan* actual,
                      const lanewise_executor* executor) {
    const char* text = nullptr;
    ok(lanewise_plan_explain(actual, &text));
    EXPECT_EQ(text, expected.explain());

    std::deque<std::vector<std::uint8_t>> cpp_memory;
    std::deque<std::vector<std::uint8_t>> c_memory;
    std::vector<const void*> cpp_sources;
    std::vector<const void*> c_sources;
    std::vector<const void*> c_operands;
    Arguments cpp;
    lanewise_arguments c{.struct_size = sizeof c, .executor = executor};
    lanewise_parameter_info info{.struct_size = sizeof info};
    for (const Parameter& parameter : expected.parameters()) {
        ok(lanewise_plan_parameter(actual, c_memory.size(), &info));
        ok(lanewise_role_name(info.role, &text));
        EXPECT_EQ(text, name_of(parameter.role));
        ok(lanewise_tensor_explain(info.tensor, &text));
        ASSERT_EQ(text, parameter.tensor.to_string());

        void* cpp_data =
            cpp_memory.emplace_back(bytes_for(parameter.tensor, c_memory.size())).data();
        void* c_data = c_memory.emplace_back(cpp_memory.back()).data();
        if (info.role == LANEWISE_SOURCES) {
            cpp_sources.push_back(cpp_data);
            c_sources.push_back(c_data);
            continue;
        }
        cpp.set(parameter.role, cpp_data);
        (info.role == LANEWISE_OPERANDS ? c_operands.emplace_back() : c.data[info.role]) = c_data;
    }
    EXPECT_EQ(lanewise_plan_parameter(actual, c_memory.size(), &info), LANEWISE_NOT_FOUND);
    cpp.sources = cpp_sources;
    c.sources = c_sources.data();
    c.source_count = c_sources.size();
    c.operands = c_operands.data();
    c.operand_count = c_operands.size();
    expected.run(cpp);
    ok(lanewise_plan_run(actual, &c));
    EXPECT_TRUE(c_memory == cpp_memory);
    lanewise_plan_destroy(actual);
}

template <class Struct>
using Planner = lanewise_status (*)(const Struct*, const lanewise_gradient*,
                                    const lanewise_plan_options*, lanewise_plan**);

// An operator in C, beside the function that plans it.
template <class Struct>
struct InC {
    InC(Planner<Struct> function, const std::type_identity_t<Struct>& fields)
        : planner(function), operation(fields) {
        operation.struct_size = sizeof operation;
    }

    // That of the operator, unless `gradient` is of something.
    void gives(const Plan& expected, lanewise_gradient gradient = {},
               Where where = Where::current()) const {
        const testing::ScopedTrace trace(where.file_name(), static_cast<int>(where.line()), "");
        gradient.struct_size = sizeof gradient;
        lanewise_plan* actual = nullptr;
        ok(planner(&operation, gradient.of != 0 ? &gradient : nullptr, nullptr, &actual), where);
        expect_same_plan(expected, actual, executor);
    }

    Planner<Struct> planner;
    Struct operation;
    const lanewise_executor* executor = nullptr;
};

constexpr int of_src = LANEWISE_OF_SRC;
constexpr int of_weights = LANEWISE_OF_WEIGHTS;
constexpr int of_bias = LANEWISE_OF_BIAS;

class CApi : public testing::Test {
public:
    const Both image{{2, 4, 7, 6}};
    const Both image_last{{2, 4, 7, 6}, bf16, true};
    const Both row{{6}};
    const Both channels{{4}};
    const Both scalar{{}};
    const Steps square_root{LANEWISE_STEP_SQRT};
    const Dims first{2, 1};
    const Dims second{1, 0};
    const Dims third{0, 1};
    const Dims fourth{1, 2};
};

TEST_F(CApi, Convolutions) {
    const Both filters{{4, 2, 3, 2}};
    InC c(lanewise_plan_convolution, {.src = image.c,
                                      .weights = filters.c,
                                      .stride = dims(first),
                                      .padding = dims(second),
                                      .padding_end = dims(third),
                                      .dilation = dims(fourth),
                                      .groups = 2,
                                      .epilogue = square_root.c,
                                      .constant_weights = 1,
                                      .algorithm = LANEWISE_ALGORITHM_DIRECT});
    const Convolution cpp{.src = image,
                          .weights = filters,
                          .stride = first,
                          .padding = second,
                          .padding_end = third,
                          .dilation = fourth,
                          .groups = 2,
                          .epilogue = {sqrt()},
                          .constant_weights = true,
                          .algorithm = Algorithm::direct};
    c.gives(plan(cpp));
    c.gives(plan(SrcGradient<Convolution>{cpp, f16, image_last, {sqrt()}}),
            {.of = of_src,
             .dst_gradient = {.type = LANEWISE_F16},
             .src_gradient = {image_last.c},
             .epilogue = square_root.c});
    c.gives(plan(WeightsGradient<Convolution>{cpp, {}, bf16, true}),
            {.of = of_weights | of_bias, .weights_gradient = {filters.c, LANEWISE_BF16}});

    const TransposedConvolution transposed{.src = image,
                                           .weights = filters,
                                           .stride = first,
                                           .padding = second,
                                           .output_padding = second};
    c = {lanewise_plan_convolution,
         {.src = image.c,
          .weights = filters.c,
          .stride = dims(first),
          .padding = dims(second),
          .output_padding = dims(second),
          .transposed = 1}};
    c.gives(plan(transposed));
    c.gives(plan(SrcGradient<TransposedConvolution>{transposed}), {.of = of_src});
    c.gives(plan(WeightsGradient<TransposedConvolution>{transposed}), {.of = of_weights});
}

TEST_F(CApi, Matmul) {
    const Both src{{5, 8}, u8};
    const Both weights{{8, 6}, s8};
    const Both zero{{}, u8};
    InC(lanewise_plan_matmul, {.src = src.c,
                               .weights = weights.c,
                               .dst = {.type = LANEWISE_F16},
                               .src_quantization = {scalar.c, zero.c},
                               .weights_quantization = {row.c},
                               .dst_quantization = {scalar.c}})
        .gives(plan(Matmul{.src = src,
                           .weights = weights,
                           .dst = f16,
                           .src_quantization = {scalar, zero},
                           .weights_quantization = {row},
                           .dst_quantization = {scalar}}));

    const Both real{{5, 8}};
    InC(lanewise_plan_matmul, {.src = real.c, .weights = weights.c, .quantize_rows = 1})
        .gives(plan(Matmul{.src = real, .weights = weights, .quantize_rows = true}));
    InC(lanewise_plan_matmul,
        {.src = image.c, .weights = row.c, .math = LANEWISE_MATH_ALLOW_BF16, .independent_rows = 1})
        .gives(plan(Matmul{
            .src = image, .weights = row, .math = MathMode::allow_bf16, .independent_rows = true}));
}

TEST_F(CApi, RunsOnTheCallersThreads) {
    int calls = 0;
    lanewise_executor* executor = nullptr;
    ok(lanewise_executor_callback(3, on_threads, &calls, &executor));
    const Both square{{256, 256}};
    InC c(lanewise_plan_matmul, {.src = square.c, .weights = square.c});
    c.executor = executor;
    c.gives(plan(Matmul{.src = square, .weights = square}));
    EXPECT_GT(calls, 0);
    lanewise_executor_destroy(executor);
}

TEST_F(CApi, AttentionAndSoftmax) {
    const Both keys{{2, 2, 9, 6}};
    const Both values{{2, 2, 9, 3}};
    const Both mask{{7, 9}};
    InC(lanewise_plan_attention, {.query = image.c,
                                  .key = keys.c,
                                  .value = values.c,
                                  .mask = mask.c,
                                  .causal = LANEWISE_CAUSAL_TOP_LEFT,
                                  .has_scale = 1,
                                  .scale = 0.25})
        .gives(plan(Attention{image, keys, values, {}, mask, Attention::Causal::top_left, 0.25F}));

    const InC c(lanewise_plan_softmax, {.src = image.c, .has_axis = 1, .axis = 1, .log = 1});
    const Softmax cpp{.src = image, .axis = 1, .log = true};
    c.gives(plan(cpp));
    c.gives(plan(SrcGradient<Softmax>{cpp}), {.of = of_src});
    InC(lanewise_plan_softmax, {.src = image.c, .masked = 1})
        .gives(plan(Softmax{.src = image, .masked = true}));
    InC(lanewise_plan_softmax, {.src = image.c, .has_axis = 1, .relaxed = 1})
        .gives(plan(Softmax{.src = image, .axis = 0, .relaxed = true}));
}

TEST_F(CApi, Windows) {
    const Dims window{3, 2};
    const InC c(lanewise_plan_pooling, {.src = image.c,
                                        .ceil_mode = 1,
                                        .window = dims(window),
                                        .stride = dims(first),
                                        .padding = dims(second),
                                        .indices = LANEWISE_INDICES_FLAT,
                                        .indices_tensor = {.type = LANEWISE_S32}});
    const Pooling cpp{.src = image,
                      .window = window,
                      .stride = first,
                      .padding = second,
                      .ceil_mode = true,
                      .indices = Pooling::Indices::flat,
                      .indices_tensor = s32};
    c.gives(plan(cpp));
    c.gives(plan(SrcGradient<Pooling>{cpp}), {.of = of_src});
    InC(lanewise_plan_pooling,
        {.src = image.c, .kind = LANEWISE_POOLING_AVERAGE, .output_size = dims(window)})
        .gives(plan(Pooling{.src = image, .kind = Pooling::Kind::average, .output_size = window}));

    const std::vector factors{1.5, 2.0};
    const InC resize(lanewise_plan_resampling, {.src = image.c,
                                                .kind = LANEWISE_RESAMPLING_LINEAR,
                                                .align_corners = 1,
                                                .scale_factors = factors.data(),
                                                .scale_factor_count = 2});
    const Resampling resampling{image, {}, Resampling::Kind::linear, {}, factors, true};
    resize.gives(plan(resampling));
    resize.gives(plan(SrcGradient<Resampling>{resampling}), {.of = of_src});
    InC(lanewise_plan_resampling,
        {.src = image.c, .kind = LANEWISE_RESAMPLING_NEAREST_EXACT, .output_size = dims(window)})
        .gives(plan(Resampling{image, {}, Resampling::Kind::nearest_exact, window}));

    using Norm = LocalResponseNorm;
    const InC response(lanewise_plan_local_response_norm,
                       {.src = image.c,
                        .kind = LANEWISE_LRN_WITHIN_CHANNEL,
                        .even_window = LANEWISE_EVEN_WINDOW_LONGER_BEHIND,
                        .size = 2,
                        .has_alpha = 1,
                        .has_beta = 1,
                        .has_k = 1,
                        .alpha = 0.1,
                        .beta = 0.6,
                        .k = 2});
    const Norm norm{image, {}, Norm::Kind::within_channel,     2, 0.1F,
                    0.6F,  2,  Norm::EvenWindow::longer_behind};
    response.gives(plan(norm));
    response.gives(plan(SrcGradient<Norm>{norm}), {.of = of_src});
}

TEST_F(CApi, NormalizationsAndReductions) {
    InC c(lanewise_plan_normalization, {.src = image.c,
                                        .weights = row.c,
                                        .bias = row.c,
                                        .statistics = LANEWISE_STATISTICS_WRITTEN,
                                        .has_epsilon = 1,
                                        .epsilon = 0.1});
    const LayerNormalization layer{image, {}, -1, row, row, 0.1F, Statistics::written};
    c.gives(plan(layer));
    c.gives(plan(Gradients<LayerNormalization>{layer, {}, {}, true, true}),
            {.of = of_src | of_weights | of_bias});

    c = {lanewise_plan_normalization,
         {.src = image.c,
          .kind = LANEWISE_NORMALIZATION_RMS,
          .has_axis = 1,
          .axis = 2,
          .has_epsilon = 1}};
    const RmsNormalization rms{image, {}, 2, {}, {}, 0};
    c.gives(plan(rms));
    c.gives(plan(Gradients<RmsNormalization>{rms, {}, f16}),
            {.of = of_src, .src_gradient = {.type = LANEWISE_F16}});

    c = {lanewise_plan_normalization,
         {.src = image.c, .bias = channels.c, .kind = LANEWISE_NORMALIZATION_GROUP, .groups = 2}};
    const GroupNormalization group{image, {}, 2, {}, channels};
    c.gives(plan(group));
    c.gives(plan(Gradients<GroupNormalization>{group, {}, {}, false, true}),
            {.of = of_src | of_bias});

    c = {lanewise_plan_normalization,
         {.src = image.c, .weights = channels.c, .kind = LANEWISE_NORMALIZATION_BATCH}};
    const BatchNormalization batch{image, {}, channels};
    c.gives(plan(batch));
    c.gives(plan(Gradients<BatchNormalization>{batch, {}, {}, true}), {.of = of_src | of_weights});

    InC(lanewise_plan_reduction, {.src = image.c,
                                  .kind = LANEWISE_REDUCTION_POWER_SUM,
                                  .keep_dims = 1,
                                  .axes = dims(first),
                                  .p = 3,
                                  .epsilon = 0.5,
                                  .at_least = 1})
        .gives(plan(Reduction{image, {}, Reduction::Kind::power_sum, first, true, 3, 0.5F, 1}));
    InC(lanewise_plan_reduction, {.src = image.c, .kind = LANEWISE_REDUCTION_NORM})
        .gives(plan(Reduction{image, {}, Reduction::Kind::norm}));
}

TEST_F(CApi, Maps) {
    InC(lanewise_plan_reorder, {.src = image.c,
                                .dst = {.tensor = image_last.c, .layout_only = 1},
                                .src_quantization = {row.c}})
        .gives(plan(Reorder{.src = image, .dst = image_last.layout, .src_quantization = {row}}));
    InC(lanewise_plan_elementwise,
        {.src = image.c, .epilogue = square_root.c, .gradient_from_dst = 1})
        .gives(plan(SrcGradient<Elementwise>{{image, {}, {sqrt()}, true}}), {.of = of_src});
    InC(lanewise_plan_select, {.mask = row.c, .src = image.c, .other = scalar.c})
        .gives(plan(Select{row, image, scalar}));

    const std::array<const lanewise_tensor*, 2> sources{image.c, image_last.c};
    const std::array scales{2.0, -3.0};
    InC(lanewise_plan_sum, {.sources = sources.data(), .source_count = 2, .scales = scales.data()})
        .gives(plan(Sum{{image, image_last}, {2, -3}}));
    InC(lanewise_plan_concat, {.sources = sources.data(), .source_count = 2, .axis = -2})
        .gives(plan(Concat{{image, image_last}, -2}));

    const InC slopes(lanewise_plan_prelu, {.src = image.c, .weights = row.c});
    slopes.gives(plan(Prelu{image, row}));
    slopes.gives(plan(Gradients<Prelu>{{image, row}, {}, {}, true}), {.of = of_src | of_weights});

    const InC shuffle(lanewise_plan_shuffle,
                      {.src = image.c, .groups = 2, .has_axis = 1, .axis = 3});
    shuffle.gives(plan(Shuffle{image, {}, 2, 3}));
    shuffle.gives(plan(SrcGradient<Shuffle>{{image, {}, 2, 3}}), {.of = of_src});
}

TEST_F(CApi, ZeroFieldsHaveTheDefaultsOfCpp) {
    InC(lanewise_plan_softmax, {.src = image.c}).gives(plan(Softmax{image}));
    InC(lanewise_plan_attention, {.query = image.c, .key = image.c, .value = image.c})
        .gives(plan(Attention{image, image, image}));
    InC(lanewise_plan_normalization, {.src = image.c}).gives(plan(LayerNormalization{image}));
    InC(lanewise_plan_normalization, {.src = image.c, .kind = LANEWISE_NORMALIZATION_RMS})
        .gives(plan(RmsNormalization{image}));
    InC(lanewise_plan_local_response_norm, {.src = image.c, .size = 3})
        .gives(plan(LocalResponseNorm{.src = image, .size = 3}));
    InC(lanewise_plan_shuffle, {.src = image.c, .groups = 2}).gives(plan(Shuffle{image, {}, 2}));
}

TEST_F(CApi, EveryStep) {
    const auto same = [&](const Steps& steps, const Step& step, Where where = Where::current()) {
        InC(lanewise_plan_elementwise, {.src = row.c, .epilogue = steps.c})
            .gives(plan(Elementwise{row, {}, {step}}), {}, where);
    };
    using Plain = std::pair<lanewise_step, Step (*)()>;
    for (const auto& [kind, make] : std::initializer_list<Plain>{
             {LANEWISE_STEP_RELU, relu},
             {LANEWISE_STEP_GELU, gelu},
             {LANEWISE_STEP_GELU_TANH, gelu_tanh},
             {LANEWISE_STEP_SILU, silu},
             {LANEWISE_STEP_SIGMOID, sigmoid},
             {LANEWISE_STEP_HARD_SWISH, hard_swish},
             {LANEWISE_STEP_MISH, mish},
             {LANEWISE_STEP_TANH, tanh},
             {LANEWISE_STEP_EXP, exp},
             {LANEWISE_STEP_LOG, log},
             {LANEWISE_STEP_SQRT, sqrt},
             {LANEWISE_STEP_SQUARE, square},
             {LANEWISE_STEP_ABS, abs},
             {LANEWISE_STEP_ROUND, round},
         }) {
        same(Steps(kind), make());
    }
    using Binary = std::pair<lanewise_step, Step (*)(Tensor)>;
    for (const auto& [kind, make] : std::initializer_list<Binary>{
             {LANEWISE_STEP_ADD, add},
             {LANEWISE_STEP_SUBTRACT, subtract},
             {LANEWISE_STEP_MULTIPLY, multiply},
             {LANEWISE_STEP_DIVIDE, divide},
             {LANEWISE_STEP_MINIMUM, minimum},
             {LANEWISE_STEP_MAXIMUM, maximum},
             {LANEWISE_STEP_IS_EQUAL, is_equal},
             {LANEWISE_STEP_IS_NOT_EQUAL, is_not_equal},
             {LANEWISE_STEP_IS_LESS, is_less},
             {LANEWISE_STEP_IS_LESS_EQUAL, is_less_equal},
             {LANEWISE_STEP_IS_GREATER, is_greater},
             {LANEWISE_STEP_IS_GREATER_EQUAL, is_greater_equal},
             {LANEWISE_STEP_PRELU, prelu},
         }) {
        same(Steps(kind, {}, row.c), make(row));
    }
    same(Steps(LANEWISE_STEP_LEAKY_RELU), leaky_relu());
    same(Steps(LANEWISE_STEP_LEAKY_RELU, {0.3}), leaky_relu(0.3F));
    same(Steps(LANEWISE_STEP_CLIP, {0.1, 0.2}), clip(0.1F, 0.2F));
    same(Steps(LANEWISE_STEP_LINEAR, {2}), linear(2));
    same(Steps(LANEWISE_STEP_LINEAR, {2, 3}), linear(2, 3));
    same(Steps(LANEWISE_STEP_ELU, {2}), elu(2));
    same(Steps(LANEWISE_STEP_HARD_SIGMOID, {0.2}), hard_sigmoid(0.2F));
    same(Steps(LANEWISE_STEP_SOFTPLUS), softplus());
    same(Steps(LANEWISE_STEP_POW, {1.5}), pow(1.5F));
    same(Steps(LANEWISE_STEP_ADD_DST), add_dst());
    same(Steps(LANEWISE_STEP_ADD_DST, {2, 3}), add_dst(2, 3));
    same(Steps(LANEWISE_STEP_BIAS), bias());
    same(Steps(LANEWISE_STEP_BIAS, {}, Both({}, f16).c), bias(f16));
}

TEST_F(CApi, EachThreadHasItsOwnLastError) {
    int bits = 0;
    EXPECT_EQ(lanewise_type_bits(99, &bits), LANEWISE_INVALID_ARGUMENT);
    std::jthread([&] { lanewise_type_bits(LANEWISE_F32, nullptr); }).join();
    EXPECT_STREQ(lanewise_last_error(), "type is 99, but must be from 1 to 11");
}

}  // namespace
}  // namespace lanewise::test
