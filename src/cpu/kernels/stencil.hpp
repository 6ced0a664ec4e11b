#pragma once

#include <string>

#include "cpu/kernels/epilogue.hpp"
#include "cpu/sweep.hpp"
#include "ops/convolution.hpp"

namespace lanewise::cpu {

// How far windows reach past the end of an axis: as far as for any size of image, so that all share
// a kernel.
Index overhang(const ops::WindowAxis& axis);

// A convolution that multiplies src and weights lane by lane. A tile is a few neighbouring outputs
// along one axis, whose taps are unrolled, so that a loaded input serves all that overlap it.
//
// A vector of src is a block: the `inputs` channels of each of `groups` groups. It feeds `outputs`
// sums, and at the end the lanes of each group are added up. A group that is wider than a vector is
// read in chunks.
//
// If it `spreads`, the lanes are the outputs of the block's groups instead. Each input in turn is
// spread over the lanes of its group.
struct Stencil {
    // A lane's terms are added in runs, and the runs' sums in sequence.
    static constexpr Index longest_run = 256;

    // One tap of the other axes. Its weights are (chunk, tap, output), or if spread (input, tap,
    // vector).
    struct Segment {
        Index src = 0;
        Index weights = 0;
    };

    struct Loop {
        Index count = 0;
        Index src = 0;
        Index weights = 0;
    };

    // The loops, outermost first, go over tiles, lines, blocks, segments and chunks. The views have
    // a row for each output along the axis, and a column for each output channel.
    struct Arguments {
        const std::byte* src = nullptr;  // At the first tap of the first output, inside or not.
        const std::byte* weights = nullptr;
        const View* views = nullptr;

        Index long_tiles = 0;
        Index short_tiles = 0;  // These have one output less.
        Loop lines{};
        Loop blocks{};
        Index tail_blocks = 0;  // 0 or 1.
        const Segment* segments = nullptr;
        const Segment* segments_end = nullptr;

        // The positions along the axis that are no padding, counted from that of `src`.
        Index inside_begin = 0;
        Index inside_end = 0;

        // If `planar`: laid out like a row of src, with all bits set where that is no padding.
        const std::byte* mask = nullptr;

        // At the first block's first channel.
        const std::byte* src_zero_points = nullptr;
        const std::byte* weights_zero_points = nullptr;

        // What is prefetched starts so far from a tile's src, and moves a step each pass.
        Index ahead = 0;
        Index ahead_step = 0;
        Index ahead_stride = 0;  // To the second of `ahead_rows`.
    };

    int groups = 1;
    int tail_groups = 0;
    Index inputs = 1;
    int outputs = 1;

    // Whether the lanes are pixels instead, and a weight is one element for them all.
    bool planar = false;
    bool spreads = false;

    // If set, bytes are spread and multiplied four at a time, and the sums are s32. An input is
    // then one of the atom's groups, which is moved like an f32.
    std::optional<jit::DotAtom> atom{};

    // Otherwise sums are f32 whatever the type of src, and the weights are packed so.
    DataType type = f32;
    std::optional<ops::ChannelValues> src_zero_points{};
    std::optional<ops::ChannelValues> weights_zero_points{};  // By group.

    Index position_bytes = 0;  // In src, along the axis.
    Index tap_bytes = 0;       // In the weights.
    Index ahead_lines = 0;     // The cache lines that a pass over the taps prefetches,
    Index ahead_rows = 1;      // in each of one or two rows of the image.
    EpilogueSpec epilogue{};

    // Set by `fit`.
    Index taps = 1;
    Index stride = 1;
    Index dilation = 1;
    int rows = 1;       // The outputs of a long tile.
    int held_taps = 1;  // How many have their weights in registers at once.
    bool has_short_tiles = false;
    Index leading = 0;  // The positions at each end of a tile that can be padding.
    Index trailing = 0;
    bool blocked_sums = false;

    // Why a problem is beyond this kernel, or null.
    static const char* refusal(const ops::ConvolutionProblem& problem, bool spreads = false,
                               bool has_atom = false);

    // The vectors of sums of one pixel, and the passes over the taps that a segment takes.
    [[nodiscard]] int sums(int lanes) const {
        return spreads ? static_cast<int>(ceil_div(outputs, lanes)) : outputs;
    }
    [[nodiscard]] Index passes_per_segment(int lanes) const {
        return spreads ? inputs : ceil_div(inputs, lanes);
    }

    // A long filter goes through a loop, `held_taps` at a time.
    [[nodiscard]] bool loops_over_taps() const { return taps > 64; }

    // Whether shuffles can turn the sums of a pixel into its output channels.
    [[nodiscard]] bool folds_in_registers(int block_groups, int lanes) const;

    [[nodiscard]] int free_registers(const jit::Target& target) const;

    // Chooses the tile for an axis and so many segments. Returns the cycles of a block of a line.
    double fit(const jit::Target& target, const ops::WindowAxis& axis, Index segments,
               Index most_rows = 16);

    // An axis is cut into long tiles and then short ones.
    [[nodiscard]] Index tiles(const ops::WindowAxis& axis) const {
        return ceil_div(axis.output, rows);
    }
    [[nodiscard]] Interval outputs_of(const ops::WindowAxis& axis, Interval range) const;

    // Sets the tiles and what is inside, and returns the first output.
    Index select(const ops::WindowAxis& axis, Interval range, Arguments& arguments) const;

    [[nodiscard]] std::string name() const;
    void generate(jit::Builder& b) const;
};

}  // namespace lanewise::cpu
