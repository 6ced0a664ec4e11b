#include "ops/reorder.hpp"

#include <cstdlib>
#include <utility>

namespace lanewise::ops {

ReorderProblem check(const Reorder& reorder) {
    ReorderProblem problem;
    problem.name = "reorder";
    problem.src = reorder.src;
    problem.dst = resolve_output(problem.name, reorder.dst,
                                 Tensor::dense(reorder.src.type, reorder.src.shape()));
    return problem;
}

Layout nested_like(const Layout& layout) {
    const auto stride = [&](Index dim) {
        const auto pieces = layout.pieces(static_cast<int>(dim));
        return pieces.empty() ? 0 : std::abs(pieces.back().stride);
    };
    Dims moving;
    for (Index dim = 0; dim < layout.rank(); ++dim) {
        if (stride(dim) != 0) moving.push_back(dim);
    }
    std::ranges::sort(moving, {}, [&](Index dim) { return std::pair(-stride(dim), dim); });
    Dims order;
    auto next = moving.begin();
    for (Index dim = 0; dim < layout.rank(); ++dim)
        order.push_back(stride(dim) != 0 ? *next++ : dim);
    return Layout::ordered(layout.shape(), order);
}

}  // namespace lanewise::ops
