#pragma once

#include <array>
#include <string>

#include "cpu/jit/builder.hpp"

namespace lanewise::cpu {

// sums[row][column] += the sum over a box of pixels of a[pixel][row] * b[pixel][column], in f32.
//
// Where Brgemm sums along a row of A, this sums across them: a pixel's rows are adjacent, and so,
// as a rule, are its columns. Each sum is a vector. An operand is a vector too, or one number for
// every lane.
struct OuterProducts {
    static constexpr int max_rows = 16;
    static constexpr int unroll = 4;  // The pixels of a turn, which takes one address from `ahead`.

    // What one address in the list of `ahead` stands for.
    static constexpr Index ahead_bytes = 2 * cache_line;

    // A loop around that over a line's pixels. After each turn the operands move on by so many
    // bytes from where the loop inside it has left them.
    struct Loop {
        Index count = 1;
        Index a_gap = 0;
        Index b_gap = 0;
    };

    struct Arguments {
        std::array<Index, max_rows> tiles{};  // How many of each height, at [height - 1].
        const std::byte* a = nullptr;
        const std::byte* b = nullptr;
        Index pixels = 1;
        Index a_step = 0;
        Index column_stride = 0;
        Loop lines{};
        Loop planes{};
        std::byte* sums = nullptr;
        Index row_stride = 0;  // Of the sums, whose columns are adjacent.

        // Memory that the caller needs next. The kernel prefetches some, and leaves the rest here.
        mutable const std::byte* const* ahead = nullptr;
        const std::byte* const* ahead_end = nullptr;

        // Deals rows to tiles of nearly equal height, as a low one would be bound by its loads.
        void set_rows(Index rows, Index tallest);
    };

    bool vector_rows = false;
    bool vector_columns = true;
    int columns = 1;
    int tail = 0;  // If not 0, b has only so many lanes of the last column.
    Index b_step = 0;
    bool columns_apart = false;  // Whether b's lie `column_stride` bytes apart, as blocks do.

    [[nodiscard]] int tallest_tile(const jit::Target& target) const;

    // An estimate for one call. `cached` says that its operands lie in the L1 cache.
    [[nodiscard]] double cycles(const jit::Target& target, Index rows, double pixels,
                                bool cached) const;

    [[nodiscard]] std::string name() const;
    void generate(jit::Builder& b) const;
};

}  // namespace lanewise::cpu
