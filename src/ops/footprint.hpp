#pragma once

#include <cstddef>
#include <optional>
#include <vector>

#include "lanewise/plan.hpp"
#include "ops/problem.hpp"

namespace lanewise::ops {

struct Nesting {
    bool distinct = true;  // Each stride steps over all the smaller ones: no two elements meet.
    bool solid = true;     // There is no gap between the first element and the last.
};

Nesting nesting_of(const Layout& layout);

// The bytes that a tensor occupies around its pointer: what a run checks that pointer against.
struct Footprint {
    Footprint() = default;
    explicit Footprint(const Tensor& tensor);

    Interval bytes;
    Index origin = 0;  // Of element (0, 0, ...).
    Index alignment = 1;
    bool solid = true;
    bool may_be_dst = false;
};

// The tensors of a problem's runs, dst first, with a footprint for each.
struct Signature {
    explicit Signature(const Problem& problem);

    // Rejects a role that is not among them.
    [[nodiscard]] const Tensor& tensor(const char* subject, Role role, int number) const;

    std::vector<Parameter> parameters;
    std::vector<Footprint> footprints;
    std::size_t operands = 0;
    std::vector<Role> refused;  // What a run must not be given.
};

// Whether two tensors share a byte for certain. Views that interleave give false.
bool certainly_overlap(const void* a, const Footprint& a_footprint, const void* b,
                       const Footprint& b_footprint);

}  // namespace lanewise::ops
