#pragma once

#include <cstdint>
#include <vector>

#include "cpu/jit/arm/assembler.hpp"

namespace lanewise::jit::arm {

// SVE's predicate registers, which the IR does not know. The sets of lanes that a program names
// are constants, so they are loaded once, on entry, as far as the registers go.
class Predicates {
public:
    static constexpr int all = 0;        // The program's lanes, which may be fewer than the CPU's.
    static constexpr int transient = 7;  // Holds its value for one IR instruction.

    // Emits the code that sets them up.
    Predicates(Assembler& assembler, const Program& program, int hardware_bytes);

    // The register that holds the lanes which an instruction loads, stores, or takes from in[0].
    int of(const Instruction& instruction);

private:
    using Lanes = std::uint64_t;  // A bit each; the longest vector has 64.

    [[nodiscard]] Lanes lanes_of(const Instruction& instruction) const;
    void load(int reg, Lanes lanes);

    Assembler& assembler_;
    int lanes_;
    std::vector<Lanes> resident_;  // By register.
};

}  // namespace lanewise::jit::arm
