#pragma once

#include <memory>

#include "cpu/jit/backend.hpp"

namespace lanewise::jit::arm {

std::shared_ptr<const Backend> neon_backend();

// For a CPU whose vectors have exactly `hardware_bytes`. A program with shorter vectors than that
// runs in the low lanes, under a predicate.
std::shared_ptr<const Backend> sve_backend(int hardware_bytes);

// SVE multiplies by a lane of only the first so many registers.
inline constexpr int sve_indexable_registers = 8;

}  // namespace lanewise::jit::arm
