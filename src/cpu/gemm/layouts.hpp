#pragma once

#include "ops/problem.hpp"

namespace lanewise::cpu {

// Whether a dimension's elements are adjacent, unless it is -1. No dimension may have blocks or
// padding, but that one in blocks of the given size, unless that is 0.
bool has_vectors_along(const Layout& layout, int dim, Index block);

// Whether such a dimension has several blocks, or one that is whole vectors on every target. An
// epilogue then fills up the last vector that it stores with zeros.
bool lies_in_whole_vectors(const Layout& layout, int dim);

// The layouts that a product reads in place: no blocks, and adjacent elements along src's K and
// along the columns of dst and of any operand that has as many elements.
struct ProductLayouts {
    int src_k_dim = 0;
    int column_dim = 0;  // -1 if dst has a single column and no dimension for it.

    // If not 0, those dimensions may also lie in blocks of this size, of which the last is padded.
    Index src_block = 0;
    Index column_block = 0;

    [[nodiscard]] bool fit(const ops::Problem& problem) const;

    // Gives each tensor that does not fit a dense layout that does.
    void simplify(ops::Problem& problem) const;
};

}  // namespace lanewise::cpu
