#pragma once

#include <span>
#include <string>
#include <string_view>

#include "dice.hpp"

namespace lanewise::bench {

// Layers of one kind, as real networks have them.
struct Layers {
    std::string_view name;
    int weight;                  // Its share of a draw, in thousandths.
    std::string (*draw)(Dice&);  // A workload line.
};

std::span<const Layers> all_layers();

}  // namespace lanewise::bench
