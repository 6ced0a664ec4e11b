#include "problems.hpp"

#include <algorithm>
#include <stdexcept>

#include "lanewise/lanewise.hpp"
#include "support/numbers.hpp"

namespace lanewise::test {
namespace {

Dims image_shape(Size s) { return {s.batch, s.channels, s.height, s.width}; }
Tensor image(Size s, DataType type = f32) { return Tensor::channels_last(type, image_shape(s)); }
Tensor planes(Size s) { return Tensor::dense(f32, image_shape(s)); }
Tensor per_channel(Size s) { return Tensor::dense(f32, {s.channels}); }

Tensor tokens(Size s, DataType type = f32) {
    return Tensor::dense(type, {s.batch, s.height * s.width, s.channels});
}

Convolution convolution(const Tensor& src, Index taps = 3, Index groups = 1) {
    const Index channels = src.size(1);
    const DataType type = src.type == u8 ? s8 : src.type;
    return {.src = src,
            .weights = Tensor::dense(type, {channels, channels / groups, taps, taps}),
            .padding = {taps / 2},
            .groups = groups,
            .epilogue = {bias(), relu()}};
}

Convolution quantized_convolution(Size s) {
    Convolution quantized = convolution(image(s, u8));
    quantized.src_quantization = {.scales = Tensor{f32}, .zero_points = Tensor{u8}};
    return quantized;
}

TransposedConvolution transposed(Size s) {
    return {.src = image(s),
            .weights = Tensor::dense(f32, {s.channels, s.channels / 4, 2, 2}),
            .stride = {2}};
}

Matmul matmul(Size s, DataType type) {
    return {.src = tokens(s, type),
            .weights = Tensor::dense(type, {s.channels, s.channels}),
            .epilogue = {bias(), gelu()}};
}

// The image's size is that of the weights.
Matmul few_rows(Size s) {
    const Index k = 4 * s.channels;
    const Index n = 2 * s.height * s.width;
    return {.src = Tensor::dense(f32, {s.batch, k}),
            .weights = Tensor::dense(u4, {k, n}),
            .weights_quantization = {.scales = Tensor::dense(f16, {k / 32, n})}};
}

Attention attention(Size s) {
    const Tensor heads = Tensor::dense(f32, {s.batch, 1, s.height * s.width, s.channels});
    return {.query = heads, .key = heads, .value = heads, .causal = Attention::Causal::top_left};
}

Pooling max_pooling(const Tensor& src) {
    return {.src = src, .window = {3}, .stride = {2}, .indices = Pooling::Indices::compact};
}

Pooling average_pooling(const Tensor& src) {
    return {.src = src, .kind = Pooling::Kind::average, .window = {3}, .stride = {1}};
}

Resampling resampling(Size s) {
    return {.src = image(s), .kind = Resampling::Kind::linear, .scale_factors = {1.3}};
}

LocalResponseNorm response_norm(Size s) { return {.src = image(s), .size = 5}; }
Softmax softmax(Size s) { return {.src = tokens(s)}; }
Shuffle shuffle(Size s) { return {.src = image(s), .groups = 4}; }
Elementwise elementwise(Size s) { return {.src = tokens(s), .epilogue = {silu()}}; }
Prelu prelu_of(Size s) { return {.src = tokens(s), .weights = per_channel(s)}; }

Elementwise longest_epilogue(Size s) {
    Elementwise chain{.src = tokens(s)};
    while (chain.epilogue.size() < max_epilogue_steps) {
        chain.epilogue.insert(chain.epilogue.end(),
                              {gelu(), add(per_channel(s)), mish(), multiply(tokens(s, bf16))});
    }
    return chain;
}

Reorder highest_rank(Size s) {
    const Dims shape{s.batch, 2, s.height, 1, 2, 1, s.width, 2, 1, s.channels / 8, 2, 2};
    return {.src = Tensor::dense(f32, shape),
            .dst = Layout::ordered(shape, {0, 11, 10, 9, 8, 7, 6, 5, 4, 3, 2, 1})};
}

template <class Normalization>
Normalization normalization(const Tensor& src, Size s) {
    Normalization made{.src = src,
                       .weights = per_channel(s),
                       .bias = per_channel(s),
                       .statistics = Statistics::written};
    if constexpr (requires { made.groups; }) made.groups = 2;
    return made;
}

auto layer_norm(Size s) { return normalization<LayerNormalization>(tokens(s), s); }
auto rms_norm(Size s) { return normalization<RmsNormalization>(tokens(s), s); }
auto group_norm(Size s) { return normalization<GroupNormalization>(planes(s), s); }
auto batch_norm(Size s) { return normalization<BatchNormalization>(image(s), s); }

template <class Operator>
MakePlan src_gradient(const Operator& forward) {
    return planner(SrcGradient<Operator>{.forward = forward});
}

template <class Operator>
MakePlan weights_gradient(const Operator& forward) {
    return planner(WeightsGradient<Operator>{.forward = forward, .bias_gradient = true});
}

template <class Operator>
MakePlan gradients(const Operator& forward) {
    return planner(Gradients<Operator>{.forward = forward, .weights_gradient = true});
}

// clang-format off
constexpr Problem all[] = {
    {"convolution", [](Size s) { return planner(convolution(image(s))); }},
    {"planar convolution", [](Size s) { return planner(convolution(planes(s), 1)); }},
    {"bf16 convolution", [](Size s) { return planner(convolution(image(s, bf16), 1)); }},
    {"int8 convolution", [](Size s) { return planner(quantized_convolution(s)); }},
    {"depthwise", [](Size s) { return planner(convolution(planes(s), 3, s.channels)); }},
    {"convolution src gradient", [](Size s) { return src_gradient(convolution(image(s))); }},
    {"convolution weights gradient", [](Size s) { return weights_gradient(convolution(image(s))); }},
    {"depthwise weights gradient",
     [](Size s) { return weights_gradient(convolution(image(s), 3, s.channels)); }},
    {"transposed", [](Size s) { return planner(transposed(s)); }},
    {"transposed src gradient", [](Size s) { return src_gradient(transposed(s)); }},
    {"transposed weights gradient", [](Size s) { return weights_gradient(transposed(s)); }},
    {"matmul", [](Size s) { return planner(matmul(s, f32)); }},
    {"int8 matmul", [](Size s) { return planner(matmul(s, s8)); }},
    {"int4 matmul", [](Size s) { return planner(few_rows(s)); }},
    {"attention", [](Size s) { return planner(attention(s)); }},
    {"softmax", [](Size s) { return planner(softmax(s)); }},
    {"softmax across planes", [](Size s) { return planner(Softmax{.src = planes(s), .axis = 1}); }},
    {"softmax gradient", [](Size s) { return src_gradient(softmax(s)); }},
    {"max pooling", [](Size s) { return planner(max_pooling(image(s))); }},
    {"max pooling gradient", [](Size s) { return src_gradient(max_pooling(image(s))); }},
    {"average pooling", [](Size s) { return planner(average_pooling(planes(s))); }},
    {"average pooling gradient", [](Size s) { return src_gradient(average_pooling(planes(s))); }},
    {"global pooling", [](Size s) { return planner(Pooling{.src = image(s), .output_size = {1}}); }},
    {"resampling", [](Size s) { return planner(resampling(s)); }},
    {"resampling gradient", [](Size s) { return src_gradient(resampling(s)); }},
    {"response norm", [](Size s) { return planner(response_norm(s)); }},
    {"response norm gradient", [](Size s) { return src_gradient(response_norm(s)); }},
    {"layer norm", [](Size s) { return planner(layer_norm(s)); }},
    {"layer norm gradients", [](Size s) { return gradients(layer_norm(s)); }},
    {"rms norm", [](Size s) { return planner(rms_norm(s)); }},
    {"rms norm gradients", [](Size s) { return gradients(rms_norm(s)); }},
    {"group norm", [](Size s) { return planner(group_norm(s)); }},
    {"group norm gradients", [](Size s) { return gradients(group_norm(s)); }},
    {"batch norm", [](Size s) { return planner(batch_norm(s)); }},
    {"batch norm gradients", [](Size s) { return gradients(batch_norm(s)); }},
    {"reduction", [](Size s) { return planner(Reduction{.src = tokens(s), .axes = {0, 1}}); }},
    {"elementwise", [](Size s) { return planner(elementwise(s)); }},
    {"elementwise gradient", [](Size s) { return src_gradient(elementwise(s)); }},
    {"longest epilogue", [](Size s) { return planner(longest_epilogue(s)); }},
    {"select", [](Size s) { return planner(Select{tokens(s, u8), tokens(s), tokens(s)}); }},
    {"sum", [](Size s) { return planner(Sum{.sources = {image(s), planes(s), image(s, f16)}}); }},
    {"prelu", [](Size s) { return planner(prelu_of(s)); }},
    {"prelu gradients", [](Size s) { return gradients(prelu_of(s)); }},
    {"reorder", [](Size s) { return planner(Reorder{.src = image(s), .dst = bf16}); }},
    {"highest rank", [](Size s) { return planner(highest_rank(s)); }},
    {"concat", [](Size s) { return planner(Concat{{planes(s), planes(s)}, 1}); }},
    {"shuffle", [](Size s) { return planner(shuffle(s)); }},
    {"shuffle gradient", [](Size s) { return src_gradient(shuffle(s)); }},
};
// clang-format on

}  // namespace

std::span<const Problem> problems() { return all; }

const Problem& problem_named(std::string_view name) {
    const auto* const found = std::ranges::find(all, name, &Problem::name);
    if (found == std::end(all)) throw std::logic_error("no problem is named " + std::string(name));
    return *found;
}

std::string seeded_bytes(const Parameter& parameter, double scale) {
    const DataType type = parameter.tensor.type;
    const bool is_signed = is_floating(type) && parameter.role != Role::variance;
    const double high = is_floating(type) ? scale : 8;  // A window has 9 taps.
    Random random(static_cast<std::uint64_t>(parameter.role) * 100 + parameter.number);

    // A prime number of pairs, repeated, is as good as all random and far quicker.
    const Index drawn = std::min<Index>(parameter.tensor.layout.reach().end, Index{2} * 1009);
    std::string bytes(parameter.tensor.bytes(), '\0');
    for (Index i = 0; i < drawn; ++i) {
        write_element(bytes.data(), i, type, random.uniform(is_signed ? -high : 0, high));
    }
    const std::size_t period = (drawn * bits_of(type) + 7) / 8;
    for (std::size_t at = period; at < bytes.size(); at += period) {
        std::copy_n(bytes.data(), std::min(period, bytes.size() - at), &bytes[at]);
    }
    return bytes;
}

Inputs::Inputs(const Plan& plan, double scale) : parameters_(plan.parameters()) {
    bytes_.reserve(parameters_.size());
    for (const Parameter& parameter : parameters_) {
        bytes_.push_back(parameter.written ? std::string() : seeded_bytes(parameter, scale));
        if (parameter.role == Role::sources) sources_.push_back(bytes_.back().data());
    }
}

Arguments Inputs::arguments(Results& results, Executor* executor) const {
    Arguments arguments{.sources = sources_, .executor = executor};
    results.resize(parameters_.size());
    for (std::size_t i = 0; i < parameters_.size(); ++i) {
        const Parameter& parameter = parameters_[i];
        if (parameter.written) {
            results[i].resize(parameter.tensor.bytes());
            arguments.set(parameter.role, results[i].data());
        } else if (parameter.role != Role::sources) {
            arguments.set(parameter.role, bytes_[i].data());
        }
    }
    return arguments;
}

Results Inputs::run(const Plan& plan, Executor* executor) const {
    Results results;
    plan.run(arguments(results, executor));
    return results;
}

Results Inputs::run_serially(const Plan& plan) const {
    SerialExecutor serial;
    return run(plan, &serial);
}

CacheCap::CacheCap(std::size_t bytes) : before_(code_cache_statistics().capacity) {
    set_code_cache_capacity(0);
    set_code_cache_capacity(bytes);
}

CacheCap::~CacheCap() { set_code_cache_capacity(before_); }

}  // namespace lanewise::test
