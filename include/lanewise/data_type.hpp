#pragma once

#include <cstdint>
#include <string_view>

#include "lanewise/export.hpp"

namespace lanewise {

/// The type of a tensor's elements. Every type works on every target.
///
/// A conversion rounds to nearest even and keeps subnormals. To an integer type it saturates, and
/// NaN gives 0. Past the largest number of a floating-point type it gives an infinity, or for
/// f8_e4m3 NaN; but see Quantization. New types are added at the end.
enum class DataType : std::uint8_t {
    f32,
    s32,
    s8,
    u8,
    bf16,     ///< The upper half of an f32.
    f16,      ///< IEEE 754 binary16.
    f8_e4m3,  ///< OCP's, PyTorch's float8_e4m3fn: up to 448, with NaN in place of the infinities.
    f8_e5m2,  ///< The upper half of an f16: up to 57,344.
    s4,       ///< For weights. Two to a byte, the even element in the low bits.
    u4,       ///< Likewise.
    s64,      ///< For indices only.
};

/// Shorthands, so that one can write lanewise::f32.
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
enum class MathMode : std::uint8_t {
    strict,      ///< Nothing.
    allow_bf16,  ///< To bf16, if the CPU multiplies that type and the inputs are used often enough.
};

/// The width of one element. Like name_of, it throws Error for a number that is no DataType.
LANEWISE_API int bits_of(DataType type);

/// The type's name, as it is spelled in code.
LANEWISE_API std::string_view name_of(DataType type);

}  // namespace lanewise
