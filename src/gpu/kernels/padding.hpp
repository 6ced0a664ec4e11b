#pragma once

#include "gpu/ir/ir.hpp"

namespace lanewise::gpu {

// Appends the kernels that zero the padding of a blocked result: none, if it has no padding.
void zero_padding(Program& program, const Target& target, Role role, const Tensor& tensor);

}  // namespace lanewise::gpu
