#include "gpu/kernels/walk.hpp"

#include <numeric>

namespace lanewise::gpu {

Walk::Walk(const Layout& layout, int skipped) : rank_(layout.rank()) {
    for (int dim = 0; dim < rank_; ++dim) {
        if (dim == skipped) continue;
        Index weight = layout.padded_size(dim);
        size_ *= weight;
        for (const Layout::Piece& piece : layout.pieces(dim)) {
            weight /= piece.extent;
            digits_.push_back({dim, piece.extent, weight, std::abs(piece.stride)});
        }
    }
    std::ranges::sort(digits_, std::greater{}, &Digit::stride);
}

Index Walk::step_of(int dim) const {
    Index step = size_;
    for (const Digit& digit : digits_) {
        step /= digit.extent;
        if (digit.dim == dim && digit.weight == 1) return step;
    }
    return 1;
}

Index Walk::run() const {
    Index run = 1;
    for (auto digit = digits_.rbegin(); digit != digits_.rend() && digit->stride == run; ++digit) {
        run *= digit->extent;
    }
    return run;
}

std::vector<Expr> Walk::index(const Expr& position) const {
    Dims extents;
    for (const Digit& digit : digits_) extents.push_back(digit.extent);
    std::vector<Expr> index(rank_);
    if (digits_.empty()) return index;
    const std::vector<Expr> values = unflatten(position, extents);
    for (std::size_t i = 0; i < digits_.size(); ++i) {
        index[digits_[i].dim] = index[digits_[i].dim] + values[i] * digits_[i].weight;
    }
    return index;
}

int fastest_dim(const Layout& layout) {
    int fastest = -1;
    Index least = index_limit;
    for (int dim = 0; dim < layout.rank(); ++dim) {
        if (layout.pieces(dim).empty()) continue;
        const Index stride = std::abs(layout.pieces(dim).back().stride);
        if (stride == 0 || stride >= least) continue;
        fastest = dim;
        least = stride;
    }
    return fastest;
}

int vector_length(const Target& target, DataType type, Index run) {
    constexpr Index widest = 16;
    const Index fitting = std::min(target.alignment, widest) / bytes_of(type);
    return static_cast<int>(std::gcd(std::clamp<Index>(fitting, 1, 8), run));
}

View view_of(Builder& b, Role role, const Tensor& tensor, Shape shape, std::vector<Expr> index,
             const Expr& mask) {
    return {.name = std::string(name_of(role)),
            .buffer = b.argument(role, tensor),
            .layout = tensor.layout,
            .shape = shape,
            .index = std::move(index),
            .mask = mask};
}

}  // namespace lanewise::gpu
