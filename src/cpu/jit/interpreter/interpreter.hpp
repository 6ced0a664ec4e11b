#pragma once

#include "cpu/jit/ir.hpp"
#include "cpu/jit/target.hpp"

namespace lanewise::jit {

// Runs a program at its own vector length, from 4 to 64 lanes. This defines what each operation
// means. It is the oracle for the back ends, and serves the CPUs that have none.
//
// The program may have been allocated, to registers numbered below 64; its temporaries are then
// overwritten, as a back end would. A thread allocates only when it meets a larger program.
void interpret(const Program& program, const void* arguments);

Target interpreter_target();

}  // namespace lanewise::jit
