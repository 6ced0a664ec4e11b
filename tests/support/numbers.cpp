#include "support/numbers.hpp"

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>

namespace lanewise::test {
namespace {

// These functions take a fifth of the tests' time, so they call nothing in a shared library.
constexpr int width_of(DataType type) {
    switch (type) {
        case s64: return 64;
        case f32:
        case s32: return 32;
        case bf16:
        case f16: return 16;
        case s4:
        case u4: return 4;
        default: return 8;
    }
}

// To the nearest whole number, and of two to the even one.
double nearest(double value) {
    const double shift = std::copysign(0x1p52, value);
    return std::abs(value) < 0x1p52 ? value + shift - shift : value;
}

// A floating-point type narrower than f32.
struct Format {
    explicit Format(DataType type)
        : fraction(type == bf16      ? 7
                   : type == f16     ? 10
                   : type == f8_e4m3 ? 3
                                     : 2),
          sign(std::uint64_t{1} << (width_of(type) - 1)),
          least_power(2 - static_cast<int>(sign >> (fraction + 1))),
          overflow(type == f8_e4m3 ? sign - 1 : sign - (std::uint64_t{1} << fraction)) {}

    int fraction;  // Its bits.
    std::uint64_t sign;
    int least_power;         // Of a normal number.
    std::uint64_t overflow;  // The pattern after the largest number.
};

// Several times faster than ldexp.
double power_of_two(int power) {
    return std::bit_cast<double>(static_cast<std::uint64_t>(1023 + power) << 52);
}

void copy_element(void* to, const void* from, int width) {
    switch (width) {
        case 64: std::memcpy(to, from, 8); break;
        case 32: std::memcpy(to, from, 4); break;
        case 16: std::memcpy(to, from, 2); break;
        default: std::memcpy(to, from, 1);
    }
}

bool is_signed(DataType type) { return type != u8 && type != u4; }

}  // namespace

bool is_floating(DataType type) {
    return type == f32 || type == bf16 || type == f16 || type == f8_e4m3 || type == f8_e5m2;
}

[[gnu::flatten]] double rounded(double value, DataType type) {
    return decode(encode(value, type), type);
}

std::uint64_t encode(double value, DataType type) {
    if (type == f32) return std::bit_cast<std::uint32_t>(static_cast<float>(value));
    if (!is_floating(type)) {
        const int bits = width_of(type);
        const double count = power_of_two(std::min(bits, 53));
        const double lowest = is_signed(type) ? -count / 2 : 0;
        const double whole = std::clamp(nearest(value), lowest, lowest + count - 1);
        const auto pattern = std::isnan(value) ? 0 : static_cast<std::int64_t>(whole);
        return static_cast<std::uint64_t>(pattern) & ~std::uint64_t{0} >> (64 - bits);
    }
    const Format format(type);
    if (std::isnan(value)) return format.sign - 1;
    const double magnitude = std::min(std::abs(value), 1e60);
    const int power = std::max(
        static_cast<int>(std::bit_cast<std::uint64_t>(magnitude) >> 52) - 1023, format.least_power);
    const auto steps =
        static_cast<std::uint64_t>(nearest(magnitude * power_of_two(format.fraction - power)));
    const auto below = static_cast<std::uint64_t>(power - format.least_power) << format.fraction;
    return std::min(below + steps, format.overflow) | (std::signbit(value) ? format.sign : 0);
}

double decode(std::uint64_t bits, DataType type) {
    if (type == f32) return std::bit_cast<float>(static_cast<std::uint32_t>(bits));
    if (!is_floating(type)) {
        if (!is_signed(type)) return static_cast<double>(bits);
        const int spare = 64 - width_of(type);
        return static_cast<double>(static_cast<std::int64_t>(bits << spare) >> spare);
    }
    const Format format(type);
    const std::uint64_t magnitude = bits & (format.sign - 1);
    const double sign = (bits & format.sign) != 0 ? -1 : 1;
    if (magnitude >= format.overflow) {
        return magnitude == format.overflow && type != f8_e4m3 ? sign * HUGE_VAL : std::nan("");
    }
    const std::uint64_t above = std::max<std::uint64_t>(magnitude >> format.fraction, 1) - 1;
    return sign * static_cast<double>(magnitude - (above << format.fraction)) *
           power_of_two(static_cast<int>(above) + format.least_power - format.fraction);
}

[[gnu::flatten]] void write_element(void* data, std::int64_t offset, DataType type, double value) {
    const std::uint64_t bits = encode(value, type);
    const int width = width_of(type);
    auto* first = static_cast<unsigned char*>(data) + (offset * width >> 3);
    if (width == 4) {
        *first = (offset & 1) != 0 ? (*first & 0x0FU) | bits << 4 : (*first & 0xF0U) | bits;
    } else {
        copy_element(first, &bits, width);
    }
}

[[gnu::flatten]] double read_element(const void* data, std::int64_t offset, DataType type) {
    const int width = width_of(type);
    std::uint64_t bits = 0;
    copy_element(&bits, static_cast<const char*>(data) + (offset * width >> 3), width);
    return decode(width == 4 ? bits >> (offset & 1) * 4 & 0xFU : bits, type);
}

}  // namespace lanewise::test
