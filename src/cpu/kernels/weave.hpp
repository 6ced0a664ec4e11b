#pragma once

#include <vector>

#include "cpu/jit/builder.hpp"

// Shuffles between n vectors and their weave, in which element i of vector j is element n i + j of
// them all. That is a transposition if they are square. n is odd or a power of two.
namespace lanewise::cpu {

// Four lanes.
inline constexpr int quad_bytes = 16;

// Of elements of 1, 2, 4 or quad_bytes.
void weave(jit::Builder& b, std::vector<jit::Vec>& vectors, int bytes);
void unweave(jit::Builder& b, std::vector<jit::Vec>& vectors, int bytes);

// Weaves each quad of the vectors by itself. Of elements of 1 or 2 bytes.
void weave_quads(jit::Builder& b, std::vector<jit::Vec>& vectors, int bytes);

}  // namespace lanewise::cpu
