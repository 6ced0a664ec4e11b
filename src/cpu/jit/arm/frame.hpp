#pragma once

#include <vector>

#include "cpu/jit/arm/assembler.hpp"

namespace lanewise::jit::arm {

// A kernel's use of the stack, under the base procedure call standard. From the stack pointer up
// lie the vector slots, the scalar slots, the scratch memory, the saved registers and the frame
// record. A kernel that needs none of them has no frame.
class Frame {
public:
    explicit Frame(const Program& program);

    void enter(Assembler& assembler) const;
    void leave(Assembler& assembler) const;

    // Offsets from the stack pointer.
    [[nodiscard]] Index slot(Bank bank, Index number) const;
    [[nodiscard]] Index scratch() const { return scratch_; }

private:
    Index vector_bytes_;
    Index scalar_slots_;
    Index scratch_;
    Index local_bytes_;
    std::vector<Reg> saved_pairs_;  // The first of each two consecutive registers.
};

}  // namespace lanewise::jit::arm
