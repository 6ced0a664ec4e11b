#pragma once

#include <cstdint>
#include <string_view>

#include "lanewise/export.hpp"

namespace lanewise {

/// The type of a tensor's elements. Every type works on every target.
///
/// A conversion rounds to nearest even and keeps subnormals. To an integer type it saturates, and
/// NaN gives 0. Past the largest number of a floating-point type it gives an infinity.
enum class DataType : std::uint8_t {
    f32,
    s32,
    s8,
    u8,
    bf16,
    f16,
    f8_e4m3,  ///< OCP's, PyTorch's float8_e4m3fn: up to 448, with NaN in place of the infinities.
    f8_e5m2,
    s4,   ///< For weights. Two to a byte, the even element in the low bits.
    u4,   ///< Likewise.
    s64,  ///< For indices only.
};

inline constexpr DataType f32 = DataType::f32;
inline constexpr DataType s32 = DataType::s32;
inline constexpr DataType s8 = DataType::s8;
inline constexpr DataType u8 = DataType::u8;
inline constexpr DataType bf16 = DataType::bf16;
inline constexpr DataType f16 = DataType::f16;
inline constexpr DataType f8_e4m3 = DataType::f8_e4m3;
inline constexpr DataType f8_e5m2 = DataType::f8_e5m2;
inline constexpr DataType s4 = DataType::s4;
inline constexpr DataType u4 = DataType::u4;
inline constexpr DataType s64 = DataType::s64;

/// What an operator may round its f32 inputs to, where that is faster. Sums stay f32.
enum class MathMode : std::uint8_t { strict, allow_bf16 };

/// The width of one element.
LANEWISE_API int bits_of(DataType type);

/// The type's name, as it is spelled in code.
LANEWISE_API std::string_view name_of(DataType type);

}  // namespace lanewise
