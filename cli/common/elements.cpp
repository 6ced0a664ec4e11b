#include "common/elements.hpp"

#include <algorithm>
#include <bit>
#include <cmath>

namespace lanewise::cli {
namespace {

// A floating-point type narrower than f32. Its magnitude's bits, moved up to those of an f32, give
// its value over `scale`.
struct Format {
    int bits;
    int fraction;
    double scale;
    std::uint32_t special;  // The least magnitude that is not finite.
};

Format format_of(DataType type) {
    if (type == bf16) return {16, 7, 1, 0x7f80};
    if (type == f16) return {16, 10, 0x1p112, 0x7c00};
    return type == f8_e4m3 ? Format{8, 3, 0x1p120, 0x7f} : Format{8, 2, 0x1p112, 0x7c};
}

template <class Element>
Element& at(const std::byte* data, std::int64_t offset) {
    return reinterpret_cast<Element*>(const_cast<std::byte*>(data))[offset];
}

int nibble(const std::byte* data, std::int64_t offset) {
    return at<std::uint8_t>(data, offset / 2) >> offset % 2 * 4 & 15;
}

}  // namespace

bool is_integer(DataType type) {
    return type != f32 && type != bf16 && type != f16 && type != f8_e4m3 && type != f8_e5m2;
}

double read_element(const std::byte* data, std::int64_t offset, DataType type) {
    switch (type) {
        case f32: return at<float>(data, offset);
        case s64: return static_cast<double>(at<std::int64_t>(data, offset));
        case s32: return at<std::int32_t>(data, offset);
        case s8: return at<std::int8_t>(data, offset);
        case u8: return at<std::uint8_t>(data, offset);
        case s4: return (nibble(data, offset) ^ 8) - 8;
        case u4: return nibble(data, offset);
        default: break;
    }
    const auto [bits, fraction, scale, special] = format_of(type);
    const std::uint32_t pattern =
        bits == 8 ? at<std::uint8_t>(data, offset) : at<std::uint16_t>(data, offset);
    const std::uint32_t magnitude = pattern & ((1U << (bits - 1)) - 1);
    double value = std::bit_cast<float>(magnitude << (23 - fraction)) * scale;
    if (magnitude >= special) value = magnitude == special && type != f8_e4m3 ? HUGE_VAL : NAN;
    return magnitude == pattern ? value : -value;
}

void write_element(std::byte* data, std::int64_t offset, DataType type, double value) {
    if (type == f32) {
        at<float>(data, offset) = static_cast<float>(value);
    } else if (type == s64) {
        at<std::int64_t>(data, offset) = static_cast<std::int64_t>(value);
    } else if (type == s32) {
        at<std::int32_t>(data, offset) = static_cast<std::int32_t>(value);
    } else if (type == s8 || type == u8) {
        at<std::uint8_t>(data, offset) = static_cast<int>(value);
    } else if (type == s4 || type == u4) {
        at<std::uint8_t>(data, offset / 2) ^=
            (nibble(data, offset) ^ (static_cast<int>(value) & 15)) << offset % 2 * 4;
    } else {
        const Format format = format_of(type);
        const auto moved = static_cast<float>(std::abs(value) / format.scale);
        const std::uint32_t pattern =
            std::bit_cast<std::uint32_t>(moved) >> (23 - format.fraction) |
            std::uint32_t{value < 0} << (format.bits - 1);
        if (format.bits == 8) at<std::uint8_t>(data, offset) = pattern;
        if (format.bits == 16) at<std::uint16_t>(data, offset) = pattern;
    }
}

double spacing(DataType type, double value) {
    if (type == f32 || type == s32 || type == s64) return 0;
    if (is_integer(type)) return 1;
    const Format format = format_of(type);
    const double magnitude = std::max(std::abs(value), 0x1p-126 * format.scale);
    return std::ldexp(1.0, std::ilogb(magnitude) - format.fraction);
}

}  // namespace lanewise::cli
