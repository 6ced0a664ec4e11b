#pragma once

#include <optional>

#include "lanewise/layout.hpp"
#include "support/random.hpp"

namespace lanewise::test {

struct LayoutRules {
    bool broadcast = false;  // Whether strides may be zero, as only an input's may.
    bool blocked = true;     // Whether dimensions may have several pieces, or padding.

    // A dimension that must have stride 1. With it nothing is blocked.
    std::optional<int> adjacent{};
};

// About half are common layouts: dense, channels last, blocked by channel. The others nest their
// pieces in any order, with gaps, negative strides and an offset.
Layout random_layout(Random& random, const Dims& shape, const LayoutRules& rules = {});

// A shape that broadcasts to `shape`: some sizes become 1, and leading ones may go.
Dims random_broadcast_shape(Random& random, const Dims& shape);

}  // namespace lanewise::test
