#pragma once

#include <bitset>
#include <optional>
#include <vector>

#include "core/loop_nest.hpp"
#include "cpu/sweep.hpp"
#include "lanewise/tensor.hpp"

// Turns layouts, blocked or not, into plain loops.
namespace lanewise::cpu {

// A part of several tensors that nested loops walk with constant strides, counted in elements. The
// first tensor is dst.
struct Region {
    Dims starts;                          // From each tensor's element (0, 0, ...).
    std::vector<LoopNest::Loop> loops{};  // Outermost first.

    // Merges the loops, puts them in the order of dst's memory, and makes them go forwards in it.
    void normalise();

    // Only `count` indices of a loop: `first`, `first + step` and so on. It is normalised.
    [[nodiscard]] Region part(std::size_t loop, Index first, Index count, Index step = 1) const;
};

// A part of src and dst that nested loops walk with constant strides.
struct Box {
    Index src = 0;  // Where it starts, in bytes from element (0, 0, ...).
    Index dst = 0;
    std::vector<Sweep> sweeps{};  // Merged, in the order of dst's memory, and forwards in dst.

    // Of a region of dst and src, or of dst alone. Their elements have so many bytes.
    static Box of(const Region& region, Index dst_bytes, Index src_bytes = 0);

    [[nodiscard]] Index elements() const;

    // These take a sweep out: the one with the shortest stride in that tensor. When none is left
    // they give one of a single element.
    Sweep take_by_dst();
    Sweep take_by_src();
};

using DimSet = std::bitset<max_rank>;

// Boxes that hold each index of some dimensions once, the others being 0. There is one, unless a
// size ends inside a block. There is no answer if neither of two blocks divides the other.
std::optional<std::vector<Box>> cover(const Tensor& src, const Tensor& dst, DimSet dims);

// The same for any number of layouts of one shape, dst first.
std::optional<std::vector<Region>> cover(std::span<const Layout* const> layouts,
                                         DimSet dims = DimSet().set());

// Regions that hold all of dst's padding, and none of its elements.
std::vector<Region> cover_padding(const Layout& dst);

// The bytes from each element of a dimension to the next, if that is always the same.
std::optional<Index> even_stride(const Tensor& tensor, int dim);

}  // namespace lanewise::cpu
