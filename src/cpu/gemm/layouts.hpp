#pragma once

#include "ops/problem.hpp"

namespace lanewise::cpu {

// The layouts that a product reads in place: no blocks, and adjacent elements along src's K and
// along the columns of dst and of any operand that has as many elements.
struct ProductLayouts {
    int src_k_dim = 0;
    int column_dim = 0;  // -1 if dst has a single column and no dimension for it.

    [[nodiscard]] bool fit(const ops::Problem& problem) const;

    // Gives each tensor that does not fit a dense layout that does.
    void simplify(ops::Problem& problem) const;
};

}  // namespace lanewise::cpu
