#include "cpu/jit/arm/encoding.hpp"

#include <algorithm>

#include "core/fail.hpp"

namespace lanewise::jit::arm {
namespace {

std::uint32_t low_bits(Index value, int count) {
    return static_cast<std::uint32_t>(value) & ((1U << count) - 1);
}

}  // namespace

std::span<const Field> Encoding::operands() const {
    return {fields.begin(), std::ranges::find(fields, 0, &Field::step)};
}

std::uint32_t Encoding::encode(std::span<const Index> values) const {
    expect(values.size() == operands().size(), "an instruction has the wrong number of operands");
    std::uint32_t word = opcode;
    for (std::size_t i = 0; i < values.size(); ++i) {
        const Field& field = fields[i];
        if (!field.holds(values[i])) {
            internal_error(text("{} does not fit operand {} of '{}'", values[i], i, syntax));
        }
        const Index stored = values[i] / field.step;
        word |= low_bits(stored, field.width) << field.shift;
        word |= low_bits(stored >> field.width, field.high_width) << field.high_shift;
    }
    return word;
}

}  // namespace lanewise::jit::arm
