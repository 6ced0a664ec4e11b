#pragma once

#include "cpu/jit/target.hpp"
#include "lanewise/machine.hpp"

namespace lanewise::cpu {

// For reports only: no cost model may read these, or a plan would depend on the machine's load.
Peaks measure_peaks(const jit::Target& target, Executor& executor);

}  // namespace lanewise::cpu
