#pragma once

#include <cstddef>

#include "core/integers.hpp"

namespace lanewise {

// An element of s32, s8 or u8.
inline Index read_integer(const std::byte* element, DataType type) {
    if (type == s32) return *reinterpret_cast<const std::int32_t*>(element);
    const auto bits = std::to_integer<Index>(*element);
    return type == s8 && bits > 127 ? bits - 256 : bits;
}

}  // namespace lanewise
