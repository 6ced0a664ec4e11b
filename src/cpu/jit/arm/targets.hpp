#pragma once

#include <vector>

#include "cpu/jit/arm/host.hpp"
#include "cpu/jit/target.hpp"

namespace lanewise::jit::arm {

// neon, sve128, sve256, sve512 and their variants with more dot products, which generate code on
// any host, and a longer SVE if the host has one. Of those that the host runs, the fastest is
// first.
std::vector<Target> targets(const Host& host);

}  // namespace lanewise::jit::arm
