#pragma once

#include "lanewise/matmul.hpp"
#include "ops/problem.hpp"

namespace lanewise::ops {

// The tensors keep the caller's ranks: a vector has no M or no N, and neither has dst.
struct MatmulProblem : Problem {
    Dims batch;
    Index m = 1;
    Index n = 1;
    Index k = 0;
    bool constant_weights = false;

    [[nodiscard]] bool has_m() const { return src.rank() > 1; }
    [[nodiscard]] bool has_n() const { return weights->rank() > 1; }

    // The dimension of dst that N is, or -1.
    [[nodiscard]] int column_dim() const { return has_n() ? dst.rank() - 1 : -1; }
};

MatmulProblem check(const Matmul& matmul);

}  // namespace lanewise::ops
