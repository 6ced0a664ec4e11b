#include "ops/footprint.hpp"

#include <cstdint>
#include <cstdlib>

#include "core/fail.hpp"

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
    : alignment(bytes_for(1, tensor.type)), solid(nesting_of(tensor.layout).solid) {
    const auto [begin, end] = tensor.layout.reach();
    bytes = {-bytes_for(-begin, tensor.type), bytes_for(end, tensor.type)};
    origin = bytes_for(tensor.layout.offset(), tensor.type);
}

Signature::Signature(const Problem& problem) {
    const auto add = [&](Parameter parameter, bool in_place) {
        const Tensor& tensor = parameter.tensor;
        if (is_int4(tensor.type) && tensor.layout.offset() % 2 != 0) {
            unsupported(problem.name, "{} is {} at the offset {}, which must be even",
                        name_of(parameter.role), name_of(tensor.type), tensor.layout.offset());
        }
        footprints.emplace_back(tensor).may_be_dst = in_place && placed_alike(tensor, problem.dst);
        parameters.push_back(std::move(parameter));
    };
    const std::size_t most =
        3 + problem.sources.size() + problem.extras.size() + problem.epilogue.size();
    parameters.reserve(most);
    footprints.reserve(most);

    const Roles& roles = problem.roles;
    add({roles.dst, 0, problem.dst, true}, false);
    if (roles.src != Role::sources) add({roles.src, 0, problem.src}, problem.in_place);
    for (int i = 0; const Tensor& source : problem.sources) {
        add({Role::sources, i++, source}, problem.in_place);
    }
    if (problem.weights) add({roles.weights, 0, *problem.weights}, false);
    for (const Extra& extra : problem.extras) {
        add({extra.role, 0, extra.tensor, extra.written}, extra.in_place);
    }
    for (const Step& step : problem.own_steps()) {
        if (step.takes_pointer())
            add({Role::operands, static_cast<int>(operands++), step.operand}, true);
    }

    // A gradient may be given all that its operator was.
    using enum Role;
    if (roles.dst == dst) {
        refused = {mask,
                   weights,
                   bias,
                   src_scales,
                   src_zero_points,
                   weights_scales,
                   weights_zero_points,
                   dst_scales,
                   dst_zero_points};
    }
    if (roles.dst == weights_gradient) refused = {bias_gradient};
    for (const Parameter& parameter : parameters) std::erase(refused, parameter.role);
}

const Tensor& Signature::tensor(const char* subject, Role role, int number) const {
    for (const Parameter& parameter : parameters) {
        if (parameter.role == role && parameter.number == number) return parameter.tensor;
    }
    reject(subject, "it takes no {}{}", name_of(role), number == 0 ? "" : text(" {}", number));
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
