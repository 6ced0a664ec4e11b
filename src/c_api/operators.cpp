#include <type_traits>

#include "c_api/boundary.hpp"

// Turns each operator's struct into the C++ one, and plans it or its gradient, for any device.

using namespace lanewise;
using namespace lanewise::c_api;

namespace {

using Either = lanewise_plan::Either;

// What every operator's function is given beside the operator.
struct Request {
    const lanewise_gradient* gradient;
    const lanewise_plan_options* options;
};

Dims dims(const lanewise_dims& given, const char* name) {
    return dims_of(given.values, given.count, name);
}

Output output(const lanewise_output& given, const char* name) {
    Output fixed;
    fixed.type = optional_type(given.type, std::string("the type of ").append(name).c_str());
    if (given.tensor != nullptr) {
        fixed.layout = given.tensor->value.layout;
        if (!fixed.type && given.layout_only == 0) fixed.type = given.tensor->value.type;
    }
    return fixed;
}

Quantization quantization(const lanewise_quantization& given) {
    return {optional_tensor(given.scales), optional_tensor(given.zero_points)};
}

std::vector<Tensor> tensors(const lanewise_tensor* const* given, std::size_t count) {
    const auto handles = list(given, count, "sources");
    std::vector<Tensor> sources(count);
    for (std::size_t i = 0; i < count; ++i) sources[i] = tensor_of(handles[i], "one of sources");
    return sources;
}

MathMode math_mode(lanewise_math math) {
    return enumerator<MathMode::allow_bf16, LANEWISE_MATH_ALLOW_BF16>(math, "math");
}

std::int64_t group_count(std::int64_t groups) { return groups != 0 ? groups : 1; }

// No field is ignored in silence.
void forbid(bool given, const char* name) {
    if (given) refuse(name, "is given, but does not apply to this plan");
}

void forbid(const lanewise_output& given, const char* name) {
    forbid(given.tensor != nullptr || given.type != LANEWISE_TYPE_DEFAULT, name);
}

// For a field that comes with a flag, since zero is a value of it and not its default.
template <class Field, class Value>
void set_if(lanewise_bool has, Field& field, Value value, const char* name) {
    if (has != 0) {
        field = value;
    } else if (value != 0) {
        refuse(name, std::string("is given, but has_").append(name).append(" is not").c_str());
    }
}

lanewise_plan_options read_options(const lanewise_plan_options* options) {
    return options != nullptr ? read(options, "options") : lanewise_plan_options{};
}

template <class Operator>
Either plan_anywhere(const Operator& operation, const lanewise_plan_options* options) {
    const lanewise_plan_options given = read_options(options);
    if (given.device == nullptr) return {.cpu = plan(operation, cpu_options(options))};
    if constexpr (requires { gpu::plan(operation, given.device->value); }) {
        forbid(
            given.target != nullptr || given.strategy != nullptr || given.weights_format != nullptr,
            "a target, strategy or weights_format");
        return {.gpu = gpu::plan(operation, given.device->value, {given.alignment})};
    } else {
        fail(LANEWISE_UNSUPPORTED, "operation", "does not run on GPUs");
    }
}

template <class Operator>
concept Plannable = requires(const Operator& operation) { plan(operation); };

// It moves from `forward`.
template <class Operator>
Either plan_gradient(Operator& forward, const Request& request) {
    const lanewise_gradient given = read(request.gradient, "gradient");
    check_range(given.of, 1, LANEWISE_OF_SRC | LANEWISE_OF_WEIGHTS | LANEWISE_OF_BIAS, "of");
    const bool of_src = (given.of & LANEWISE_OF_SRC) != 0;
    const bool of_weights = (given.of & LANEWISE_OF_WEIGHTS) != 0;
    const bool of_bias = (given.of & LANEWISE_OF_BIAS) != 0;
    if (of_src) forbid(given.weights_gradient, "weights_gradient");

    if constexpr (Plannable<SrcGradient<Operator>>) {
        if (given.of == LANEWISE_OF_SRC) {
            return plan_anywhere(SrcGradient<Operator>{std::move(forward),
                                                       output(given.dst_gradient, "dst_gradient"),
                                                       output(given.src_gradient, "src_gradient"),
                                                       epilogue_of(given.epilogue)},
                                 request.options);
        }
    }
    if constexpr (Plannable<WeightsGradient<Operator>>) {
        if (of_weights && !of_src) {
            forbid(given.src_gradient, "src_gradient");
            forbid(!epilogue_of(given.epilogue).empty(), "the gradient's epilogue");
            return plan_anywhere(
                WeightsGradient<Operator>{
                    std::move(forward), output(given.dst_gradient, "dst_gradient"),
                    output(given.weights_gradient, "weights_gradient"), of_bias},
                request.options);
        }
    }
    if constexpr (Plannable<Gradients<Operator>>) {
        if (of_src) {
            forbid(!epilogue_of(given.epilogue).empty(), "the gradient's epilogue");
            return plan_anywhere(
                Gradients<Operator>{std::move(forward), output(given.dst_gradient, "dst_gradient"),
                                    output(given.src_gradient, "src_gradient"), of_weights,
                                    of_bias},
                request.options);
        }
    }
    fail(LANEWISE_UNSUPPORTED, "of", "names gradients that no plan of this operator gives");
}

// Copies the fields that have one name and meaning in many operators, and plans.
template <class Operator, class Given>
Either complete(Operator& operation, const Given& given, const Request& request) {
    operation.dst = output(given.dst, "dst");
    if constexpr (requires { operation.src; }) operation.src = tensor_of(given.src, "src");
    if constexpr (requires { operation.weights.layout; }) {
        operation.weights = tensor_of(given.weights, "weights");
    }
    if constexpr (requires { operation.sources; }) {
        operation.sources = tensors(given.sources, given.source_count);
    }
    if constexpr (requires { operation.epilogue; })
        operation.epilogue = epilogue_of(given.epilogue);
    if constexpr (requires { operation.stride; }) {
        operation.stride = dims(given.stride, "stride");
        operation.padding = dims(given.padding, "padding");
        operation.padding_end = dims(given.padding_end, "padding_end");
        operation.dilation = dims(given.dilation, "dilation");
    }
    if constexpr (requires { operation.groups; }) operation.groups = group_count(given.groups);
    if constexpr (requires { operation.axis = given.has_axis; }) {
        set_if(given.has_axis, operation.axis, given.axis, "axis");
    }
    if constexpr (requires { operation.math; }) {
        operation.math = math_mode(given.math);
        operation.constant_weights = given.constant_weights != 0;
        operation.weights_quantization = quantization(given.weights_quantization);
    }
    if constexpr (requires { operation.src_quantization; }) {
        operation.src_quantization = quantization(given.src_quantization);
    }
    if constexpr (requires { operation.dst_quantization; }) {
        operation.dst_quantization = quantization(given.dst_quantization);
    }
    if (request.gradient != nullptr) return plan_gradient(operation, request);
    return plan_anywhere(operation, request.options);
}

template <class Operator>
Either plan_convolution(const lanewise_convolution& given, const Request& request) {
    Operator operation;
    operation.algorithm =
        enumerator<Algorithm::winograd, LANEWISE_ALGORITHM_WINOGRAD>(given.algorithm, "algorithm");
    if constexpr (std::is_same_v<Operator, TransposedConvolution>) {
        operation.output_padding = dims(given.output_padding, "output_padding");
    } else {
        forbid(given.output_padding.count != 0, "output_padding");
    }
    return complete(operation, given, request);
}

template <class Operator>
Either plan_normalization(const lanewise_normalization& given, const Request& request) {
    static_assert(static_cast<int>(Statistics::given) == LANEWISE_STATISTICS_GIVEN - 1);
    Operator operation;
    forbid((given.has_axis != 0 || given.axis != 0) && !requires { operation.axis; }, "axis");
    forbid(given.groups != 0 && !requires { operation.groups; }, "groups");
    check_range(given.statistics, 0, LANEWISE_STATISTICS_GIVEN, "statistics");
    if (given.statistics != LANEWISE_STATISTICS_DEFAULT) {
        operation.statistics = static_cast<Statistics>(given.statistics - 1);
    }
    operation.weights = optional_tensor(given.weights);
    operation.bias = optional_tensor(given.bias);
    set_if(given.has_epsilon, operation.epsilon, given.epsilon, "epsilon");
    return complete(operation, given, request);
}

Either plan_of(const lanewise_convolution& given, const Request& request) {
    return given.transposed != 0 ? plan_convolution<TransposedConvolution>(given, request)
                                 : plan_convolution<Convolution>(given, request);
}

Either plan_of(const lanewise_normalization& given, const Request& request) {
    constexpr std::array kinds{
        plan_normalization<LayerNormalization>, plan_normalization<RmsNormalization>,
        plan_normalization<GroupNormalization>, plan_normalization<BatchNormalization>};
    check_range(given.kind, 0, LANEWISE_NORMALIZATION_BATCH, "kind");
    return kinds[given.kind](given, request);
}

Either plan_of(const lanewise_matmul& given, const Request& request) {
    Matmul operation{.quantize_rows = given.quantize_rows != 0,
                     .independent_rows = given.independent_rows != 0};
    return complete(operation, given, request);
}

Either plan_of(const lanewise_attention& given, const Request& request) {
    Attention operation{
        .query = tensor_of(given.query, "query"),
        .key = tensor_of(given.key, "key"),
        .value = tensor_of(given.value, "value"),
        .mask = optional_tensor(given.mask),
        .causal = enumerator<Attention::Causal::bottom_right, LANEWISE_CAUSAL_BOTTOM_RIGHT>(
            given.causal, "causal"),
    };
    set_if(given.has_scale, operation.scale, given.scale, "scale");
    return complete(operation, given, request);
}

Either plan_of(const lanewise_softmax& given, const Request& request) {
    Softmax operation{
        .log = given.log != 0, .masked = given.masked != 0, .relaxed = given.relaxed != 0};
    return complete(operation, given, request);
}

Either plan_of(const lanewise_pooling& given, const Request& request) {
    Pooling operation{
        .kind =
            enumerator<Pooling::Kind::average_with_padding, LANEWISE_POOLING_AVERAGE_WITH_PADDING>(
                given.kind, "kind"),
        .window = dims(given.window, "window"),
        .ceil_mode = given.ceil_mode != 0,
        .output_size = dims(given.output_size, "output_size"),
        .indices =
            enumerator<Pooling::Indices::flat, LANEWISE_INDICES_FLAT>(given.indices, "indices"),
        .indices_tensor = output(given.indices_tensor, "indices_tensor"),
    };
    return complete(operation, given, request);
}

Either plan_of(const lanewise_resampling& given, const Request& request) {
    const auto factors =
        list(given.scale_factors, given.scale_factor_count, "scale_factors", max_rank);
    Resampling operation{
        .kind =
            enumerator<Resampling::Kind::linear, LANEWISE_RESAMPLING_LINEAR>(given.kind, "kind"),
        .output_size = dims(given.output_size, "output_size"),
        .scale_factors = {factors.begin(), factors.end()},
        .align_corners = given.align_corners != 0,
    };
    return complete(operation, given, request);
}

Either plan_of(const lanewise_local_response_norm& given, const Request& request) {
    using Norm = LocalResponseNorm;
    Norm operation{
        .kind =
            enumerator<Norm::Kind::within_channel, LANEWISE_LRN_WITHIN_CHANNEL>(given.kind, "kind"),
        .size = given.size,
        .even_window = enumerator<Norm::EvenWindow::shortened, LANEWISE_EVEN_WINDOW_SHORTENED>(
            given.even_window, "even_window"),
    };
    set_if(given.has_alpha, operation.alpha, given.alpha, "alpha");
    set_if(given.has_beta, operation.beta, given.beta, "beta");
    set_if(given.has_k, operation.k, given.k, "k");
    return complete(operation, given, request);
}

Either plan_of(const lanewise_reduction& given, const Request& request) {
    Reduction operation{
        .kind = enumerator<Reduction::Kind::norm, LANEWISE_REDUCTION_NORM>(given.kind, "kind"),
        .axes = dims(given.axes, "axes"),
        .keep_dims = given.keep_dims != 0,
        .epsilon = static_cast<float>(given.epsilon),
        .at_least = static_cast<float>(given.at_least),
    };
    if (given.p != 0) operation.p = static_cast<float>(given.p);
    return complete(operation, given, request);
}

Either plan_of(const lanewise_reorder& given, const Request& request) {
    Reorder operation;
    return complete(operation, given, request);
}

Either plan_of(const lanewise_elementwise& given, const Request& request) {
    Elementwise operation{.gradient_from_dst = given.gradient_from_dst != 0};
    return complete(operation, given, request);
}

Either plan_of(const lanewise_select& given, const Request& request) {
    Select operation{.mask = tensor_of(given.mask, "mask"),
                     .other = tensor_of(given.other, "other")};
    return complete(operation, given, request);
}

Either plan_of(const lanewise_sum& given, const Request& request) {
    const auto scales =
        list(given.scales, given.scales != nullptr ? given.source_count : 0, "scales");
    Sum operation{.scales = {scales.begin(), scales.end()}};
    return complete(operation, given, request);
}

Either plan_of(const lanewise_prelu& given, const Request& request) {
    Prelu operation;
    return complete(operation, given, request);
}

Either plan_of(const lanewise_concat& given, const Request& request) {
    Concat operation{.axis = given.axis};
    return complete(operation, given, request);
}

Either plan_of(const lanewise_shuffle& given, const Request& request) {
    Shuffle operation;
    return complete(operation, given, request);
}

template <class Given>
lanewise_status create_plan(const Given* operation, const Request& request, lanewise_plan** plan) {
    return create(plan, "plan", [&] { return plan_of(read(operation, "operation"), request); });
}

}  // namespace

