#pragma once

#include "lanewise/epilogue.hpp"

namespace lanewise {

// Whether the step reads a tensor. In a checked problem, that of add_dst is dst.
bool has_operand(Step::Kind kind);

// Rejects parameters that the step does not allow. `subject` and `number` are for the message.
void check_parameters(const char* subject, std::size_t number, const Step& step);

}  // namespace lanewise
