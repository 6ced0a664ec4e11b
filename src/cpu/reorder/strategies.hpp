#pragma once

#include "cpu/strategy.hpp"
#include "ops/reorder.hpp"

namespace lanewise::cpu {

// One pass for a problem that is_copy(), without 4-bit types and without a conversion of s64. It
// takes any two layouts of which one has no blocks, and most others. Its routine does not refer to
// the problem. Every other reorder is a map: see cpu/map/strategies.hpp.
Strategy<ops::ReorderProblem> direct_reorder();

// A faster way for one such copy: images of up to three channels of bytes, into blocks of four.
Strategy<ops::ReorderProblem> padded_pixels_reorder();

}  // namespace lanewise::cpu
