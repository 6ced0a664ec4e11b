#include "workload/syntax.hpp"

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>

#include "common/fail.hpp"

namespace lanewise::cli {
namespace {

struct Types {
    DataType src;
    DataType weights;
};

Types read_types(const Statement& line) {
    const std::size_t type = line.choice("dt", {"f32", "int8", "bf16", "f16"});
    if (type > 1) line.reject("dt", "Lanewise does not have this type yet; it has f32 and int8");
    return type == 0 ? Types{f32, f32} : Types{u8, s8};
}

DataType read_element_type(const Statement& line, std::string_view key, DataType absent) {
    if (!line.has(key)) return absent;
    return std::array{f32, s32, s8, u8}[line.choice(key, {"f32", "s32", "s8", "u8"})];
}

// One of the named layouts, or the dimensions as letters from the outermost: "acdb" is "nhwc".
Layout read_layout(const Statement& line, std::string_view key, const Dims& shape,
                   std::string_view absent) {
    const std::string_view name = line.text(key, absent);
    if (name == "nchw") return Layout::dense(shape);
    if (name == "nhwc") return Layout::channels_last(shape);
    if (name == "nchw8c") return Layout::channels_blocked(shape, 8);
    if (name == "nchw16c") return Layout::channels_blocked(shape, 16);

    const std::string letters = std::string("abcdefghijkl").substr(0, shape.size());
    if (!std::ranges::is_permutation(name, letters)) {
        line.reject(key, fmt::format("expected nchw, nhwc, nchw8c, nchw16c or an order of the "
                                     "letters {}",
                                     letters));
    }
    Dims order;
    for (const char letter : name) order.push_back(letter - 'a');
    return Layout::ordered(shape, order);
}

Dims joined(Dims front, const Dims& back) {
    front.insert(front.end(), back.begin(), back.end());
    return front;
}

Tensor read_image(const Statement& line, std::string_view channels) {
    const Dims shape = joined({line.integer("n", 1), line.integer(channels)}, line.integers("in"));
    return {read_types(line).src, read_layout(line, "layout", shape, "nhwc")};
}

// Gives the result the source's layout, which the library's default does not always do.
template <class Windowed>
void read_result_layout(const Statement& line, Windowed& op) {
    const std::string_view name = line.text("layout", "nhwc");
    if (name == "nhwc" ||
        (name == "nchw" && op.src.layout != Layout::channels_last(op.src.shape()))) {
        return;
    }
    op.dst = read_layout(line, "layout", plan(op).dst().shape(), name);
}

// Each step with its defaults. NaN stands for a parameter that has none.
Epilogue known_steps() {
    const float none = std::nanf("");
    // clang-format off
    return {relu(), leaky_relu(), clip(none, none), linear(none), elu(), gelu(), gelu_tanh(),
            silu(), sigmoid(), hard_sigmoid(), hard_swish(), mish(), softplus(), tanh(), exp(),
            log(), sqrt(), square(), abs(), pow(none), round(), add({}), subtract({}), multiply({}),
            divide({}), minimum({}), maximum({}), is_equal({}), is_not_equal({}), is_less({}),
            is_less_equal({}), is_greater({}), is_greater_equal({}), prelu({}), add_dst()};
    // clang-format on
}

// A name and its parameters, such as "clip:0:6". The step's operand is left to the caller.
Step read_step(const Statement& line, std::string_view word) {
    const std::string_view name = word.substr(0, word.find(':'));
    const Words numbers = split(word.substr(name.size()), ":");
    Words names;
    for (Step& step : known_steps()) {
        const Words signature = split(step.to_string(), "(,)");
        if (names.emplace_back(signature.front()) != name) continue;
        const std::size_t required =
            std::ranges::count_if(step.parameters, [](float value) { return std::isnan(value); });
        const std::size_t most = signature.size() - 1;
        if (numbers.size() < required || numbers.size() > most) {
            const std::string least = required < most ? fmt::format("{} to ", required) : "";
            line.reject("post", fmt::format("{} takes {}{} numbers", name, least, most));
        }
        for (std::size_t i = 0; const std::string& number : numbers) {
            const char* const end = number.data() + number.size();
            const auto [stop, error] = std::from_chars(number.data(), end, step.parameters[i++]);
            if (error != std::errc{} || stop != end) {
                line.reject("post", "expected numbers after the colons, such as clip:0:6");
            }
        }
        return step;
    }
    fail_unknown("step of post", name, names);
}

// An operand is like the result, but PReLU has a slope for each channel.
template <class Product>
void read_epilogue(const Statement& line, Product& op, bool with_bias) {
    Epilogue steps;
    if (line.flag("bias", with_bias)) steps.push_back(bias());
    for (const std::string& word : split(line.text("post"), ",")) {
        Step& step = steps.emplace_back(read_step(line, word));
        if (step.takes_pointer()) step.operand.layout = plan(op).dst().layout;
        if (step.kind == Step::Kind::prelu) {
            const int channels = std::is_same_v<Product, Matmul> ? step.operand.rank() - 1 : 1;
            Dims shape(step.operand.rank(), 1);
            shape[channels] = step.operand.size(channels);
            step.operand.layout = Layout::dense(shape);
        }
    }
    op.epilogue = std::move(steps);
}

Operator make_convolution(const Statement& line) {
    const std::int64_t groups = line.positive("g");
    if (line.integer("ic") % groups != 0) {
        line.reject("ic", fmt::format("must be a multiple of g={}", groups));
    }

    const std::size_t axes = line.integers("in").size();
    Dims filter = line.integers("k");
    if (filter.size() == 1) filter.resize(axes, line.integer("k"));
    if (filter.size() != axes) {
        line.reject("k", fmt::format("expected one number, or one for each axis of in={}",
                                     line.text("in")));
    }

    constexpr std::array algorithms{Algorithm::automatic, Algorithm::direct, Algorithm::winograd};
    Convolution op{
        .src = read_image(line, "ic"),
        .weights = Tensor::dense(read_types(line).weights,
                                 joined({line.integer("oc"), line.integer("ic") / groups}, filter)),
        .stride = line.integers("stride"),
        .padding = line.integers("pad"),
        .padding_end = line.integers("padr"),
        .dilation = line.integers("dil"),
        .groups = groups,
        .constant_weights = line.choice("weights", {"packed", "plain"}) == 0,
        .algorithm = algorithms[line.choice("algorithm", {"auto", "direct", "winograd"})],
    };
    read_result_layout(line, op);
    read_epilogue(line, op, true);
    return op;
}

Operator make_matmul(const Statement& line) {
    const Types types = read_types(line);
    const Dims batch = line.has("b") ? Dims{line.integer("b")} : Dims{};
    const std::int64_t m = line.integer("m");
    const std::int64_t n = line.integer("n");
    const std::int64_t k = line.integer("k");
    Matmul op{
        .src = Tensor::dense(types.src, joined(batch, {m, k})),
        .weights = line.flag("tb")
                       ? Tensor::dense(types.weights, joined(batch, {n, k})).transposed()
                       : Tensor::dense(types.weights, joined(batch, {k, n})),
        .constant_weights = batch.empty(),
    };
    read_epilogue(line, op, false);
    return op;
}

Operator make_pooling(const Statement& line) {
    using enum Pooling::Kind;
    constexpr std::array kinds{max, average, average_with_padding};
    Pooling op{
        .src = read_image(line, "c"),
        .kind = kinds[line.choice("alg", {"max", "avg", "avg_pad"})],
        .window = line.integers("k"),
        .stride = line.has("stride") ? line.integers("stride") : Dims{1},
        .padding = line.integers("pad"),
        .padding_end = line.integers("padr"),
        .dilation = line.integers("dil"),
        .ceil_mode = line.flag("ceil"),
    };
    read_result_layout(line, op);
    return op;
}

Operator make_softmax(const Statement& line) {
    const std::int64_t axis = line.integer("axis", -1);
    if (axis < -max_rank || axis > max_rank) line.reject("axis", "no tensor has this axis");
    return Softmax{
        .src = {read_types(line).src, read_layout(line, "layout", line.integers("dims"), "nchw")},
        .axis = static_cast<int>(axis),
        .log = line.flag("log"),
    };
}

Operator make_reorder(const Statement& line) {
    const Dims shape = line.integers("dims");
    const DataType from = read_element_type(line, "from_dt", read_types(line).src);
    const DataType to = read_element_type(line, "to_dt", from);
    return Reorder{
        .src = {from, read_layout(line, "from", shape, "nchw")},
        .dst = Tensor{to, read_layout(line, "to", shape, "nchw")},
    };
}

void read_direction(const Statement& line, Problem& problem) {
    problem.direction = static_cast<Direction>(line.choice("dir", {"fwd", "bwd", "bwd_w"}));
    if (problem.direction == Direction::forward) return;
    auto* forward = std::get_if<Convolution>(&problem.op);
    if (forward == nullptr) line.reject("dir", "Lanewise has gradients only of conv");
    if (line.has("post")) line.reject("post", "only dir=fwd takes it");
    forward->dst = plan(*forward).dst();
}

constexpr std::array table{
    Syntax{"conv", "ic oc in k", "n g stride pad padr dil layout algorithm weights bias post",
           make_convolution},
    Syntax{"matmul", "m n k", "b tb bias post", make_matmul},
    Syntax{"pool", "c in k", "n stride pad padr dil ceil alg layout", make_pooling},
    Syntax{"softmax", "dims", "axis log layout", make_softmax},
    Syntax{"reorder", "dims", "from to from_dt to_dt", make_reorder},
};

}  // namespace

Words Syntax::keys() const {
    return split(fmt::format("{} {} dt dir count", required, optional), " ");
}

std::span<const Syntax> syntaxes() { return table; }

const Syntax& syntax_of(std::string_view name) {
    Words names;
    for (const Syntax& syntax : table) {
        if (syntax.name == name) return syntax;
        names.emplace_back(syntax.name);
    }
    fail_unknown("operator", name, names);
}

Problem make_problem(const Statement& statement) {
    const Syntax& syntax = syntax_of(statement.name());
    const Words keys = syntax.keys();
    for (const Setting& setting : statement.settings()) {
        if (std::ranges::find(keys, setting.key) == keys.end()) {
            fail_unknown(fmt::format("{} key", syntax.name), setting.key, keys);
        }
    }
    for (const std::string& key : split(syntax.required, " ")) {
        if (!statement.has(key)) {
            fail("{} lacks the key '{}' (it needs: {})", syntax.name, key, syntax.required);
        }
    }
    Problem problem{.text = statement.to_string(),
                    .place = {},
                    .op = syntax.make(statement),
                    .count = statement.positive("count")};
    read_direction(statement, problem);
    return problem;
}

}  // namespace lanewise::cli
