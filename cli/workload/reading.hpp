#pragma once

#include <functional>

#include "workload/syntax.hpp"

// The keys that several families share.
namespace lanewise::cli {

Direction read_direction(const Statement& line);

// What dt says: a type by its name, or int8 for u8 by s8.
struct Types {
    DataType src;
    DataType weights;
};
Types read_types(const Statement& line);

// A type by its name.
DataType read_type(const Statement& line, std::string_view key, DataType absent);

// One of the named layouts, or the dimensions as letters from the outermost: "acdb" is "nhwc".
Layout read_layout(const Statement& line, std::string_view key, const Dims& shape,
                   std::string_view absent);

// From the keys dims, dt and layout.
Tensor read_tensor(const Statement& line, std::string_view absent_layout = "nchw");

// From the keys n, `channels`, in, dt and layout.
Tensor read_image(const Statement& line, std::string_view channels);

// A number of dimension, which may count from the end.
int read_axis(const Statement& line, std::string_view key, int absent);

Dims joined(Dims front, const Dims& back);

// Gives an image's result the layout that the line names, which the default does not always do.
template <class Windowed>
void read_result_layout(const Statement& line, Windowed& op) {
    const std::string_view name = line.text("layout", "nhwc");
    if (name == "nhwc" ||
        (name == "nchw" && op.src.layout != Layout::channels_last(op.src.shape()))) {
        return;
    }
    op.dst.layout = read_layout(line, "layout", plan(op).dst().shape(), name);
}

// One word of the key's value, such as "clip:0:6". The step's operand is left to the caller.
Step read_step(const Statement& line, std::string_view key, std::string_view word);

// From the keys bias and post, which only dir=fwd takes. An operand is like the `result`, but f32
// in place of s32, and PReLU has a slope for each index of the dimension `channels`.
Epilogue read_epilogue(const Statement& line, const std::function<Tensor()>& result, int channels,
                       bool with_bias = false);

}  // namespace lanewise::cli
