#pragma once

#include <vector>

#include "cpu/jit/target.hpp"

// The tables of atoms that targets are made from.
namespace lanewise::jit {

// The dot products that an instruction set has beyond f32's.
struct DotProducts {
    bool same_signs = false;   // Of four bytes: s8 by s8 and u8 by u8.
    bool mixed_signs = false;  // u8 by s8, in either order.
    bool bf16_pairs = false;
    bool widening_f16 = false;

    // Without any of four bytes: whether bytes are multiplied as they are (the split kinds), or as
    // s16.
    bool split_bytes = false;

    bool by_lane = false;
};

// An atom for every pair of floating-point types, and for every pair of s8 and u8.
std::vector<DotAtom> atoms_for(const DotProducts& products, int lanes);

// In place of the lane of a dot product, this multiplies 2 x 2 matrices of groups. Each four lanes
// of A are two rows of two groups, those of B two columns, and those of the sum its two rows. The
// result has the bits that two dot products give, one group after the other.
inline constexpr int as_matrices = -2;

// Whether the atom's dot product has that form, which does twice the work in the same time.
bool has_matrix_form(const Target& target, const DotAtom& atom);

}  // namespace lanewise::jit
