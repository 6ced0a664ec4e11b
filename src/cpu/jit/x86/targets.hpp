#pragma once

#include <vector>

#include "cpu/jit/target.hpp"

namespace lanewise::jit::x86 {

// avx512 (F, BW, DQ and VL) and avx2 (with FMA and F16C), each after its variants with dot
// products. They generate code on any host.
std::vector<Target> targets();

std::shared_ptr<const Backend> avx512_backend();
std::shared_ptr<const Backend> avx2_backend();

}  // namespace lanewise::jit::x86
