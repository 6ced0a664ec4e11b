#pragma once

#include "gpu/ir/ir.hpp"

namespace lanewise::gpu::cuda {

// CUDA C++ that includes no header. Each of the kernel's parameters is a pointer, and its shared
// memory is dynamic.
std::string emit(const Kernel& kernel);

// The option that keeps NVRTC from fusing a product and a sum.
inline constexpr const char* exact_arithmetic = "--fmad=false";

// Machine code from NVRTC, for a compute capability such as 90. It needs no driver.
std::string compile_to_cubin(const std::string& source, int capability);

}  // namespace lanewise::gpu::cuda
