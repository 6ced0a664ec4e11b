#pragma once

#include <array>
#include <optional>

#include "cpu/kernels/epilogue.hpp"

namespace lanewise::cpu {

// Combines a window of src for each lane of each output. Along each of three axes a table says
// which inputs an output reads, and the window is the product of the three. Planes, such as images
// or blocks of channels, share the tables. Where a pixel has few vectors, a tile takes it in
// several planes, so that they also share the work of following the tables.
struct TapKernel {
    // One output of a table. Behind it lie 32-bit values: weights, which multiply across the axes,
    // or codes, which add up to the index of a tap.
    struct Entry {
        Index first;
        Index count;
    };

    // In bytes.
    struct Strides {
        Index src;
        Index codes;
        Index dst;
        Index indices;
    };

    struct Axis {
        const std::byte* table;
        Index pitch;
        Index outputs;  // The first axis has one.
        Strides next;   // From input to input, and from output to output.
        Strides tap;    // From tap to tap.
    };

    struct Arguments {
        const std::byte* src;
        const std::byte* codes;  // An index beside each element of src.
        std::byte* dst;
        std::byte* indices;  // One beside each element of dst.

        // For an epilogue. Their lines are the second axis, and their rows the third. Those of dst
        // are not read, and its data is null. With operands there is one plane.
        const View* views;

        Index lanes;  // A multiple of `step`, and maybe `rest`.
        Strides lane;
        Index planes;  // A multiple of the first of TapKernel::planes, and maybe the second.
        Strides plane;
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

    // What is known of the counts in an axis's table.
    struct Taps {
        static constexpr int any = 1000;  // Only this takes a loop.

        // 0 if there is no table: each output reads the input of its own number.
        int most = 0;
        int least = 0;
    };

    struct Access {
        DataType type = f32;
        bool strided = false;  // Whether its lanes are not adjacent.
    };

    Mode mode = Mode::scaled_sum;
    std::array<Taps, 3> taps{};
    bool blocked = false;  // As for Accumulators.
    bool exact = false;    // Whether a scaled sum is of integers, and fits s32.

    int step = 0;           // The lanes of a tile,
    int rest = 0;           // and of the last.
    bool one_tile = false;  // Whether `lanes` is always one of those.

    std::array<int, 2> planes{1, 0};  // Of a tile, and of the last.
    bool lone_rest = false;           // Whether `rest` lanes come in one plane.

    // Whether dst and the indices get zeros from `rest` up to `step`. Not with an epilogue.
    bool pads = false;

    bool streams = false;  // Whether dst is written in order, and not yet cached.
    bool bypasses =
        false;  // Whether it is of f32, in whole lines, and is to stay out of the cache.

    // For a maximum with indices. It is quicker, but right only if what it leaves in `checksum` is
    // not NaN.
    bool hasty = false;

    Access src{};
    Access dst{};
    std::optional<Access> codes{};  // Of s64 only if adjacent.
    std::optional<Access> indices{};
    std::optional<EpilogueSpec> epilogue{};

    [[nodiscard]] std::string name() const;
    void generate(jit::Builder& b) const;
};

}  // namespace lanewise::cpu
