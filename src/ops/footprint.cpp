#include "ops/footprint.hpp"

#include <cstdint>
#include <cstdlib>

namespace lanewise::ops {
namespace {

// Whether the tensors differ at most in their offsets, and in types of one width.
bool placed_alike(const Tensor& a, const Tensor& b) {
    if (bits_of(a.type) != bits_of(b.type) || a.shape() != b.shape()) return false;
    for (int dim = 0; dim < a.rank(); ++dim) {
        if (!std::ranges::equal(a.layout.pieces(dim), b.layout.pieces(dim))) return false;
    }
    return true;
}

Interval addresses(const void* pointer, const Footprint& footprint) {
    const auto base = static_cast<Index>(reinterpret_cast<std::uintptr_t>(pointer));
    return {base + footprint.bytes.begin, base + footprint.bytes.end};
}

}  // namespace

Nesting nesting_of(const Layout& layout) {
    if (layout.elements() == 0) return {};
    std::vector<Layout::Piece> pieces;
    pieces.reserve(layout.rank());
    for (int dim = 0; dim < layout.rank(); ++dim) {
        for (const Layout::Piece& piece : layout.pieces(dim)) {
            pieces.push_back({piece.extent, std::abs(piece.stride)});
        }
    }
    std::ranges::sort(pieces, {}, &Layout::Piece::stride);
    Nesting nesting;
    Index covered = 1;
    for (const Layout::Piece& piece : pieces) {
        if (piece.stride < covered) nesting.distinct = false;
        if (piece.stride > covered) nesting.solid = false;
        covered += (piece.extent - 1) * piece.stride;
    }
    return nesting;
}

Footprint::Footprint(const Tensor& tensor)
    : alignment(bytes_of(tensor.type)), solid(nesting_of(tensor.layout).solid) {
    bytes = {tensor.layout.reach().begin * alignment, tensor.layout.reach().end * alignment};
    origin = tensor.layout.offset() * alignment;
}

Footprints::Footprints(const Problem& problem) : src(problem.src), dst(problem.dst) {
    src.may_be_dst = problem.in_place && placed_alike(problem.src, problem.dst);
    if (problem.side_dst) side_dst = Footprint(*problem.side_dst);
    if (problem.weights) weights = Footprint(*problem.weights);
    for (const Step& step : problem.epilogue) {
        if (!step.takes_pointer()) continue;
        operands.emplace_back(step.operand).may_be_dst = placed_alike(step.operand, problem.dst);
    }
}

bool certainly_overlap(const void* a, const Footprint& a_footprint, const void* b,
                       const Footprint& b_footprint) {
    const Interval first = addresses(a, a_footprint);
    const Interval second = addresses(b, b_footprint);
    const Interval common = intersect(first, second);
    if (common.empty()) return false;

    // Whatever its gaps, a tensor holds the first and the last byte of its range.
    const auto holds = [](Interval range, bool solid, Index byte) {
        return solid || byte == range.begin || byte == range.end - 1;
    };
    const auto both_hold = [&](Index byte) {
        return holds(first, a_footprint.solid, byte) && holds(second, b_footprint.solid, byte);
    };
    return both_hold(common.begin) || both_hold(common.end - 1);
}

}  // namespace lanewise::ops
