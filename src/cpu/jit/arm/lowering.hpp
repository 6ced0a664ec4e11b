#pragma once

#include <optional>
#include <vector>

#include "cpu/jit/arm/assembler.hpp"
#include "cpu/jit/arm/frame.hpp"

namespace lanewise::jit::arm {

// The scalar registers of both back ends; those that need no saving come first.
std::vector<int> scalar_registers();

inline Location location_of(const Instruction& instruction) {
    return {instruction.base.id, instruction.index.id, instruction.offset};
}

// A select in the three comparisons that NEON and SVE have: equal, greater and greater_equal.
struct Selection {
    explicit Selection(const Instruction& instruction);

    // The position of the comparison among those three of f32, and then those of s32.
    [[nodiscard]] std::size_t form() const;

    bool of_integers;
    Compare compare;
    int a;
    int b;
    int if_true;
    int if_false;
};

// The forms of one dot product. By lane, B comes first; otherwise A does, but for Dot::s8_u8.
struct DotForms {
    Form whole;
    Form by_lane;
    std::optional<Form> as_matrices{};
};

// The part of translating a program that NEON and SVE share: the frame, scalars and control flow.
class Lowering : public Assembler {
public:
    // Emits the prologue.
    explicit Lowering(const Program& program);

    // The program's instructions, with spills and reloads as stores and loads on the stack.
    [[nodiscard]] std::vector<Instruction> instructions() const;

    // Translates an instruction that names no vector.
    void lower_scalar(const Instruction& instruction);

    // Emits the epilogue and the constants.
    MachineCode finish_kernel();

protected:
    [[nodiscard]] const Program& program() const { return program_; }

    // Adds the product of an Op::dot to the register `sum`.
    void add_product(const DotForms& forms, int sum, const Instruction& dot);

private:
    // A loop or a branch that has begun, with the jump past it that is still to be filled in.
    struct Block {
        Index jump = 0;
        Form form;
    };

    void arithmetic(const Instruction& instruction);
    int second_operand(const Instruction& instruction);
    void compare(const Instruction& instruction);
    void begin_block(const Instruction& instruction);
    void end_block(const Instruction& instruction);

    const Program& program_;
    Frame frame_;
    std::vector<Block> blocks_;
};

}  // namespace lanewise::jit::arm
