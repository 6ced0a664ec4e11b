#pragma once

#include "lanewise/epilogue.hpp"

namespace lanewise {

// The operands of a checked problem: the caller's, and the scales and zero points among its steps.
inline constexpr int max_operands = max_epilogue_steps + 4;

// A cheaper division, for dst's scales. Only checked problems hold it.
Step multiply_by_reciprocal(Tensor operand);
bool takes_reciprocal(const Step& step);

// Whether the step reads a tensor. In a checked problem, that of add_dst is dst.
bool has_operand(Step::Kind kind);

// Rejects parameters that the step does not allow. `subject` and `number` are for the message.
void check_parameters(const char* subject, std::size_t number, const Step& step);

}  // namespace lanewise
