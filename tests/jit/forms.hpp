#pragma once

#include <vector>

#include "cpu/jit/target.hpp"
#include "jit/harness.hpp"
#include "support/random.hpp"

// What the contract of each operation allows: its forms, its inputs and its results.
namespace lanewise::jit {

std::vector<Op> all_operations();

// The operation with each of its counts, types, comparisons and lanes, and with immediates on both
// sides of every encoding's limit. The operands have their banks, and arbitrary numbers. None if
// the target lacks the operation.
std::vector<Instruction> forms_of(Op op, const Target& target);

// How many bytes at its address an instruction may touch.
Index bytes_accessed(const Instruction& instruction);

Index draw_offset(test::Random& random);

// Often equal or next to `near`.
Index draw_scalar(test::Random& random, Index near);

// A valid lane of in[input], often a special value. If two inputs are one register, a lane drawn
// for in[1] suits both.
Lane draw_lane(test::Random& random, const Instruction& instruction, int input, int lane,
               int lanes);

// Whether the contract allows `actual` where the interpreter gives `expected`.
bool is_allowed(const Instruction& instruction, Lane actual, Lane expected);

}  // namespace lanewise::jit
