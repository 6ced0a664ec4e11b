#pragma once

#include "cpu/gemm/blocking.hpp"
#include "cpu/kernels/winograd.hpp"
#include "ops/convolution.hpp"

namespace lanewise::cpu {

// How the taps of one axis are cut into pieces that have one transform. A piece is a filter of
// stride 1 on the pixels that lie a stride apart, so its taps lie a stride apart too. Those past
// the filter's end are zeros. Where no transform saves products, each tap is a piece.
struct FilterPieces {
    // For patches of this size; 1 leaves the axis as it is.
    FilterPieces(const ops::WindowAxis& axis, int size);

    [[nodiscard]] Index count() const { return phases * runs; }
    [[nodiscard]] bool is_transformed() const { return transform.size() > 1; }

    // Calls visit(first tap) for each piece. The piece's further taps lie `phases` apart.
    template <class Visit>
    void for_each(const Visit& visit) const {
        for (Index run = 0; run < runs; ++run) {
            for (Index phase = 0; phase < phases; ++phase)
                visit(run * transform.taps * phases + phase);
        }
    }

    WinogradAxis transform;
    Index phases = 1;
    Index runs;  // The pieces of one phase.
};

// The pixels along each axis of a patch. An axis that alone is transformed gets `width` of them.
struct PatchSize {
    int height = 0;
    int width = 0;
};

// How a Winograd convolution is cut into tiles and blocks, and what it then costs.
//
// The pieces of the width and of the height, and the taps of the depth, are folded into K, in front
// of the input channels.
//
// A block's buffer has one slot more than a tile has positions, each with a row for every tile. The
// input transform fills the slots from the second on. The product of each position overwrites the
// slot before its own, which was just read and so is still in the cache.
struct WinogradShape {
    static bool can_transform(const ops::Window& window, PatchSize patch);

    WinogradShape(const ops::ConvolutionProblem& problem, const Planner& planner, PatchSize patch);

    // Calls visit(d, h, w) with the first tap of each piece, in the order of K.
    template <class Visit>
    void for_each_piece(const Visit& visit) const {
        for (Index d = 0; d < planes; ++d)
            rows.for_each([&](Index h) { columns.for_each([&](Index w) { visit(d, h, w); }); });
    }

    Index planes;
    FilterPieces columns;
    FilterPieces rows;
    WinogradTile tile;
    Index positions;
    Index pieces;
    Index joined_phases;  // Of the width, that lie side by side in src and so share vectors.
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
    [[nodiscard]] double group_cycles(const ops::ConvolutionProblem& problem,
                                      const Planner& planner) const;
};

}  // namespace lanewise::cpu
