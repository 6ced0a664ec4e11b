// What the hunt draws. Weights say how common a layer is in networks, and never how Lanewise does
// on it. The order of a call's arguments is unspecified, so no call has two that roll the dice.

#include "layers.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>

#include "networks.hpp"

namespace lanewise::bench {
namespace {

using fmt::format;
using std::int64_t;
using std::string;

// Half of what training runs is a gradient.
bool is_gradient(Dice& dice, const Use& use) { return use.training && dice.percent(50); }
const char* direction(Dice& dice, const Use& use) {
    return is_gradient(dice, use) ? " dir=bwd" : "";
}

const char* product_type(const Use& use) { return use.type == "u8" ? "int8" : use.type.data(); }

int64_t smallest(const Dims& sizes) { return *std::ranges::min_element(sizes); }

int64_t divisor_up_to(int64_t number, int64_t most) {
    while (number % most != 0) --most;
    return most;
}

string first_layer(Dice& dice, Features& at) {
    at.space = at.input;
    if (at.layout == "nchw16c") at.layout = "nchw";
    if (at.space.size() == 1) {
        return string(dice.word({"ic=1 oc=512 k=10 stride=5", "ic=80 oc=384 k=3 pad=1",
                                 "ic=80 oc=256 k=5 pad=2", "ic=1 oc=32 k=7 pad=3"}));
    }
    if (at.space.size() == 3) {
        return string(dice.word({"ic=1 oc=16 k=3 pad=1", "ic=4 oc=32 k=3 stride=2 pad=1",
                                 "ic=3 oc=64 k=3x7x7 stride=1x2x2 pad=1x3x3"}));
    }
    return string(dice.word({"ic=3 oc=64 k=7 stride=2 pad=3", "ic=3 oc=32 k=3 stride=2 pad=1",
                             "ic=3 oc=16 k=3 stride=2 pad=1", "ic=3 oc=64 k=3 pad=1",
                             "ic=3 oc=32 k=6 stride=2 pad=2", "ic=3 oc=96 k=4 stride=4",
                             "ic=3 oc=384 k=16 stride=16", "ic=1 oc=32 k=3 pad=1"}));
}

// The keys of a convolution but for its input's.
string filters(Dice& dice, Features& at) {
    const int64_t inputs = at.channels;
    const int64_t stride = dice.percent(15) ? 2 : 1;
    const auto window = [&](int64_t outputs, int64_t taps) {
        return format("ic={} oc={} k={} stride={} pad={}", inputs, outputs, taps, stride, taps / 2);
    };
    const std::string_view kind = dice.weighted({{36, "pointwise"},
                                                 {28, "dense"},
                                                 {14, "depthwise"},
                                                 {4, "grouped"},
                                                 {4, "first"},
                                                 {3, "head"},
                                                 {3, "squeeze"},
                                                 {3, "dilated"},
                                                 {3, "wide"},
                                                 {2, "resizing"}});
    if (kind == "pointwise") {
        const int64_t sixths = dice.number({1, 2, 3, 3, 6, 6, 6, 12, 12, 24, 36});
        const int64_t outputs = sixths == 6 ? inputs : (inputs * sixths / 6 + 7) / 8 * 8;
        return format("ic={} oc={} k=1 stride={}", inputs, outputs, dice.percent(5) ? 2 : 1);
    }
    if (kind == "dense") {
        return window(dice.weighted<int64_t>({{6, inputs}, {2, inputs * 2}, {2, inputs / 2}}), 3);
    }
    if (kind == "depthwise") {
        const int64_t taps = at.space.size() == 1 ? dice.number({3, 4, 9, 15, 31})
                                                  : dice.number({3, 3, 3, 3, 5, 5, 7});
        return format("{} g={}", window(inputs, taps), inputs);
    }
    if (kind == "grouped") {
        const int64_t members = divisor_up_to(inputs, dice.number({4, 8, 16, 24, 32, 64}));
        return format("{} g={}", window(inputs, 3), inputs / members);
    }
    if (kind == "first") return first_layer(dice, at);
    if (kind == "head") {
        const int64_t outputs = dice.number({1, 2, 3, 4, 17, 19, 21, 36, 80, 255});
        return format("ic={} oc={} {}", inputs, outputs, dice.word({"k=1", "k=3 pad=1"}));
    }
    if (kind == "squeeze") {
        std::ranges::fill(at.space, 1);
        const int64_t squeezed = std::max<int64_t>(inputs / dice.number({4, 16, 24}), 4);
        return dice.percent(50) ? format("ic={} oc={} k=1", inputs, squeezed)
                                : format("ic={} oc={} k=1", squeezed, inputs);
    }
    if (kind == "dilated") {
        return format("ic={0} oc={0} k=3 dil={1} pad={1}", inputs, dice.number({2, 2, 4, 6, 12}));
    }
    if (kind == "wide") {
        if (at.space.size() == 1) return window(inputs, dice.number({5, 7, 11}));
        return format("ic={0} oc={0} {1}", inputs,
                      at.space.size() == 2
                          ? dice.word({"k=5 pad=2", "k=1x7 pad=0x3", "k=7x1 pad=3x0"})
                          : dice.word({"k=1x3x3 pad=0x1x1", "k=3x1x1 pad=1x0x0"}));
    }
    // The gradient of this is a decoder's transposed convolution.
    return format("ic={} oc={} stride=2 {}{}", inputs, 2 * inputs, dice.word({"k=2", "k=4 pad=1"}),
                  at.training || at.type == "u8" ? "" : " dir=bwd");
}

string convolution(Dice& dice) {
    Features at = draw_features(dice);
    const string keys = filters(dice, at);
    const string line = format("conv {} {} dt={}", keys, at.image_keys(), product_type(at));
    if (keys.ends_with("dir=bwd")) return line + " bias=0";
    if (at.training) {
        return format("{} weights=plain {}", line,
                      dice.word({"bias=0", "dir=bwd bias=0", "dir=bwd_w bias=0", "bias=1",
                                 "dir=bwd bias=0", "dir=bwd_w"}));
    }
    return line + string(dice.weighted({{30, ""},
                                        {36, " post=relu"},
                                        {6, " post=clip:0:6"},
                                        {at.type == "u8" ? 0 : 8, " post=silu"},
                                        {3, " post=hard_swish"},
                                        {3, " post=leaky_relu:0.1"},
                                        {at.type == "u8" ? 0 : 3, " post=gelu"},
                                        {4, " post=add"},
                                        {7, " post=add_dst,relu"}}));
}

// A fully connected layer, or in training one of its gradients.
string linear(Dice& dice, const Use& use, int64_t m, int64_t k, int64_t n, std::string_view post) {
    const auto sizes = [&](int64_t rows, int64_t terms, int64_t columns) {
        return format("matmul m={} k={} n={} dt={}", rows, terms, columns, product_type(use));
    };
    if (use.training) {
        return dice.among(std::array{sizes(m, k, n) + " tb=1 weights=plain bias=1",
                                     sizes(m, n, k) + " weights=plain",
                                     sizes(n, m, k) + " ta=1 weights=plain"});
    }
    string line = sizes(m, k, n);
    if (use.type == "u8") line += format(" group={}", k);
    if (dice.percent(20)) line += " tb=1 weights=plain";
    if (dice.percent(75)) line += " bias=1";
    return post.empty() || dice.percent(40) ? line : format("{} post={}", line, post);
}

string transformer_linear(Dice& dice) {
    const Tokens at = draw_tokens(dice);
    const auto [width, heads, hidden, outputs, tokens, generates] = at.model;
    const std::string_view activation = generates ? dice.word({"gelu_tanh", "silu"}) : "gelu";
    struct Layer {
        int64_t m, k, n;
        std::string_view post;
    };
    const auto [m, k, n, post] = dice.weighted<Layer>({{20, {at.rows(), width, width, ""}},
                                                       {12, {at.rows(), width, 3 * width, ""}},
                                                       {18, {at.rows(), width, width, "add"}},
                                                       {22, {at.rows(), width, hidden, activation}},
                                                       {22, {at.rows(), hidden, width, "add"}},
                                                       {3, {at.batch, width, outputs, ""}},
                                                       {2, {at.rows(), width, 16, ""}},  // LoRA.
                                                       {2, {at.rows(), 16, width, "add"}}});
    if (!generates || at.training || at.type == "u8" || k % 32 != 0 || dice.percent(70)) {
        return linear(dice, at, m, k, n, post);
    }
    return format(
        "matmul m={} k={} n={} dt={} {}", m, k, n, at.type,
        dice.percent(50) ? format("weights_dt=s8 group={}", k) : "weights_dt=u4 group=32 zp_dt=u4");
}

string matmul(Dice& dice) {
    const std::string_view kind =
        dice.weighted({{56, "transformer"}, {22, "attention"}, {18, "dense"}, {4, "mixing"}});
    if (kind == "transformer") return transformer_linear(dice);
    if (kind == "attention") {
        const Tokens at = draw_tokens(dice);
        const int64_t depth = at.model.width / at.model.heads;
        const string line = format("matmul b={} dt={}", at.batch * at.model.heads, at.float_type());
        if (at.training && dice.percent(33)) {
            return format("{} m={} k={} n={} ta=1", line, at.keys, at.queries, depth);
        }
        return dice.percent(50) ? format("{} m={} k={} n={} tb=1", line, at.queries, depth, at.keys)
                                : format("{} m={} k={} n={}", line, at.queries, at.keys, depth);
    }
    const Use use = draw_use(dice);
    if (kind == "mixing") {  // Of tokens or of mel bands, by one matrix; and of points, by many.
        return format("matmul b={} dt={} {}", use.batch, use.float_type(),
                      dice.word({"m=256 k=196 n=512 shared=src", "m=80 k=201 n=300 shared=src",
                                 "m=512 k=196 n=256 ta=1 shared=weights", "m=1024 k=3 n=3",
                                 "m=1024 k=64 n=64", "m=27 k=128 n=27 tb=1"}));
    }
    // Classifiers, recurrent cells and recommenders.
    const int64_t m = use.batch * dice.number({1, 1, 1, 4, 16, 64});
    const int64_t k = dice.number({13, 64, 100, 128, 256, 300, 479, 512, 784, 1024, 1280, 2048});
    const int64_t n = dice.number({1, 2, 10, 64, 100, 128, 256, 512, 1000, 1024, 2048});
    return linear(dice, use, m, k, n, n > 10 ? "relu" : "");
}

string normalization(Dice& dice) {
    const std::string_view kind = dice.weighted(
        {{38, "layer_norm"}, {12, "rms_norm"}, {32, "batch_norm"}, {18, "group_norm"}});
    const auto stage = [&](const Use& use) {
        return is_gradient(dice, use) ? " dir=bwd" : use.training ? " stats=written" : "";
    };
    if (kind == "layer_norm" || kind == "rms_norm") {
        const Tokens at = draw_tokens(dice);
        const Dims shape = dice.percent(8)
                               ? Dims{at.rows(), at.model.heads, at.model.width / at.model.heads}
                               : Dims{at.batch, at.queries, at.model.width};
        return format("{} dims={} dt={}{}", kind, sizes_text(shape), at.float_type(), stage(at));
    }
    const Features at = draw_features(dice);
    const string line = format("{} c={} {} dt={}{}", kind, at.channels, at.image_keys(),
                               at.float_type(), stage(at));
    if (kind == "batch_norm") {
        return at.training ? line
                           : line + (dice.percent(50) ? " stats=given" : " stats=given post=relu");
    }
    const int64_t groups = dice.percent(25) ? at.channels : divisor_up_to(at.channels, 32);
    return format("{} g={}{}", line, groups, !at.training && dice.percent(30) ? " post=silu" : "");
}

string activation(Dice& dice) {
    if (dice.percent(40)) {
        const Tokens at = draw_tokens(dice);
        const std::string_view function =
            dice.word({"gelu", "gelu", "gelu", "gelu_tanh", "silu", "relu", "tanh", "sigmoid"});
        return format("eltwise dims={}x{} dt={} alg={}{}", at.rows(), at.model.hidden,
                      at.float_type(), function, direction(dice, at));
    }
    const Features at = draw_features(dice);
    // clang-format off
    const std::string_view function = at.type == "u8" ? "relu" : dice.weighted({
        {36, "relu"}, {14, "silu"}, {8, "clip:0:6"}, {7, "sigmoid"}, {7, "leaky_relu:0.1"},
        {6, "hard_swish"}, {5, "gelu"}, {3, "tanh"}, {2, "mish"}, {2, "elu"}, {2, "hard_sigmoid"},
        {2, "linear:0.5:1"}, {1, "exp"}, {1, "log"}, {1, "sqrt"}, {1, "square"}, {1, "abs"},
        {1, "softplus"}});
    // clang-format on
    return format("eltwise {} dt={} alg={}{}", at.tensor_keys(), at.type, function,
                  direction(dice, at));
}

string binary(Dice& dice) {
    if (dice.percent(45)) {
        const Tokens at = draw_tokens(dice);
        const auto [width, heads, hidden, outputs, tokens, generates] = at.model;
        const string states = format("dims={}x{}x{}", at.batch, at.queries, width);
        const string scores = format("dims={}x{}x{}x{}", at.batch, heads, at.queries, at.keys);
        return format("binary {} dt={}",
                      dice.weighted<string>(
                          {{35, states + " alg=add"},
                           {15, format("{} alg=add other=1x1x{}", states, width)},
                           {8, format("{} alg=divide other={}x{}x1", states, at.batch, at.queries)},
                           {12, format("dims={}x{} alg=multiply", at.rows(), hidden)},
                           {12, format("{} alg=add other={}x1x1x{}", scores, at.batch, at.keys)},
                           {8, scores + " alg=multiply other=1x1x1x1"},
                           {10, format("dims={0}x{1}x{2}x{3} alg=multiply other=1x1x{2}x{3}",
                                       at.batch, heads, at.queries, width / heads)}}),
                      at.float_type());
    }
    const Features at = draw_features(dice);
    Dims channels(at.space.size() + 2, 1);
    channels[1] = at.channels;
    Dims gates = channels;
    gates[0] = at.batch;
    Dims pixels = at.shape();
    pixels[1] = 1;
    return format("binary {} dt={} {}", at.tensor_keys(), at.type,
                  dice.weighted<string>({{35, "alg=add"},
                                         {20, "alg=add post=relu"},
                                         {8, "alg=multiply"},
                                         {20, "alg=multiply other=" + sizes_text(gates)},
                                         {12, "alg=add other=" + sizes_text(channels)},
                                         {5, "alg=multiply other=" + sizes_text(pixels)}}));
}

string select(Dice& dice) {
    const Tokens at = draw_tokens(dice);
    return format("select dims={}x{}x{}x{} dt={}{}", at.batch, at.model.heads, at.queries, at.keys,
                  at.float_type(),
                  dice.percent(50) ? format(" mask=1x1x{}x{}", at.queries, at.keys) : "");
}

string prelu(Dice& dice) {
    const Features at = draw_features(dice);
    Dims slopes(at.space.size() + 2, 1);
    if (dice.percent(80)) slopes[1] = at.channels;
    return format("prelu {} slopes={} dt={}{}", at.tensor_keys(), sizes_text(slopes),
                  at.float_type(), direction(dice, at));
}

string sum(Dice& dice) {
    const Features at = draw_features(dice);
    const int64_t sources = dice.number({2, 2, 2, 3, 3, 4});
    return format("sum {} dt={} sources={}{}", at.tensor_keys(), at.float_type(), sources,
                  dice.percent(25) ? " scaled=1" : "");
}

string softmax(Dice& dice) {
    const std::string_view kind = dice.weighted({{62, "scores"}, {25, "classes"}, {13, "pixels"}});
    if (kind == "pixels") {
        Features at = draw_features(dice);
        at.channels = dice.number({2, 3, 4, 16, 19, 21, 81, 150});
        return format("softmax {} axis=1 dt={}{}", at.tensor_keys(), at.float_type(),
                      direction(dice, at));
    }
    const Tokens at = draw_tokens(dice);
    const int64_t classes = dice.percent(50) ? at.model.outputs : dice.number({2, 8, 10, 100});
    const Dims shape = kind == "scores" ? Dims{at.batch, at.model.heads, at.queries, at.keys}
                                        : Dims{dice.percent(60) ? at.batch : at.rows(), classes};
    return format("softmax dims={} dt={}{}{}", sizes_text(shape), at.float_type(),
                  kind == "classes" && at.training ? " log=1" : "", direction(dice, at));
}

string reduction(Dice& dice) {
    if (dice.percent(55)) {
        const Tokens at = draw_tokens(dice);
        return format(
            "reduce dims={}x{}x{} dt={} {}", at.batch, at.queries, at.model.width, at.float_type(),
            at.training ? dice.word({"axes=0x1", "axes=0x1", "alg=power_sum", "axes=2"})
                        : dice.word({"axes=2 alg=mean", "axes=2 alg=mean", "axes=2",
                                     "axes=2 alg=max", "axes=2 alg=norm", "axes=1 alg=mean"}));
    }
    const Features at = draw_features(dice);
    const string space = string("2x3x4").substr(0, 2 * at.space.size() - 1);
    return format("reduce {} dt={} {}", at.tensor_keys(), at.float_type(),
                  dice.weighted<string>({{6, "alg=mean axes=" + space},
                                         {1, "alg=max axes=" + space},
                                         {1, "alg=mean axes=1"},
                                         {1, "alg=max axes=1"},
                                         {at.training ? 6 : 0, "axes=0x" + space}}));
}

string pooling(Dice& dice) {
    const Features at = draw_features(dice);
    const string keys =
        dice.weighted<string>({{22, "k=3 stride=2 pad=1"},
                               {22, "k=2 stride=2"},
                               {smallest(at.space) > 2 ? 5 : 0, "k=3 stride=2 ceil=1"},
                               {3, "k=3 pad=1"},
                               {5, "k=5 pad=2"},
                               {1, "k=9 pad=4"},
                               {26, "alg=avg k=" + sizes_text(at.space)},
                               {9, "alg=avg k=2 stride=2"},
                               {4, "alg=avg_pad k=3 pad=1"},
                               {3, "alg=avg k=3 stride=2 pad=1"}});
    const bool keeps_indices = at.training && !keys.starts_with("alg=avg");
    return format("pool c={} {} dt={} {}{}{}", at.channels, at.image_keys(), at.type, keys,
                  keeps_indices ? " indices=compact" : "", direction(dice, at));
}

string resampling(Dice& dice) {
    Features at = draw_features(dice);
    const std::string_view kind = dice.weighted({{70, "double"}, {18, "logits"}, {12, "picture"}});
    Dims out = at.input;
    if (kind == "double") {
        std::ranges::transform(at.space, out.begin(), [](int64_t size) { return 2 * size; });
    } else if (kind == "logits") {
        at.channels = dice.number({1, 2, 19, 21});
    } else {
        at.channels = 3;
        at.space = at.input;
        const int64_t hundredths = dice.between(30, 90);
        for (int64_t& size : out) size = std::max<int64_t>(size * hundredths / 100, 1);
    }
    if (kind != "double" && at.layout == "nchw16c") at.layout = "nchw";
    const bool nearest = kind == "double" && dice.percent(55);
    return format("resample c={} {} out={} dt={}{}{}", at.channels, at.image_keys(),
                  sizes_text(out), at.type, nearest ? "" : " alg=linear", direction(dice, at));
}

string response_norm(Dice& dice) {
    Features at = draw_features(dice);
    at.channels = dice.number({64, 96, 192, 256});
    at.space = Dims(2, dice.number({13, 27, 55, 56}));
    const std::string_view window = dice.percent(85) ? "k=5" : "k=3 alg=within";
    return format("lrn c={} {} dt={} {}{}", at.channels, at.image_keys(), at.float_type(), window,
                  direction(dice, at));
}

string reorder(Dice& dice) {
    if (dice.percent(35)) {
        const Tokens at = draw_tokens(dice);
        const auto [width, heads, hidden, outputs, tokens, generates] = at.model;
        const string states = format("dims={}x{}", at.rows(), width);
        const string split = format("dims={}x{}x{}x{} dt={}", at.batch, at.queries, heads,
                                    width / heads, at.float_type());
        return "reorder " + dice.weighted<string>({{25, split + " from=abcd to=acbd"},
                                                   {15, split + " from=acbd to=abcd"},
                                                   {10, split + " from=abcd to=acdb"},
                                                   {15, format("dims={}x{} from=ab to=ba dt={}",
                                                               width, hidden, at.float_type())},
                                                   {10, states + " to_dt=bf16"},
                                                   {8, states + " from_dt=bf16 to_dt=f32"},
                                                   {5, states + " from_dt=f16 to_dt=f32"},
                                                   {12, states + " to_dt=s8 scales=1"}});
    }
    Features at = draw_features(dice);
    const bool is_input = dice.percent(12);
    if (is_input) {
        at.channels = 3;
        at.space = at.input;
    }
    const std::string_view layouts = dice.weighted({{35, "from=nchw to=nhwc"},
                                                    {35, "from=nhwc to=nchw"},
                                                    {is_input ? 0 : 10, "from=nchw to=nchw16c"},
                                                    {is_input ? 0 : 10, "from=nchw16c to=nchw"},
                                                    {is_input ? 0 : 5, "from=nhwc to=nchw16c"},
                                                    {is_input ? 0 : 5, "from=nchw16c to=nhwc"}});
    const string types =
        at.type == "u8"
            ? string(dice.word({"dt=u8", "to_dt=u8 scales=1", "from_dt=u8 to_dt=f32 scales=1"}))
            : format("{}={}", dice.word({"dt", "to_dt"}), at.type);
    return format("reorder dims={} {} {}", sizes_text(at.shape()), layouts, types);
}

string concat(Dice& dice) {
    if (dice.percent(20)) {  // A cache that grows, or the halves of a rotary embedding.
        const Tokens at = draw_tokens(dice);
        const int64_t half = at.model.width / at.model.heads / 2;
        const bool grows = at.queries == 1;
        return format("concat dims={}x{}x{}x{} dt={} {}", at.batch, at.model.heads, at.keys,
                      2 * half, at.float_type(),
                      grows ? format("axis=2 sizes={}x1", at.keys - 1)
                            : format("axis=3 sizes={0}x{0}", half));
    }
    Features at = draw_features(dice);
    const int64_t c = at.channels;
    const Dims sizes = dice.weighted<Dims>({{8, {c, c}},
                                            {3, {2 * c, c}},
                                            {4, {c, 32}},
                                            {2, {c, c, c}},
                                            {2, {c, c, c, c}},
                                            {2, {c / 2, c, c / 4, c / 4}}});
    at.channels = 0;
    for (const int64_t size : sizes) at.channels += size;
    return format("concat {} sizes={} dt={}", at.tensor_keys(), sizes_text(sizes), at.type);
}

string shuffle(Dice& dice) {
    Features at = draw_features(dice);
    const int64_t groups = dice.number({2, 2, 2, 3, 4, 8});
    at.channels -= at.channels % groups;
    return format("shuffle {} g={} dt={}{}", at.tensor_keys(), groups, at.type,
                  direction(dice, at));
}

constexpr Layers layers[] = {
    {"conv", 300, convolution},  {"matmul", 220, matmul},      {"norm", 100, normalization},
    {"eltwise", 70, activation}, {"binary", 70, binary},       {"pool", 50, pooling},
    {"softmax", 40, softmax},    {"reorder", 40, reorder},     {"reduce", 30, reduction},
    {"concat", 25, concat},      {"resample", 20, resampling}, {"sum", 10, sum},
    {"prelu", 10, prelu},        {"select", 5, select},        {"shuffle", 5, shuffle},
    {"lrn", 5, response_norm},
};

}  // namespace

std::span<const Layers> all_layers() { return layers; }

}  // namespace lanewise::bench
