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
    bool weights_fit = false;
    double cycles = 0;
};

}  // namespace lanewise::cpu
