#pragma once

#include "cpu/gemm/blocking.hpp"
#include "ops/convolution.hpp"

namespace lanewise::cpu {

// How a Winograd convolution is cut into tiles and blocks, and what it then costs.
//
// The width is transformed, and the height too if it has three taps one apart. The taps of the
// other axes are folded into K, in front of the input channels.
//
// A block's buffer has one slot more than a tile has positions, each with a row for every tile. The
// input transform fills the slots from the second on. The product of each position overwrites the
// slot before its own, which was just read and so is still in the cache.
struct WinogradShape {
    // The transforms magnify the rounding errors of the sums, so their chunks are shorter.
    static constexpr Index longest_chunk = 256;

    static bool can_transform(const ops::WindowAxis& axis) {
        return axis.taps == 3 && axis.stride == 1 && axis.dilation == 1;
    }

    WinogradShape(const ops::ConvolutionProblem& problem, const Planner& planner, int tile_size);

    int tile;
    int axes;
    int tile_height;
    int patch_height;
    Index positions;
    Index folded_taps;
    Index tiles_high;
    Index tiles_wide;
    Index tiles;  // In the whole batch.
    GemmShape gemm;
    Index input_vectors;  // That the transform of one tile writes to each position.
    TaskGrid::Limits limits;
    Index row_bytes = 0;
    Index slot_bytes = 0;
    bool weights_fit = false;  // Whether they stay in L2 beside a block.
    double cycles = 0;

private:
    [[nodiscard]] Index weight_bytes() const { return positions * gemm.panels.bytes(); }
    void choose_blocks(const Planner& planner);
    [[nodiscard]] double group_cycles(const Planner& planner) const;
};

}  // namespace lanewise::cpu
