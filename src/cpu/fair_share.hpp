#pragma once

#include "core/integers.hpp"

namespace lanewise::cpu {

// Like `share`, but the longer intervals are spread evenly, so that any run of them has its fair
// size.
constexpr Interval fair_share(Index total, Index parts, Index part) {
    const auto start = [&](Index i) { return i * (total / parts) + i * (total % parts) / parts; };
    return {start(part), start(part + 1)};
}

}  // namespace lanewise::cpu
