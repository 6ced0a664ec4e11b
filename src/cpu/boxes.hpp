#pragma once

#include <bitset>
#include <optional>
#include <vector>

#include "cpu/sweep.hpp"
#include "lanewise/tensor.hpp"

// Turns pairs of layouts, blocked or not, into plain loops.
namespace lanewise::cpu {

// A part of src and dst that nested loops walk with constant strides.
struct Box {
    Index src = 0;  // Where it starts, in bytes from element (0, 0, ...).
    Index dst = 0;
    std::vector<Sweep> sweeps{};  // Merged, in the order of dst's memory, and forwards in dst.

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

// Boxes that hold all of dst's padding, and none of its elements.
std::vector<Box> cover_padding(const Tensor& dst);

// The bytes from each element of a dimension to the next, if that is always the same.
std::optional<Index> even_stride(const Tensor& tensor, int dim);

}  // namespace lanewise::cpu
