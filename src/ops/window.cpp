#include "ops/window.hpp"

#include "core/fail.hpp"

namespace lanewise::ops {
namespace {

class AttributeReader {
public:
    AttributeReader(const char* name, int rank) : name_(name), rank_(rank) {}

    Index operator()(const char* attribute, const Dims& values, int axis, Index fallback,
                     bool positive) const {
        if (values.empty()) return fallback;
        if (values.size() != 1 && std::ssize(values) != rank_) {
            reject(name_, "{} {} has {} values, but src has {} spatial axes", attribute,
                   tuple_text(values), values.size(), rank_);
        }
        const Index value = values[values.size() == 1 ? 0 : axis];
        if (positive && value < 1) {
            reject(name_, "{} is {}, but each value must be 1 or more", attribute,
                   tuple_text(values));
        }
        if (!checked_multiply_add(value, 1)) {
            reject(name_, "{} is {}, but each magnitude must be below 2^58", attribute,
                   tuple_text(values));
        }
        return value;
    }

private:
    const char* name_;
    int rank_;
};

// Runs call this for each border of each tile, and a division takes up to 90 cycles.
Index steps_over(Index distance, Index step) {
    if (step == 1) return distance;
    return step == 2 ? ceil_div(distance, 2) : ceil_div(distance, step);
}

Index span_of(const char* name, const WindowAxis& axis) {
    const auto span = checked_multiply_add(axis.taps - 1, axis.dilation, 1);
    if (!span) {
        reject(name, "a window of {} with dilation {} overflows", axis.taps, axis.dilation);
    }
    return *span;
}

Index output_size(const char* name, int axis_number, const WindowAxis& axis, bool ceil_mode) {
    const Index span = span_of(name, axis);
    const Index padded = axis.input + axis.padding + axis.padding_end;
    Index size = (ceil_mode ? ceil_div : floor_div)(padded - span, axis.stride) + 1;
    if (ceil_mode && (size - 1) * axis.stride >= axis.input + axis.padding) --size;
    if (size < 1 && axis.input > 0) {
        reject(name, "the window spans {} along spatial axis {}, but src has only {} with padding",
               span, axis_number, padded);
    }
    return std::max<Index>(size, 0);
}

// Everything but the sizes of the inputs and the outputs.
Window read_window(const char* name, const Dims& src_shape, const WindowAttributes& attributes) {
    Window window{.rank = static_cast<int>(src_shape.size()) - 2, .axes = {}};
    if (window.rank < 1 || window.rank > 3) {
        reject(name, "src has shape {}, but must be (N, C) and 1 to 3 spatial axes",
               tuple_text(src_shape));
    }
    const AttributeReader read(name, window.rank);
    Index taps = 1;
    for (int i = 0; i < window.rank; ++i) {
        WindowAxis& axis = window.axes[3 - window.rank + i];
        axis.taps = read("window", attributes.taps, i, 1, true);
        axis.stride = read("stride", attributes.stride, i, 1, true);
        axis.dilation = read("dilation", attributes.dilation, i, 1, true);
        axis.padding = read("padding", attributes.padding, i, 0, false);
        axis.padding_end = read("padding_end", attributes.padding_end, i, axis.padding, false);
        const auto product = checked_multiply_add(taps, axis.taps);
        if (!product) reject(name, "window {} overflows", tuple_text(attributes.taps));
        taps = *product;
    }
    return window;
}

}  // namespace

Interval WindowAxis::taps_inside(Index out) const {
    const Index first = input_at(out, 0);
    const Interval inside =
        intersect({0, taps}, {steps_over(-first, dilation), steps_over(input - first, dilation)});
    return inside.empty() ? Interval{} : inside;
}

Index WindowAxis::same_taps_until(Index out) const {
    // As the window moves on, taps enter the input and leave it, the last tap first.
    const Index first = input_at(out, 0);
    Index until = output;
    for (const Index edge : {Index{0}, input}) {
        const Index next_tap = std::min(taps, steps_over(edge - first, dilation)) - 1;
        if (next_tap >= 0) {
            until = std::min(until, out + steps_over(edge - input_at(out, next_tap), stride));
        }
    }
    return until;
}

Dims Window::input_shape(Index batch, Index channels) const {
    Dims shape{batch, channels};
    for (const WindowAxis& axis : std::span(axes).last(rank)) shape.push_back(axis.input);
    return shape;
}

Dims Window::output_shape(Index batch, Index channels) const {
    Dims shape{batch, channels};
    for (const WindowAxis& axis : std::span(axes).last(rank)) shape.push_back(axis.output);
    return shape;
}

std::string Window::describe() const {
    const auto list = [&](Index WindowAxis::* field) {
        Dims values;
        for (const WindowAxis& axis : std::span(axes).last(rank)) values.push_back(axis.*field);
        return join(values, "x");
    };
    const std::string padding = list(&WindowAxis::padding);
    const std::string padding_end = list(&WindowAxis::padding_end);
    return text("window {}, stride {}, dilation {}, padding {}{}", list(&WindowAxis::taps),
                list(&WindowAxis::stride), list(&WindowAxis::dilation), padding,
                padding == padding_end ? "" : " and " + padding_end);
}

Window check_window(const char* name, const Dims& src_shape, const WindowAttributes& attributes) {
    Window window = read_window(name, src_shape, attributes);
    for (int i = 0; i < window.rank; ++i) {
        WindowAxis& axis = window.axes[3 - window.rank + i];
        axis.input = src_shape[2 + i];
        axis.output = output_size(name, i, axis, attributes.ceil_mode);
    }
    return window;
}

Window check_transposed_window(const char* name, const Dims& src_shape,
                               const WindowAttributes& attributes, const Dims& output_padding) {
    Window window = read_window(name, src_shape, attributes);
    const AttributeReader read(name, window.rank);
    for (int i = 0; i < window.rank; ++i) {
        WindowAxis& axis = window.axes[3 - window.rank + i];
        const Index extra = read("output_padding", output_padding, i, 0, false);
        if (extra < 0 || extra >= std::max(axis.stride, axis.dilation)) {
            reject(name,
                   "output_padding is {}, but each value must be from 0 to below the stride or the "
                   "dilation",
                   tuple_text(output_padding));
        }
        axis.output = src_shape[2 + i];
        const auto size =
            checked_multiply_add(axis.output - 1, axis.stride,
                                 span_of(name, axis) + extra - axis.padding - axis.padding_end);
        if (!size) reject(name, "the size of dst along spatial axis {} overflows", i);
        if (*size < 1 && axis.output > 0) {
            reject(name, "padding leaves dst with size {} along spatial axis {}", *size, i);
        }
        axis.input = std::max<Index>(*size, 0);
    }
    return window;
}

ImageStrides image_strides(const Layout& layout, DataType type) {
    const Index bytes = bytes_of(type);
    const auto channels = layout.pieces(1);
    ImageStrides strides{.batch = layout.stride(0) * bytes,
                         .channel = channels.empty() ? 0 : channels.back().stride * bytes};
    for (int dim = 2; dim < layout.rank(); ++dim) {
        strides.space[3 - layout.rank() + dim] = layout.stride(dim) * bytes;
    }
    return strides;
}

}  // namespace lanewise::ops
