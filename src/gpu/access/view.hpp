#pragma once

#include "gpu/ir/builder.hpp"

namespace lanewise::gpu {

// A row and a column of a tile.
using Point = std::array<Expr, 2>;
using Shape = std::array<Index, 2>;

// The placeholders in which a view's index and mask are written. They stay below 2^40.
const Expr& tile_row();
const Expr& tile_column();

// Spreads the rows of a tile in shared memory over the banks. Memory is cut into chunks of `chunk`
// elements, and the number of the chunk at offset o is XORed with o / step % count. All three are
// powers of two, and step is at least chunk * count.
struct Swizzle {
    Index chunk = 1;
    Index count = 1;
    Index step = 1;

    // For dense rows of `length` elements: the same 16 bytes of eight rows lie in different banks.
    static Swizzle for_rows(Index length, DataType type) {
        const Index chunk = 16 / bytes_of(type);
        return {chunk, std::clamp<Index>(length / chunk, 1, 8), std::max(length, 8 * chunk)};
    }
};

// A tile of a tensor. The tile's element at (tile_row(), tile_column()) is the tensor's at `index`,
// which may be any expression of those two and of run-time offsets. So a view can flatten
// dimensions, slide a window or gather; the planner finds out what is adjacent in memory.
//
//     View rows{.name = "src", .buffer = b.argument(Role::src, src), .layout = src.layout,
//               .shape = {4, 128}, .index = {b.group() * 4 + tile_row(), tile_column()}};
//
// An element is inside if each index is within its bounds and the mask holds. No other is touched.
struct View {
    std::string name{};  // For `explain`.
    Array buffer{};
    Layout layout{};
    Shape shape{1, 1};
    std::vector<Expr> index{};  // One for each dimension of the layout.
    Expr mask = 1;

    // One for each dimension, within its padded size. By default from 0 to its size.
    std::vector<Interval> bounds{};

    Swizzle swizzle{};

    // The view whose element (tile_row(), tile_column()) is this one's at `point`. The point must
    // stay within this tile, unless it is out of bounds there anyway.
    [[nodiscard]] View mapped(const Point& point, Shape new_shape) const;

    // A part of the tile.
    [[nodiscard]] View part(const Point& origin, Shape new_shape) const {
        return mapped({origin[0] + tile_row(), origin[1] + tile_column()}, new_shape);
    }

    // In terms of the placeholders: an element's offset in bytes, and whether it is inside.
    [[nodiscard]] Expr offset() const;
    [[nodiscard]] Expr inside() const;

    [[nodiscard]] Interval bounds_of(int dim) const {
        return bounds.empty() ? Interval{0, layout.size(dim)} : bounds[dim];
    }
};

// An expression of the placeholders, at a point.
Expr at(const Expr& expr, const Point& point);

}  // namespace lanewise::gpu
