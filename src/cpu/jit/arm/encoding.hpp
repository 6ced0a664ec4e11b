#pragma once

#include <array>
#include <cstdint>
#include <span>
#include <string_view>

#include "core/integers.hpp"

namespace lanewise::jit::arm {

// One operand of an instruction: the values that it may have, and the bits that they go to.
struct Field {
    int least = 0;
    int most = 0;
    int step = 0;  // What is stored is the value over this, in two's complement. 0: no operand.

    std::uint8_t shift = 0;
    std::uint8_t width = 0;

    // Where the bits beyond the first `width` go, if the field is split.
    std::uint8_t high_shift = 0;
    std::uint8_t high_width = 0;

    [[nodiscard]] constexpr bool holds(Index value) const {
        return value >= least && value <= most && value % step == 0;
    }
};

// One form of an instruction.
struct Encoding {
    // As GNU as reads it, with {fmt}'s placeholders for the operands, and sp spelt x31.
    std::string_view syntax;

    std::uint32_t opcode = 0;
    std::array<Field, 4> fields{};

    // The fields that are in use, in the order of the operands.
    [[nodiscard]] std::span<const Field> operands() const;

    // It is an internal error if an operand is missing, or does not fit.
    [[nodiscard]] std::uint32_t encode(std::span<const Index> values) const;
};

}  // namespace lanewise::jit::arm
