#pragma once

#include <array>

#include "cpu/reorder/block_copy.hpp"
#include "lanewise/tensor.hpp"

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

// Moves boxes of a tensor of any layout and type to or from a strided f32 tile, on the calling
// thread.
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

    // `tensor` must outlive the copy.
    TileCopy(Planner& planner, Kind kind, const Tensor& tensor, Index groups, const Tile& tile);

    // The tensor is given by its element (0, 0, ...), and the tile by the box's first.
    void operator()(const std::byte* from, std::byte* to, const TileBox& box) const;

    // Adds the box's part of the tensor, if some of its elements are adjacent.
    void list(const std::byte* tensor, const TileBox& box, AheadList& ahead) const;

    // The bytes from the tensor's element (0, 0, ...) to the first of a box that is not empty, and
    // from one turn of a loop to the next within a block.
    [[nodiscard]] Index offset_of(const TileBox& box) const;
    [[nodiscard]] Index stride(int loop) const { return usual_[loop].src; }

private:
    // The dimension of the spatial axes that a tensor does not have.
    static constexpr int absent_dim = 5;

    using Sweeps = std::array<Sweep, tile_loops>;     // From the tensor to the tile.
    using Place = std::array<Index, absent_dim + 1>;  // An index of the tensor.

    struct Loop {
        int dim = 0;
        Index step = 1;   // In indices of that dimension.
        Index unit = 0;   // The bytes to the next begin of a box, within a block.
        Index block = 0;  // The extent of its innermost piece, if it has several.
    };

    template <class Visit>
    void for_each_part(const TileBox& box, const Visit& visit) const;

    [[nodiscard]] Place first_of(const TileBox& box) const;
    [[nodiscard]] Index offset_at(const Place& index) const;
    [[nodiscard]] Sweeps for_kernel(const Sweeps& sweeps) const;

    const Layout& layout_;
    Index element_bytes_;
    bool writes_;
    bool strided_;
    std::array<Loop, tile_loops> loops_{};
    Sweeps usual_{};
    std::array<int, tile_loops> by_stride_{};     // The loops, by their strides in the tensor.
    std::array<int, tile_loops> kernel_order_{};  // The kernel's columns, its rows, the others.
    BlockCopy copy_;
};

// Presents boxes of an image as tiles: copied to scratch, or where they lie.
class ImageTile {
public:
    // A tile holds up to `images`. Only one that `lies_like_a_tile` can be read `in_place`, or
    // one that `has_whole_vectors` if the reader steps from block to block.
    ImageTile(Planner& planner, const Tensor& tensor, Index groups, const TileCopy::Tile& tile,
              Index images, bool in_place);

    static bool lies_like_a_tile(const Tensor& tensor);
    static bool has_whole_vectors(const Tensor& tensor, Index lanes);

    // The bytes from one block of such a tensor's channels to the next, or 0 if it has none.
    static Index block_stride(const Tensor& tensor);

    [[nodiscard]] Index scratch_bytes() const { return scratch_bytes_; }
    [[nodiscard]] Index image_stride() const { return strides_[outer_loop]; }
    [[nodiscard]] Index stride(int axis) const { return strides_[space_loops + axis]; }

    // Returns where the box's first element is.
    const std::byte* fetch(const std::byte* image, const TileBox& box, std::byte* scratch) const;

    void list(const std::byte* image, const TileBox& box, AheadList& ahead) const {
        copy_.list(image, box, ahead);
    }

private:
    TileCopy copy_;
    TileSizes strides_;
    Index scratch_bytes_;
    bool in_place_;
};

}  // namespace lanewise::cpu
