#pragma once

#include "cpu/gemm/blocking.hpp"
#include "ops/convolution.hpp"

namespace lanewise::cpu {

// How a Winograd convolution is cut into tiles and blocks, and what it then costs.
//
// A block's buffer has one slot more than a tile has positions, each with a row for every tile. The
// input transform fills the slots from the second on. The product of each position overwrites the
// slot before its own, which was just read and so is still in the cache.
struct WinogradShape {
    // The transforms magnify the rounding errors of the sums, so their chunks are shorter.
    static constexpr Index longest_chunk = 256;

    WinogradShape(const ops::ConvolutionProblem& problem, const Planner& planner, int tile_size);

    int tile;
    Index positions;
    Index tiles_high;
    Index tiles_wide;
    Index tiles;  // In the whole batch.
    GemmShape gemm;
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
