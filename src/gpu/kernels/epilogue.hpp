#pragma once

#include "gpu/access/access.hpp"
#include "ops/problem.hpp"

namespace lanewise::gpu {

// Applies the problem's epilogue to a tile of its result, and stores that. `dst` is the view of
// problem.dst. Each operand is loaded through the same view, into the tile's register layout.
void store_result(Builder& b, const ops::Problem& problem, const View& dst, Fragment values);

}  // namespace lanewise::gpu
