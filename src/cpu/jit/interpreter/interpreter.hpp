#pragma once

#include "cpu/jit/ir.hpp"
#include "cpu/jit/target.hpp"

namespace lanewise::jit {

// Runs a program at its own vector length, from 4 to 64 lanes. This defines what each operation
// means. It is the oracle for the back ends, and serves the CPUs that have none.
//
// The program may have been allocated, to registers numbered below 64; its temporaries are then
// overwritten, as a back end would. Its registers lie on the stack, and nothing is allocated.
void interpret(const Program& program, const void* arguments);

// The same program in few registers, so that it takes no more stack than machine code would, and
// with the distance to the end of each loop and branch in its `offset`.
Program prepare_to_interpret(const Program& program);

Target interpreter_target();

// What a comparison means, for scalars and for f32.
template <class Number>
bool holds(Number a, Compare compare, Number b) {
    switch (compare) {
        case Compare::equal: return a == b;
        case Compare::not_equal: return a != b;
        case Compare::less: return a < b;
        case Compare::less_equal: return a <= b;
        case Compare::greater: return a > b;
        case Compare::greater_equal: return a >= b;
    }
    return false;
}

}  // namespace lanewise::jit