PlanOptions lanewise::c_api::cpu_options(const lanewise_plan_options* options) {
    const lanewise_plan_options given = read_options(options);
    forbid(given.device != nullptr, "device");
    forbid(given.alignment != 0, "alignment");
    PlanOptions chosen;
    if (given.target != nullptr) chosen.target = given.target;
    if (given.strategy != nullptr) chosen.strategy = given.strategy;
    if (given.weights_format != nullptr) chosen.weights_format = given.weights_format->value;
    return chosen;
}

lanewise_status lanewise_plan_convolution(const lanewise_convolution* operation,
                                          const lanewise_gradient* gradient,
                                          const lanewise_plan_options* options,
                                          lanewise_plan** plan) {
    return create_plan(operation, {gradient, options}, plan);
}

lanewise_status lanewise_plan_matmul(const lanewise_matmul* operation,
                                     const lanewise_gradient* gradient,
                                     const lanewise_plan_options* options, lanewise_plan** plan) {
    return create_plan(operation, {gradient, options}, plan);
}

lanewise_status lanewise_plan_attention(const lanewise_attention* operation,
                                        const lanewise_gradient* gradient,
                                        const lanewise_plan_options* options,
                                        lanewise_plan** plan) {
    return create_plan(operation, {gradient, options}, plan);
}

