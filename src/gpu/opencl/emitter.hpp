#pragma once

#include "gpu/ir/ir.hpp"

namespace lanewise::gpu::opencl {

// OpenCL C. Each of the kernel's parameters becomes two: a buffer, and a long offset in bytes.
std::string emit(const Kernel& kernel, const Table& table);

// What its compiler must be told.
std::string build_options(const Table& table);

}  // namespace lanewise::gpu::opencl
