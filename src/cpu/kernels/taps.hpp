#pragma once

#include <array>
#include <optional>

#include "cpu/kernels/epilogue.hpp"

namespace lanewise::cpu {

// Combines a window of src for each lane of each output. Along each of three axes a table says
// which inputs an output reads, and the window is the product of the three.
struct TapKernel {
    // One output of a table. Behind it lie 32-bit values: weights, which multiply across the axes,
    // or codes, which add up to the index of a tap.
    struct Entry {
        Index first;
        Index count;
    };

    // The strides are in bytes.
    struct Axis {
        const std::byte* table;
        Index pitch;
        Index outputs;  // The first axis has one.
        Index src;      // From input to input,
        Index codes;
        Index src_step;  // from tap to tap,
        Index codes_step;
        Index indices;  // and from output to output.
    };

    struct Arguments {
        const std::byte* src;
        const std::byte* codes;  // An index beside each element of src.
        std::byte* indices;      // One beside each element of dst.
        const View* views;       // Their lines are the second axis, and their rows the third.
        Index lanes;             // A multiple of `step`, and maybe `rest`.
        Index src_lane;
        Index codes_lane;
        Index indices_lane;
        std::array<Axis, 3> axes;
        std::uint32_t code_range;
        float* checksum;
    };

    enum class Mode : std::uint8_t {
        scaled_sum,    // An entry has one weight, for all of its taps.
        weighted_sum,  // It has one for each.

        // With `indices` they get the code of the winner, plus its element of `codes` if there are
        // such.
        maximum,

        // The sum of the taps whose element of `codes` is their own code. With `indices` the tables
        // hold negated codes, a tap counts if the sum of the two is from 0 to below `code_range`,
        // and the indices get that sum.
        route,
    };

    enum class Taps : std::uint8_t {
        same,  // There is no table: each output reads the input of its own number.
        one,
        up_to_two,  // These two have no loop.
        up_to_three,
        any,
    };

    struct Access {
        DataType type = f32;
        bool strided = false;  // Whether its lanes are not adjacent.
    };

    Mode mode = Mode::scaled_sum;
    std::array<Taps, 3> taps{};
    bool blocked = false;   // As for Accumulators.
    int step = 0;           // The lanes of a tile,
    int rest = 0;           // and of the last.
    bool one_tile = false;  // Whether `lanes` is always `step`.
    Index streamed_bytes =
        0;  // Of an element of dst, if it is written in order and not yet cached.

    // For a maximum with indices. It is quicker, but right only if the sum of all that it read,
    // which it leaves in `checksum`, is not NaN.
    bool hasty = false;

    // For a maximum of one tap or of u8, whose bits are ordered as f32: nothing is converted. The
    // low byte of -inf is 0.
    bool keeps_bits = false;

    Access src{};
    std::optional<Access> codes{};  // Of s64 only if adjacent.
    std::optional<Access> indices{};
    EpilogueSpec epilogue = EpilogueSpec();

    [[nodiscard]] std::string name() const;
    void generate(jit::Builder& b) const;
};

}  // namespace lanewise::cpu
