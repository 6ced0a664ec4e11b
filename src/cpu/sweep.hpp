#pragma once

#include "core/integers.hpp"

namespace lanewise::cpu {

inline constexpr Index f32_bytes = sizeof(float);

// One loop through src and dst together. The strides are in bytes.
struct Sweep {
    Index count = 1;
    Index src = 0;
    Index dst = 0;

    [[nodiscard]] Sweep first(Index fewer) const { return {fewer, src, dst}; }

    // Whether its elements, if they are f32, are neighbours in memory.
    [[nodiscard]] bool adjacent_in_src() const { return count == 1 || src == f32_bytes; }
    [[nodiscard]] bool adjacent_in_dst() const { return count == 1 || dst == f32_bytes; }
    [[nodiscard]] bool adjacent() const { return adjacent_in_src() && adjacent_in_dst(); }
};

}  // namespace lanewise::cpu