lanewise_status lanewise_plan_softmax(const lanewise_softmax* operation,
                                      const lanewise_gradient* gradient,
                                      const lanewise_plan_options* options, lanewise_plan** plan) {
    return create_plan(operation, {gradient, options}, plan);
}

lanewise_status lanewise_plan_pooling(const lanewise_pooling* operation,
                                      const lanewise_gradient* gradient,
                                      const lanewise_plan_options* options, lanewise_plan** plan) {
    return create_plan(operation, {gradient, options}, plan);
}

lanewise_status lanewise_plan_resampling(const lanewise_resampling* operation,
                                         const lanewise_gradient* gradient,
                                         const lanewise_plan_options* options,
                                         lanewise_plan** plan) {
    return create_plan(operation, {gradient, options}, plan);
}

lanewise_status lanewise_plan_local_response_norm(const lanewise_local_response_norm* operation,
                                                  const lanewise_gradient* gradient,
                                                  const lanewise_plan_options* options,
                                                  lanewise_plan** plan) {
    return create_plan(operation, {gradient, options}, plan);
}

lanewise_status lanewise_plan_normalization(const lanewise_normalization* operation,
                                            const lanewise_gradient* gradient,
                                            const lanewise_plan_options* options,
                                            lanewise_plan** plan) {
    return create_plan(operation, {gradient, options}, plan);
}

