#pragma once

#include <array>

#include "core/loop_nest.hpp"
#include "cpu/kernels/attention.hpp"
#include "cpu/planner.hpp"
#include "ops/attention.hpp"

namespace lanewise::cpu::attention {

enum Operand : std::uint8_t { query, key, value, mask, dst, operand_count };

// In bytes. A member is one of the heads of a group.
struct Strides {
    Index member = 0;
    Index row = 0;
    Index column = 0;
};

// A problem whose tensors are strided, as a list of heads of keys with a group of queries each.
struct Geometry {
    explicit Geometry(const ops::AttentionProblem& problem);

    // How many keys a query sees, if no mask hides them.
    [[nodiscard]] Index seen_by(Index row) const {
        return diagonal ? std::clamp<Index>(row + *diagonal + 1, 0, keys) : keys;
    }

    [[nodiscard]] bool has_solid_keys() const {
        return strides[key].row == depth * bytes_of(types[key]);
    }

    LoopNest heads{operand_count};
    Index members = 1;
    Index queries = 0;
    Index keys = 0;
    Index depth = 0;
    Index width = 0;
    float scale = 1;
    std::optional<Index> diagonal;
    MaskKind mask_kind = MaskKind::none;
    std::array<DataType, operand_count> types{};
    std::array<Strides, operand_count> strides{};
};

// The queries of a panel: some rows of some members, member after member.
struct Queries {
    Interval members;
    Interval rows;

    [[nodiscard]] Index count() const { return members.size() * rows.size(); }
};

// How the work is cut, which depends on the problem alone. A head's queries make panels, and a
// bundle of panels shares each block of keys. Where the bundles are few, the keys are split too.
class Division {
public:
    Division(const Geometry& geometry, bool across, const jit::Target& target);

    // Those of one head. They have the form of the first or that of the last.
    [[nodiscard]] Index panels() const { return member_parts_ * row_parts_; }
    [[nodiscard]] Queries queries(Index panel) const;
    [[nodiscard]] QueryPanel form(const Queries& queries) const;

    // Those of one head, and the panels of one.
    [[nodiscard]] Index bundles() const { return ceil_div(panels(), bundle_size_); }
    [[nodiscard]] Index bundle_size() const { return bundle_size_; }
    [[nodiscard]] Interval bundle(Index number) const { return share(panels(), bundles(), number); }

    [[nodiscard]] Index block() const { return widest_.block(); }
    [[nodiscard]] Index splits() const { return splits_; }
    [[nodiscard]] Interval split(Index number) const;

    // The keys that are summed block after block, before their totals join the others.
    [[nodiscard]] Index span() const { return span_; }

    // Whether kernels read the keys or the values where they lie, and not an f32 copy of a block.
    [[nodiscard]] bool reads_in_place(Operand operand) const;

    // Whether all queries of a panel have the same row of the mask.
    [[nodiscard]] bool shares_mask() const;

    [[nodiscard]] double cycles() const;

    static constexpr Index largest_bundle = 8;

private:
    const Geometry& geometry_;
    const jit::Target& target_;
    QueryPanel widest_;
    Index stream_rows_;
    Index member_parts_ = 1;
    Index row_parts_ = 1;
    Index bundle_size_ = 1;
    Index splits_ = 1;
    Index span_ = 0;
};

}  // namespace lanewise::cpu::attention
