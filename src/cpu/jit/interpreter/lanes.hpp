#pragma once

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <cstring>
#include <limits>

#include "cpu/jit/ir.hpp"

// What the operations do to one lane.
namespace lanewise::jit::lanes {

using Lane = std::uint32_t;  // Unsigned, so that its arithmetic wraps.

inline float as_f32(Lane lane) { return std::bit_cast<float>(lane); }
inline std::int32_t as_s32(Lane lane) { return static_cast<std::int32_t>(lane); }
inline Lane as_lane(float value) { return std::bit_cast<Lane>(value); }

inline Lane byte_maximum(Lane a, Lane b) {
    Lane result = 0;
    for (Lane byte = 0xFF; byte != 0; byte <<= 8U) result |= std::max(a & byte, b & byte);
    return result;
}

using Quad [[gnu::vector_size(16)]] = Lane;

inline Quad quad_at(const void* memory) {
    Quad quad;
    std::memcpy(&quad, memory, sizeof quad);
    return quad;
}

[[gnu::noinline]] inline Quad fused_by_lane(Quad a, Quad b, Quad c) {
    for (int i = 0; i < 4; ++i) c[i] = as_lane(std::fma(as_f32(a[i]), as_f32(b[i]), as_f32(c[i])));
    return c;
}

// a * b + c, rounded once. Without the instruction, std::fma takes a hundred cycles. In f64 the
// product is exact, and rounding the sum twice can only matter if the first gives a tie of f32.
[[gnu::always_inline]] inline Quad fused(Quad a, Quad b, Quad c) {
    using Singles [[gnu::vector_size(16)]] = float;
    using Doubles [[gnu::vector_size(32)]] = double;
    const Doubles sum = __builtin_convertvector(std::bit_cast<Singles>(a), Doubles) *
                            __builtin_convertvector(std::bit_cast<Singles>(b), Doubles) +
                        __builtin_convertvector(std::bit_cast<Singles>(c), Doubles);
    const auto [front, back] = std::bit_cast<std::array<Quad, 2>>(sum);
    const Quad low = __builtin_shufflevector(front, back, 0, 2, 4, 6);
    const Quad high = __builtin_shufflevector(front, back, 1, 3, 5, 7);
    const auto is_tie = (low & 0x1FFFFFFFU) == 0x10000000U;
    const auto is_subnormal = (high & 0x7FFFFFFFU) - 1 < 0x380FFFFFU;  // Its ties lie elsewhere.
    const auto doubts = std::bit_cast<std::array<std::uint64_t, 2>>(is_tie | is_subnormal);
    if ((doubts[0] | doubts[1]) != 0) return fused_by_lane(a, b, c);
    return std::bit_cast<Quad>(__builtin_convertvector(sum, Singles));
}

inline float maximum(float a, float b) { return std::isnan(a) || a > b ? a : b; }
inline float at_least(float value, float bound) { return value < bound ? bound : value; }
inline float at_most(float value, float bound) { return value > bound ? bound : value; }

inline std::int32_t to_s32(float value) {
    if (std::isnan(value)) return 0;
    if (value >= 0x1p31F) return std::numeric_limits<std::int32_t>::max();
    return static_cast<std::int32_t>(std::nearbyint(std::max(value, -0x1p31F)));
}

inline float scale_by_pow2(float value, float exponent) {
    return std::ldexp(value, to_s32(exponent));
}

inline Lane from_f16(Lane lane) {
    const Lane magnitude = lane & 0x7FFFU;
    const Lane sign = (lane & 0x8000U) << 16U;
    if (magnitude < 0x400) return sign | as_lane(static_cast<float>(magnitude) * 0x1p-24F);
    const Lane more_bias = magnitude < 0x7C00 ? 127 - 15 : 255 - 31;
    return sign | ((magnitude << 13U) + (more_bias << 23U));
}

inline Lane to_f16(float value) {
    if (std::isnan(value)) return 0x7FFF;
    const float magnitude = std::min(std::abs(value), 65536.0F);
    const int power = std::max(std::ilogb(magnitude), -14);
    const int code = (power + 14) * 1024 + to_s32(std::ldexp(magnitude, 10 - power));
    return (std::signbit(value) ? 0x8000 : 0) | static_cast<Lane>(code);
}

inline Lane to_bf16(float value) {
    const Lane lane = as_lane(value);
    return std::isnan(value) ? 0x7FFF : (lane + 0x7FFF + (lane >> 16U & 1U)) >> 16U;
}

inline bool has_words(const Instruction& access) {
    return access.type == f32 || access.type == s32;
}

inline Index element_bytes(const Instruction& access) {
    return has_words(access) ? 4 : bytes_of(access.type);
}

// Zero-extended.
inline std::uint64_t read_bytes(const std::uint8_t* memory, int count) {
    std::uint64_t value = 0;
    count == 8 ? std::memcpy(&value, memory, 8) : std::memcpy(&value, memory, count);
    return value;
}

// The element at a position, for a load, a store or a broadcast whose elements have so many bytes.
inline Lane read_element(const Instruction& access, const std::uint8_t* elements, Index bytes,
                         Index position) {
    const std::uint8_t* const element = elements + bytes * position;
    if (access.type == s8) return static_cast<Lane>(static_cast<std::int8_t>(*element));
    if (bytes == 1) return *element;
    Lane lane = 0;
    bytes == 2 ? std::memcpy(&lane, element, 2) : std::memcpy(&lane, element, 4);
    if (!access.converts) return lane;
    return access.type == f16 ? from_f16(lane) : lane << 16U;
}

inline Lane read_repeated(const Instruction& access, const std::uint8_t* element) {
    const Index bytes = element_bytes(access);
    if (bytes == 1) return *element * 0x01010101U;
    return read_element(access, element, bytes, 0) *
           (bytes == 2 && !access.converts ? 0x10001U : 1);
}

inline void write_element(const Instruction& access, std::uint8_t* elements, Index bytes,
                          Index position, Lane lane) {
    if (access.converts) lane = to_f16(as_f32(lane));
    std::uint8_t* const element = elements + bytes * position;
    if (bytes == 1) {
        *element = static_cast<std::uint8_t>(lane);
    } else {
        bytes == 2 ? std::memcpy(element, &lane, 2) : std::memcpy(element, &lane, 4);
    }
}

inline Lane byte_of(Lane lane, unsigned position, bool is_signed) {
    const Lane byte = lane >> 8 * position & 0xFFU;
    return is_signed ? static_cast<Lane>(static_cast<std::int8_t>(byte)) : byte;
}

inline Lane bytes_as_s16(Lane lane, unsigned part, bool is_signed) {
    return (byte_of(lane, part, is_signed) & 0xFFFFU) | byte_of(lane, 2 + part, is_signed) << 16U;
}

// `a` and `b` are the lane's elements, wherever the kind of product keeps them.
inline Lane add_product(Dot dot, Lane sum, Lane a, Lane b) {
    const auto rounded = [](Lane x, Lane y, Lane z) {
        return as_lane(std::fma(as_f32(x), as_f32(y), as_f32(z)));
    };
    const auto halves = [&](unsigned shift) {
        return static_cast<Lane>(static_cast<std::int16_t>(a >> shift) *
                                 static_cast<std::int16_t>(b >> shift));
    };
    const auto bytes = [&](bool a_is_signed, bool b_is_signed) {
#pragma GCC unroll 4
        for (unsigned i = 0; i < 4; ++i)
            sum += byte_of(a, i, a_is_signed) * byte_of(b, i, b_is_signed);
        return sum;
    };
    switch (dot) {
        case Dot::f32: return rounded(a, b, sum);
        case Dot::f16: return rounded(from_f16(a), from_f16(b), sum);
        case Dot::bf16:
            return rounded(a << 16U, b << 16U, rounded(a & 0xFFFF0000, b & 0xFFFF0000, sum));
        case Dot::s16: return sum + halves(0) + halves(16);
        case Dot::s8_s8:
        case Dot::s8_split: return bytes(true, true);
        case Dot::u8_u8:
        case Dot::u8_split: return bytes(false, false);
        case Dot::u8_s8:
        case Dot::u7_s8: return bytes(false, true);
        case Dot::s8_u8: return bytes(true, false);
    }
    return sum;
}

}  // namespace lanewise::jit::lanes
