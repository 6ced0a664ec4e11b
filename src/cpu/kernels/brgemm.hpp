#pragma once

#include <array>
#include <string>

#include "cpu/kernels/epilogue.hpp"
#include "cpu/kernels/lookahead.hpp"
#include "ops/channel_values.hpp"

namespace lanewise::cpu {

// The batch-reduce product: C = the sum over segments s of A_s B_s, for one panel of packed B and
// any number of rows of A, in register tiles of up to `rows` by `columns`.
//
// A panel holds, for each group of atom.k elements along K, its columns in whole vectors.
//
// For integers it can sum (a - za) (b - zb), modulo 2^32. With F(a) for the sum of a (b - zb), that
// is F(a) - F(za): a call first multiplies a row that holds the zero points za, over the same
// segments, and starts every tile from there. This also undoes an atom's flip of A. For zb, each
// tile has one more vector, whose weights are all 1.
struct Brgemm {
    static constexpr int max_rows = 8;
    static constexpr int unroll = 4;  // The groups along K in one turn of the inner loop.

    // The groups up to which a segment spends much of its time on entering and leaving loops.
    static constexpr Index short_segment = 9;

    struct Segment {
        Index a = 0;      // Bytes from the start of each row of A.
        Index b = 0;      // Elements along K from the start of B; a multiple of atom.k.
        Index count = 0;  // Elements along K.
        bool operator==(const Segment&) const = default;
    };

    struct Arguments {
        // How many tiles of each height to compute, at [height - 1]. The tallest come first.
        std::array<Index, max_rows> tiles{};

        // Row i of A is at a + i * a_stride, and is row first_row + i of the views. With
        // `listed_rows`, each row has a record in `list`: its offset from `a`, then its offset in
        // each view.
        const std::byte* a = nullptr;
        Index a_stride = 0;
        Index first_row = 0;
        const Index* list = nullptr;

        const std::byte* b = nullptr;
        Index panel_stride = 0;  // In bytes, if there are several `panels`.

        // The bytes from one element to the next along K, with `transposed_a` and `strided_b`.
        Index a_step = 0;
        Index b_step = 0;

        const Segment* segments = nullptr;
        const Segment* segments_end = nullptr;

        // The product is added to `addends` earlier partial sums, the first at `partial` and the
        // others `partial_stride` bytes apart, each with rows of whole vectors. The total then
        // passes through the epilogue or, if `views` is null, is stored at `partial`.
        std::byte* partial = nullptr;
        Index partial_stride = 0;
        Index addends = 0;
        const View* views = nullptr;
        Index first_column = 0;

        const std::byte* zero_row = nullptr;       // Indexed like K in B.
        const std::byte* b_zero_points = nullptr;  // At the panel's first column.

        // Memory that the caller needs next, prefetched a little in each turn of the inner loop.
        // The kernel leaves here how far it came.
        mutable const std::byte* ahead = nullptr;
        Index ahead_step = 0;  // At most `ahead_lines` cache lines.
        mutable Lookahead::State lookahead{};

        // The rows are split evenly: a last tile of one or two rows would be bound by its loads.
        void set_rows(Index total, unsigned tallest) {
            const auto all = static_cast<unsigned>(total);
            const unsigned count = (all + tallest - 1) / tallest;
            const unsigned height = all / count;
            const unsigned taller = all % count;
            tiles = {};
            tiles[height - 1] = count - taller;
            if (taller > 0) tiles[height] = taller;
        }
    };

    jit::DotAtom atom;
    int rows = 0;
    int columns = 0;
    bool listed_rows = false;
    int ahead_lines = 0;
    bool large_panel = false;  // Whether each tile must fetch B from L2 anew.
    EpilogueSpec epilogue;
    Index usual_count = 0;  // If not 0, segments of this length have code of their own.

    // Whether each sum is one such segment, from the start of A and B, and goes to the epilogue.
    // The kernel then ignores the segments and the partial sums of its arguments.
    bool always_usual = false;

    bool has_zero_row = false;
    std::optional<ops::ChannelValues> b_zero_points{};

    // A's rows are adjacent. It needs an atom of one element, which it broadcasts.
    bool transposed_a = false;

    // B is a part of a plain matrix, which has nothing past its columns. It needs an atom of one
    // element that multiplies in f32.
    bool strided_b = false;

    int ahead_level = 2;  // The cache that `ahead` is brought into.

    // For memory with gaps, such as plain weights. It takes the place of `ahead_lines`.
    std::optional<Lookahead> lookahead{};

    int panels = 1;  // Of equal width, over which a tile of few rows can spread its columns.

    // The tallest tile of so many columns that the registers hold.
    static int tallest_tile(const jit::Target& target, const jit::DotAtom& atom, int columns,
                            bool has_b_zero_points = false);

    [[nodiscard]] std::string name() const;
    void generate(jit::Builder& b) const;
};

}  // namespace lanewise::cpu
