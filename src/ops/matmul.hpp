#pragma once

#include "lanewise/matmul.hpp"
#include "ops/problem.hpp"

namespace lanewise::ops {

// The tensors keep the caller's ranks: a vector has no M or no N, and neither has dst.
//
// The scales of src and dst, dst's zero points, and the weights' scales unless they have groups,
// are steps of the epilogue. The other parts are left to the strategy, as extras.
struct MatmulProblem : Problem {
    Dims batch;
    Index m = 1;
    Index n = 1;
    Index k = 0;
    bool constant_weights = false;
    MathMode math = MathMode::strict;
    bool quantize_rows = false;
    bool independent_rows = false;

    [[nodiscard]] bool has_m() const { return src.rank() > 1; }
    [[nodiscard]] bool has_n() const { return weights->rank() > 1; }

    // The dimension of dst that N is, or -1.
    [[nodiscard]] int column_dim() const { return has_n() ? dst.rank() - 1 : -1; }

    // The dimension of the weights, and of their scales and zero points, that K is.
    [[nodiscard]] int weights_k_dim() const { return std::max(weights->rank() - 2, 0); }

    // Whether the weights' scales or zero points, as `role` says, vary along K.
    [[nodiscard]] bool has_groups(Role role) const {
        const Tensor* part = extra(role);
        return part != nullptr && part->size(weights_k_dim()) != 1;
    }

    // A problem is of one of three kinds: these two, or floats by floats.
    [[nodiscard]] bool is_integer() const { return !is_float(src.type); }
    [[nodiscard]] bool is_weight_only() const {
        return is_float(src.type) && (!is_float(weights->type) || has_groups(Role::weights_scales));
    }

    // Which steps can fuse depends on which operands repeat along the rows, as all do if there is
    // one.
    [[nodiscard]] bool may_fuse_steps() const override {
        return !independent_rows && Problem::may_fuse_steps();
    }

    [[nodiscard]] std::string attributes() const override;
};

MatmulProblem check(const Matmul& matmul);

}  // namespace lanewise::ops
