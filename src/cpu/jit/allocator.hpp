#pragma once

#include "cpu/jit/backend.hpp"

namespace lanewise::jit {

// Replaces virtual registers by real ones, adding spills and reloads where they run out, and
// turning constants into splats. Values that a loop does not use make room before it starts, so a
// loop whose own values fit holds no spill.
Program allocate_registers(const Program& program, const Backend& backend);

}  // namespace lanewise::jit
