#pragma once

#include <string>

#include "cpu/jit/builder.hpp"

namespace lanewise::cpu {

// The gradient of a depthwise filter's taps, for one vector of channels and a rectangle of pixels:
// sums[row][tap] += the sum over the pixels of input[pixel + (row, tap)] * output[pixel], in f32.
// All the sums stay in registers, and neighbouring pixels share their loads.
struct TapSums {
    // The positions of the input that exist along an axis, from that of the first pixel's first
    // tap.
    struct Inside {
        Index begin = 0;
        Index end = 0;
    };

    struct Arguments {
        const std::byte* input = nullptr;  // At the first pixel's first tap, inside or not.
        const std::byte* output = nullptr;
        Index lines = 0;
        Index pixels = 0;
        Index input_line_stride = 0;  // In bytes, from one position to the next.
        Index output_line_stride = 0;
        Inside down{};
        Inside across{};

        std::byte* sums = nullptr;  // A vector for each row and tap.
        Index rows = 0;             // How many of them are wanted.
        std::byte* bias = nullptr;  // If set, it gets the sum of the output.
    };

    // Positions of the input: from one pixel to the next, and from one tap to the next.
    struct Axis {
        int taps = 1;
        Index stride = 1;
        Index dilation = 1;
    };

    Axis height;
    Axis width;
    Index leading = 0;  // The positions at each end of a line that may not exist.
    Index trailing = 0;
    int channels = 0;
    Index input_bytes = 0;  // From one position to the next, along the width.
    Index output_bytes = 0;
    bool has_bias = false;

    // The most sums that the registers hold, beside the bias's, an input and four pixels.
    static int most_taps(const jit::Target& target) { return target.vector_registers - 6; }

    [[nodiscard]] std::string name() const;
    void generate(jit::Builder& b) const;
};

}  // namespace lanewise::cpu
