#pragma once

#include <cstdint>
#include <vector>

#include "cpu/jit/ir.hpp"

namespace lanewise::jit {

// The registers that the allocator may hand out, the most preferred first.
struct RegisterFile {
    std::vector<int> scalars;
    std::vector<int> vectors;
};

// What an instruction asks of the allocator beyond its operands.
struct Needs {
    int temporaries = 0;

    // If not 0, in[1] must be a register with a number below this. Such registers should come last
    // in RegisterFile::vectors, so that other values leave them free.
    int second_input_below = 0;

    // Whether `out` must keep off the registers of the inputs that die here, but for an addend's.
    bool output_apart = false;
};

// Position-independent code for `void kernel(const void* arguments)`, entered at its first byte.
struct MachineCode {
    std::vector<std::uint8_t> bytes;
    std::size_t instruction_bytes = 0;  // The pool of constants follows these.
};

// Knows one instruction set, and no operator. Every back end builds on every host.
class Backend {
public:
    Backend() = default;
    Backend(const Backend&) = delete;
    Backend& operator=(const Backend&) = delete;
    virtual ~Backend() = default;

    [[nodiscard]] virtual const RegisterFile& registers() const = 0;

    // Asked before allocation. A splat, a table, a copy, a spill and a reload must need nothing.
    [[nodiscard]] virtual Needs needs(const Instruction& instruction) const = 0;

    // Translates a program whose registers have been allocated.
    [[nodiscard]] virtual MachineCode lower(const Program& program) const = 0;
};

}  // namespace lanewise::jit
