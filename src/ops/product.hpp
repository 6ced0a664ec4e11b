#pragma once

#include "core/fail.hpp"
#include "core/types.hpp"

// The rules that a matmul and the convolutions share.
namespace lanewise::ops {

inline MathMode checked_math(const char* name, MathMode math) {
    if (math > MathMode::allow_bf16) reject(name, "{} is no MathMode", static_cast<int>(math));
    return math;
}

template <class Product>
DataType default_dst_type(const Product& product) {
    if (is_float(product.src.type)) return product.src.type;
    const bool scaled = product.src_quantization.scales || product.weights_quantization.scales ||
                        product.dst_quantization.scales;
    return scaled || !product.epilogue.empty() ? f32 : s32;
}

}  // namespace lanewise::ops
