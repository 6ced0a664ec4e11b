#pragma once

#include <cstdint>
#include <string_view>

#include "lanewise/export.hpp"

namespace lanewise {

/// The type of a tensor's elements.
enum class DataType : std::uint8_t { f32, s32, s8, u8 };

inline constexpr DataType f32 = DataType::f32;
inline constexpr DataType s32 = DataType::s32;
inline constexpr DataType s8 = DataType::s8;
inline constexpr DataType u8 = DataType::u8;

/// The width of one element.
LANEWISE_API int bits_of(DataType type);

/// The type's name, as it is spelled in code.
LANEWISE_API std::string_view name_of(DataType type);

}  // namespace lanewise
