#pragma once

#include "lanewise/epilogue.hpp"

namespace lanewise {

const char* name_of(Step::Kind kind);

// Whether the step takes a pointer from Arguments::operands.
bool has_operand(Step::Kind kind);

}  // namespace lanewise