lanewise_status lanewise_plan_reduction(const lanewise_reduction* operation,
                                        const lanewise_gradient* gradient,
                                        const lanewise_plan_options* options,
                                        lanewise_plan** plan) {
    return create_plan(operation, {gradient, options}, plan);
}

lanewise_status lanewise_plan_reorder(const lanewise_reorder* operation,
                                      const lanewise_gradient* gradient,
                                      const lanewise_plan_options* options, lanewise_plan** plan) {
    return create_plan(operation, {gradient, options}, plan);
}

lanewise_status lanewise_plan_elementwise(const lanewise_elementwise* operation,
                                          const lanewise_gradient* gradient,
                                          const lanewise_plan_options* options,
                                          lanewise_plan** plan) {
    return create_plan(operation, {gradient, options}, plan);
}

lanewise_status lanewise_plan_select(const lanewise_select* operation,
                                     const lanewise_gradient* gradient,
                                     const lanewise_plan_options* options, lanewise_plan** plan) {
    return create_plan(operation, {gradient, options}, plan);
}

lanewise_status lanewise_plan_sum(const lanewise_sum* operation, const lanewise_gradient* gradient,
                                  const lanewise_plan_options* options, lanewise_plan** plan) {
    return create_plan(operation, {gradient, options}, plan);
}

lanewise_status lanewise_plan_prelu(const lanewise_prelu* operation,
                                    const lanewise_gradient* gradient,
                                    const lanewise_plan_options* options, lanewise_plan** plan) {
    return create_plan(operation, {gradient, options}, plan);
}

lanewise_status lanewise_plan_concat(const lanewise_concat* operation,
                                     const lanewise_gradient* gradient,
                                     const lanewise_plan_options* options, lanewise_plan** plan) {
    return create_plan(operation, {gradient, options}, plan);
}

lanewise_status lanewise_plan_shuffle(const lanewise_shuffle* operation,
                                      const lanewise_gradient* gradient,
                                      const lanewise_plan_options* options, lanewise_plan** plan) {
    return create_plan(operation, {gradient, options}, plan);
}
