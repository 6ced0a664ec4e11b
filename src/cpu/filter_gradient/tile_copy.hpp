#pragma once

#include <array>

#include "cpu/reorder/block_copy.hpp"
#include "lanewise/layout.hpp"

namespace lanewise::cpu {

// The loops over an image or over filters. The outer one takes the images of a batch, or the input
// channels of a filter. The other channels take two: over the groups, and within one.
enum TileLoop : std::uint8_t { outer_loop, group_loop, channel_loop, space_loops, tile_loops = 6 };

using TileSizes = std::array<Index, tile_loops>;
using TileBox = std::array<Interval, tile_loops>;

// Addresses for OuterProducts to prefetch. What does not fit is left out.
struct AheadList {
    const std::byte** next = nullptr;
    const std::byte** limit = nullptr;
};

// Moves boxes of an f32 tensor of any layout to or from a strided tile, on the calling thread.
class TileCopy {
public:
    enum class Kind : std::uint8_t {
        image_to_tile,
        tile_to_filters,
    };

    struct Tile {
        TileSizes usual{};    // The box that is copied fastest.
        TileSizes strides{};  // In bytes.

        // A box takes every so many of the tensor's elements, from its beginning on.
        std::array<Index, 3> sampling{1, 1, 1};
    };

    // `layout` must outlive the copy.
    TileCopy(Planner& planner, Kind kind, const Layout& layout, Index group_channels,
             const Tile& tile);

    // The tensor is given by its element (0, 0, ...), and the tile by the box's first.
    void operator()(const std::byte* from, std::byte* to, const TileBox& box) const;

    // Adds the box's part of the tensor, if some of its elements are adjacent.
    void list(const std::byte* tensor, const TileBox& box, AheadList& ahead) const;

private:
    using Sweeps = std::array<Sweep, tile_loops>;  // From the tensor to the tile.

    struct Loop {
        int dim = 0;
        Index step = 1;   // In indices of that dimension.
        Index block = 0;  // The extent of its innermost piece, if it has several.
    };

    template <class Visit>
    void for_each_part(const TileBox& box, const Visit& visit) const;

    [[nodiscard]] Sweeps for_kernel(const Sweeps& sweeps) const;

    const Layout& layout_;
    bool writes_;
    std::array<Loop, tile_loops> loops_{};
    Sweeps usual_{};
    std::array<int, tile_loops> by_stride_{};     // The loops, by their strides in the tensor.
    std::array<int, tile_loops> kernel_order_{};  // The kernel's columns, its rows, the others.
    BlockCopy copy_;
};

}  // namespace lanewise::cpu
