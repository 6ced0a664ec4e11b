#pragma once

#include "gpu/access/access.hpp"
#include "ops/problem.hpp"

namespace lanewise::gpu {

// A tensor, seen as a batch of matrices.
struct Factor {
    // An element of the tensor. Where it is masked or out of bounds, the matrix has a zero.
    struct Place {
        std::vector<Expr> index;
        Expr mask = 1;
    };

    Role role = Role::src;
    Tensor tensor{};
    Shape shape{};
    std::function<Place(const Expr& batch, const Expr& row, const Expr& column)> place{};
    std::optional<Index> workspace_start{};  // If it lies there, and not where its role says.

    // The tile whose elements lie at `point`, an expression of the placeholders, as may `batch` be.
    [[nodiscard]] View view(Builder& b, const Expr& batch, const Point& point, Shape tile) const;
};

// c = a b, for each of so many batches.
struct Product {
    std::string name;
    Index batches = 1;
    Factor a;
    std::optional<Factor> b;  // If there is none, it is one column of ones.
    Factor c;

    const ops::Problem* epilogue = nullptr;  // The problem whose dst is c, if it has steps.
    bool independent_rows = false;           // Whether the order of a sum must not depend on m.

    [[nodiscard]] Index m() const { return c.shape[0]; }
    [[nodiscard]] Index n() const { return c.shape[1]; }
    [[nodiscard]] Index k() const { return a.shape[1]; }

    // Applies the epilogue to a tile of sums, and stores it through a view of c.
    void finish(Builder& builder, const View& view, Fragment sums) const;
};

// Appends the kernels that compute a product, and reserves the workspace that they need.
void schedule(Program& program, const Target& target, Product product);

}  // namespace lanewise::gpu
