#pragma once

#include "gpu/access/view.hpp"

namespace lanewise::gpu {

// Numbers the places of a layout, padding included, in the order in which they lie in memory.
// Neighbouring lanes that take neighbouring positions are then coalesced.
class Walk {
public:
    // It leaves out the dimension `skipped`, whose index is always 0.
    explicit Walk(const Layout& layout, int skipped = -1);

    [[nodiscard]] Index size() const { return size_; }

    // The number of positions from one index to the next along a dimension.
    [[nodiscard]] Index step_of(int dim) const;

    // How many positions at a time are adjacent in memory.
    [[nodiscard]] Index run() const;

    // From size() on it is meaningless.
    [[nodiscard]] std::vector<Expr> index(const Expr& position) const;

private:
    struct Digit {
        int dim;
        Index extent;
        Index weight;  // In the dimension's index.
        Index stride;
    };

    std::vector<Digit> digits_;  // The outermost first.
    int rank_;
    Index size_ = 1;
};

// The dimension along which elements lie closest, or -1 if none moves.
int fastest_dim(const Layout& layout);

// How many elements of a run a lane should take, so that they are one aligned message.
int vector_length(const Target& target, DataType type, Index run);

// The view of one of a run's tensors.
View view_of(Builder& b, Role role, const Tensor& tensor, Shape shape, std::vector<Expr> index,
             const Expr& mask);

}  // namespace lanewise::gpu
