#pragma once

#include <initializer_list>

#include "core/integers.hpp"

namespace lanewise {

constexpr bool is_float8(DataType type) { return type == f8_e4m3 || type == f8_e5m2; }

constexpr bool is_float(DataType type) {
    return type == f32 || type == bf16 || type == f16 || is_float8(type);
}

constexpr bool is_int8(DataType type) { return type == s8 || type == u8; }
constexpr bool is_int4(DataType type) { return type == s4 || type == u4; }

// The values of an integer type of at most 32 bits.
inline Interval range_of(DataType type) {
    const Index count = Index{1} << bits_of(type);
    const Index lowest = type == u8 || type == u4 ? 0 : -count / 2;
    return {lowest, lowest + count};
}

// The bytes that hold the first so many elements.
inline Index bytes_for(Index elements, DataType type) {
    return is_int4(type) ? ceil_div(elements, 2) : elements * bytes_of(type);
}

using Types = std::initializer_list<DataType>;

// What every operator computes on.
inline constexpr Types wide_floats = {f32, bf16, f16};

// What a kernel can convert to and from f32 at any index: all but the 4-bit types and s64.
inline constexpr Types number_types = {f32, bf16, f16, f8_e4m3, f8_e5m2, s32, s8, u8};

}  // namespace lanewise
