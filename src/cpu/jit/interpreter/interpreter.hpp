#pragma once

#include "cpu/jit/ir.hpp"
#include "cpu/jit/target.hpp"

namespace lanewise::jit {

// Runs a program on virtual registers, at the program's own vector length. This defines what each
// operation means. It is the oracle for the back ends, and serves the CPUs that have none.
void interpret(const Program& program, const void* arguments);

Target interpreter_target();

}  // namespace lanewise::jit
