#pragma once

#include <vector>

#include "cpu/jit/ir.hpp"

namespace lanewise::jit::arm {

// An instruction, or a NEON load or store of whole vectors that has absorbed some others.
struct Fused : Instruction {
    Reg second{};       // Loaded from, or stored to, the 16 bytes that follow.
    Index advance = 0;  // Added to the base afterwards; then there is no index and no offset.

    // Whether it moves 16 bytes to or from a register as they are.
    [[nodiscard]] bool moves_whole_vector() const;

    // The first register that such an instruction loads or stores.
    [[nodiscard]] Reg data() const { return op == Op::store ? in[0] : out; }
};

// Joins accesses to neighbouring vectors into pairs, and folds a pointer's increment into the last
// access through it. Registers must have been allocated. Nothing moves across control flow.
std::vector<Fused> fuse_accesses(const std::vector<Instruction>& instructions);

}  // namespace lanewise::jit::arm
