#include "cpu/gemm/layouts.hpp"

#include "cpu/jit/target.hpp"

namespace lanewise::cpu {
namespace {

bool has_blocks_along(const Layout& layout, int along, Index block) {
    if (block == 0) return false;
    for (int dim = 0; dim < layout.rank(); ++dim) {
        const bool is_plain =
            layout.pieces(dim).size() <= 1 && layout.padded_size(dim) == layout.size(dim);
        if (dim != along && !is_plain) return false;
    }
    const auto pieces = layout.pieces(along);
    if (pieces.empty() || pieces.size() > 2 || pieces.back().stride != 1) return false;
    return pieces.size() == 1 ||
           (pieces.back().extent == block && pieces.front().stride % block == 0);
}

// An operand that repeats along some dimension is small, and is gathered where it lies.
bool operand_fits(const Layout& layout, int column_dim, Index block) {
    if (!layout.is_strided()) return has_blocks_along(layout, column_dim, block);
    for (int dim = 0; dim < layout.rank(); ++dim) {
        if (layout.size(dim) > 1 && layout.stride(dim) == 0) return true;
    }
    return layout.rank() == 0 || has_vectors_along(layout, column_dim, block);
}

void make_dense(Layout& layout, int innermost) {
    Dims order;
    for (int dim = 0; dim < layout.rank(); ++dim) {
        if (dim != innermost) order.push_back(dim);
    }
    if (innermost >= 0) order.push_back(innermost);
    layout = Layout::ordered(layout.shape(), order);
}

}  // namespace

bool has_vectors_along(const Layout& layout, int dim, Index block) {
    if (!layout.is_strided()) return has_blocks_along(layout, dim, block);
    return dim < 0 || ops::is_contiguous(layout, dim);
}

bool lies_in_whole_vectors(const Layout& layout, int dim) {
    if (layout.pieces(dim).size() > 1) return true;
    const Index padded = layout.padded_size(dim);
    const auto divides = [&](const jit::Target& target) { return padded % target.lanes == 0; };
    return padded > layout.size(dim) && std::ranges::all_of(jit::targets(), divides);
}

bool ProductLayouts::fit(const ops::Problem& problem) const {
    const auto step_fits = [&](const Step& step) {
        return operand_fits(step.operand.layout, column_dim, column_block);
    };
    return has_vectors_along(problem.src.layout, src_k_dim, src_block) &&
           problem.weights->layout.is_strided() &&
           has_vectors_along(problem.dst.layout, column_dim, column_block) &&
           std::ranges::all_of(problem.epilogue, step_fits);
}

void ProductLayouts::simplify(ops::Problem& problem) const {
    if (!has_vectors_along(problem.src.layout, src_k_dim, src_block))
        make_dense(problem.src.layout, src_k_dim);
    if (!problem.weights->layout.is_strided()) make_dense(problem.weights->layout, -1);
    if (!has_vectors_along(problem.dst.layout, column_dim, column_block))
        make_dense(problem.dst.layout, column_dim);
    for (Step& step : problem.epilogue) {
        if (!operand_fits(step.operand.layout, column_dim, column_block))
            make_dense(step.operand.layout, column_dim);
    }
}

}  // namespace lanewise::cpu
