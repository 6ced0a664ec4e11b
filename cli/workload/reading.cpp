#include "workload/reading.hpp"

#include <algorithm>
#include <charconv>
#include <cmath>

#include "common/fail.hpp"

namespace lanewise::cli {
namespace {

Words type_names() {
    Words names;
    for (int type = 0; type <= static_cast<int>(s64); ++type) {
        names.emplace_back(name_of(static_cast<DataType>(type)));
    }
    return names;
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

}  // namespace

Direction read_direction(const Statement& line) {
    return static_cast<Direction>(line.choice("dir", {"fwd", "bwd", "bwd_w"}));
}

Types read_types(const Statement& line) {
    Words names = type_names();
    names.emplace_back("int8");
    const std::size_t choice = line.choice("dt", names);
    if (choice + 1 == names.size()) return {u8, s8};
    return {static_cast<DataType>(choice), static_cast<DataType>(choice)};
}

DataType read_type(const Statement& line, std::string_view key, DataType absent) {
    return line.has(key) ? static_cast<DataType>(line.choice(key, type_names())) : absent;
}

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

Tensor read_tensor(const Statement& line, std::string_view absent_layout) {
    return {read_types(line).src,
            read_layout(line, "layout", line.integers("dims"), absent_layout)};
}

int read_axis(const Statement& line, std::string_view key, int absent) {
    const std::int64_t axis = line.integer(key, absent);
    if (axis < -max_rank || axis > max_rank) line.reject(key, "no tensor has this axis");
    return static_cast<int>(axis);
}

Step read_step(const Statement& line, std::string_view key, std::string_view word) {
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
            line.reject(key, fmt::format("{} takes {}{} numbers", name, least, most));
        }
        for (std::size_t i = 0; const std::string& number : numbers) {
            const char* const end = number.data() + number.size();
            const auto [stop, error] = std::from_chars(number.data(), end, step.parameters[i++]);
            if (error != std::errc{} || stop != end) {
                line.reject(key, "expected numbers after the colons, such as clip:0:6");
            }
        }
        return step;
    }
    fail_unknown(fmt::format("step of {}", key), name, names);
}

Epilogue read_epilogue(const Statement& line, const std::function<Tensor()>& result, int channels,
                       bool with_bias) {
    if (line.has("post") && read_direction(line) != Direction::forward) {
        line.reject("post", "only dir=fwd takes it");
    }
    Epilogue steps;
    if (line.flag("bias", with_bias)) steps.push_back(bias());
    for (const std::string& word : split(line.text("post"), ",")) {
        Step& step = steps.emplace_back(read_step(line, "post", word));
        if (step.takes_pointer()) step.operand = result();
        if (step.operand.type == s32) step.operand.type = f32;
        if (step.kind == Step::Kind::prelu) {
            Dims shape(step.operand.rank(), 1);
            shape[channels < 0 ? channels + shape.size() : channels] = step.operand.size(channels);
            step.operand = Tensor::dense(f32, shape);
        }
    }
    return steps;
}

}  // namespace lanewise::cli
