#pragma once

#include <cstdint>
#include <initializer_list>
#include <optional>
#include <span>
#include <vector>

#include "cpu/jit/arm/instructions.hpp"
#include "cpu/jit/backend.hpp"

namespace lanewise::jit::arm {

// The scalar registers that the allocator never sees. Nothing touches x18, the platform's own.
inline constexpr int anchor_register = 16;  // An address that no addressing mode could express.
inline constexpr int spare_register = 17;   // A number on its way into the next instruction.
inline constexpr int frame_pointer = 29;
inline constexpr int stack_pointer = 31;

// base + index + offset, in real registers. An absent index is negative.
struct Location {
    int base = 0;
    int index = -1;
    Index offset = 0;
};

// a - b, wrapping as addresses do.
constexpr Index difference(Index a, Index b) {
    return static_cast<Index>(static_cast<std::uint64_t>(a) - static_cast<std::uint64_t>(b));
}

// Collects instructions and constants, and hides the limits of immediates and addressing modes.
class Assembler {
public:
    template <class... Operands>
    void emit(Form form, Operands... operands) {
        append(form, std::array<Index, sizeof...(Operands)>{operands...});
    }

    // out = value, and out = in + value. Only `add` takes the stack pointer.
    void set(int out, Index value);
    void add(int out, int in, Index value);

    // Emits a form that ends with a base and an offset, which counts in `unit` bytes. What the form
    // cannot express goes into the anchor register, where later accesses nearby find it.
    void access(Form form, std::initializer_list<int> registers, Location location, Index unit = 1);

    // Must be told when a scalar register has been written, and where control flow joins.
    void scalar_changed(int reg);
    void forget_anchor() { anchor_.reset(); }

    // Emits a form that takes a register and the distance to a pooled copy of `words`.
    void refer(Form form, int reg, std::span<const std::uint32_t> words);

    // In bytes from the start.
    [[nodiscard]] Index position() const { return 4 * std::ssize(code_); }

    // Replaces the instruction at a position.
    void rewrite(Index position, Form form, std::initializer_list<Index> operands);

    MachineCode finish();

private:
    struct Reference {
        Form form;
        int reg = 0;
        Index position = 0;
        Index pool_offset = 0;
    };

    void append(Form form, std::span<const Index> operands);
    Location reach(Location location, const Field& field, Index unit);

    std::vector<std::uint32_t> code_;
    std::vector<std::uint32_t> pool_;
    std::vector<Reference> references_;
    std::optional<Location> anchor_;  // What the anchor register holds.
};

}  // namespace lanewise::jit::arm
