#pragma once

// Xbyak only encodes here: for x86-64 whatever the host, and into ordinary memory.
#define XBYAK64
#define XBYAK_DONT_USE_MMAP_ALLOCATOR
#include <xbyak/xbyak.h>

#include <deque>
#include <vector>

#include "core/fail.hpp"
#include "cpu/jit/backend.hpp"

namespace lanewise::jit::x86 {

// Translates one program, for the System V calling convention. This class knows the frame, scalars,
// control flow, and the vector operations that AVX2 and AVX-512 spell alike; a subclass adds the
// rest. RAX is never allocated, and holds numbers too wide for an instruction.
class Lowering : protected Xbyak::CodeGenerator {
public:
    MachineCode run();

    static RegisterFile register_file(int vectors);

    // The temporaries of the operations that this class lowers.
    static int shared_temporaries(const Instruction& instruction);

protected:
    // Each pooled constant is repeated over `constant_bytes`.
    Lowering(const Program& program, int constant_bytes);

    // Runs once, after the frame is set up.
    virtual void prepare() {}

    virtual void load(const Instruction& instruction) = 0;
    virtual void store(const Instruction& instruction) = 0;
    virtual void keep_first(const Instruction& instruction) = 0;
    virtual void interleave(const Instruction& instruction) = 0;  // But for groups of 2.
    virtual void maximum(const Instruction& instruction) = 0;
    virtual void round(const Instruction& instruction) = 0;
    virtual void scale_by_pow2(const Instruction& instruction) = 0;
    virtual void select(const Instruction& instruction) = 0;
    virtual void bit_select(const Instruction& instruction) = 0;
    virtual void to_s32(const Instruction& instruction) = 0;
    virtual void to_bf16(const Instruction& instruction) = 0;
    virtual Xbyak::Xmm low_halves(Reg out, Reg in) = 0;  // Of each lane, side by side.
    virtual void broadcast_128_bits(Reg out, const Xbyak::Address& from) = 0;

    // An interleave leaves one input's groups where they are, and moves the other's in between.
    struct Interleaving {
        Reg kept;
        Reg moved;
        std::uint16_t moved_to;  // A bit for each lane.
        std::uint8_t shuffle;    // Picks 0, 0, 2, 2 or 1, 1, 3, 3.
    };
    static Interleaving interleaving(const Instruction& instruction);

    // The immediate of VCMPPS.
    static std::uint8_t predicate(Compare compare);

    static constexpr std::uint8_t to_nearest_quietly = 0x08;  // The immediate of VROUNDPS.
    static constexpr std::uint8_t to_nearest = 0;             // That of VCVTPS2PH.
    static constexpr std::uint32_t two_to_the_31 = 0x4F000000;

    [[nodiscard]] const Program& program() const { return program_; }

    // The smallest XMM, YMM or ZMM view of a register that has so many lanes.
    static Xbyak::Xmm first_lanes(Reg reg, int lanes);

    // The whole register. Xbyak goes by an operand's kind, not its class, so this may be a ZMM.
    [[nodiscard]] Xbyak::Ymm vector(Reg reg) const {
        return Xbyak::Ymm(reg.id, program_.lanes == 16 ? Xbyak::Operand::ZMM : Xbyak::Operand::YMM,
                          32 * program_.lanes);
    }

    // The instruction's address, to which up to a vector's bytes can be added. It may use RAX.
    Xbyak::RegExp address(const Instruction& instruction);

    // Where these lie in the pool after the code. A pattern is repeated over a whole vector.
    Xbyak::RegRip constant(std::uint32_t bits);
    Xbyak::RegRip pattern(const std::vector<std::uint32_t>& words);

    void copy(Reg to, Reg from);

    // Puts a load's narrow elements into as many lanes as `out` has.
    void widen(const Instruction& load, const Xbyak::Xmm& out, const Xbyak::Operand& elements);

    // Move 1 to 16 bytes in pieces, touching no others. The rest of `out` becomes zero.
    void load_bytes(const Xbyak::Xmm& out, const Xbyak::RegExp& from, int bytes);
    void store_bytes(const Xbyak::RegExp& to, const Xbyak::Xmm& value, int bytes);

private:
    // Offsets from RSP, which is aligned to a cache line. Scalar slots come first.
    struct Frame {
        Index caller_stack = 0;
        Index vector_slots = 0;
        Index scratch = 0;
        Index bytes = 0;  // 0 if the kernel needs no stack memory.
    };

    // An open loop or branch.
    struct Block {
        Xbyak::Label body;
        Xbyak::Label end;
    };

    // lowering.cpp
    static Frame lay_out_frame(const Program& program);
    [[nodiscard]] std::vector<Xbyak::Reg64> registers_to_save() const;
    void enter_frame();
    void lower(const Instruction& instruction);
    Xbyak::RegRip pooled(const std::vector<std::uint32_t>& words, int bytes);
    void emit_pool();
    void pad_to(std::size_t alignment);
    [[nodiscard]] Xbyak::Address slot(Index number, Bank bank) const;

    // scalars.cpp
    void lower_scalar(const Instruction& instruction);
    void add_number(const Xbyak::Reg64& out, const Xbyak::Reg64& value, Index number);
    void arithmetic(const Instruction& instruction);
    void branch(const Instruction& condition, bool outcome, const Xbyak::Label& target);
    void control(const Instruction& instruction);

    // vectors.cpp
    void lower_vector(const Instruction& instruction);
    void multiply_add(Reg out, Reg a, Reg b, Reg addend);
    void broadcast(const Instruction& instruction);
    void dot_part(const Instruction& instruction);
    void dot(const Instruction& instruction);
    bool fuse_broadcast(std::span<const Instruction> next);

    const Program& program_;
    Frame frame_;
    std::deque<Block> blocks_;
    int constant_bytes_;
    std::vector<std::uint32_t> constants_;
    int pool_alignment_ = 0;
    Xbyak::Label pool_;
};

// The back end of a subclass of Lowering, which also has `vector_registers` and `temporaries`.
template <class InstructionSet>
class BackendOf final : public Backend {
public:
    [[nodiscard]] const RegisterFile& registers() const override { return registers_; }

    [[nodiscard]] Needs needs(const Instruction& instruction) const override {
        return {.temporaries = InstructionSet::temporaries(instruction)};
    }

    [[nodiscard]] MachineCode lower(const Program& program) const override {
        try {
            return InstructionSet(program).run();
        } catch (const Xbyak::Error& error) {
            internal_error(text("cannot encode an x86-64 instruction: {}", error.what()));
        }
    }

private:
    RegisterFile registers_ = Lowering::register_file(InstructionSet::vector_registers);
};

}  // namespace lanewise::jit::x86
