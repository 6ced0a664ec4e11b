// The outline of a kernel: prologue, instructions, epilogue and pool.

#include "cpu/jit/x86/lowering.hpp"

#include <algorithm>
#include <numeric>

namespace lanewise::jit::x86 {
namespace {

using Xbyak::Operand;

constexpr std::array<int, 8> caller_saved{Operand::RDI, Operand::RSI, Operand::RDX, Operand::RCX,
                                          Operand::R8,  Operand::R9,  Operand::R10, Operand::R11};

// RBP, R12 and R13 come last because addresses based on them can take a byte more.
constexpr std::array<int, 6> callee_saved{Operand::RBX, Operand::R14, Operand::R15,
                                          Operand::RBP, Operand::R12, Operand::R13};

constexpr Index page_bytes = 4096;

// Keeps Xbyak from making its buffer executable.
struct PlainMemory final : Xbyak::Allocator {
    [[nodiscard]] bool useProtect() const override { return false; }

    // Xbyak's own report of a failure would pass for an instruction that it cannot encode.
    std::uint8_t* alloc(std::size_t bytes) override {
        std::uint8_t* const memory = Allocator::alloc(bytes);
        if (memory == nullptr) throw std::bad_alloc();
        return memory;
    }
};

PlainMemory* plain_memory() {
    static auto* const allocator = new PlainMemory;  // Never destroyed, like the targets.
    return allocator;
}

std::size_t likely_bytes(const Program& program) { return 256 + 8 * program.instructions.size(); }

}  // namespace

RegisterFile Lowering::register_file(int vectors) {
    RegisterFile file{.scalars = {caller_saved.begin(), caller_saved.end()},
                      .vectors = std::vector<int>(static_cast<std::size_t>(vectors))};
    file.scalars.insert(file.scalars.end(), callee_saved.begin(), callee_saved.end());
    std::iota(file.vectors.begin(), file.vectors.end(), 0);
    return file;
}

Lowering::Lowering(const Program& program, int constant_bytes)
    : CodeGenerator(likely_bytes(program), Xbyak::AutoGrow, plain_memory()),
      program_(program),
      frame_(lay_out_frame(program)),
      constant_bytes_(constant_bytes) {}

MachineCode Lowering::run() {
    std::vector<Xbyak::Reg64> saved = registers_to_save();
    for (const Xbyak::Reg64& reg : saved) push(reg);
    if (frame_.bytes > 0) enter_frame();
    prepare();

    for (std::span next(program_.instructions); !next.empty();) {
        const bool fused = fuse_broadcast(next);
        if (!fused) lower(next.front());
        next = next.subspan(fused ? 2 : 1);
    }

    // Nothing else orders such stores before the one that tells another thread of them.
    if (std::ranges::any_of(program_.instructions, &Instruction::streams)) sfence();
    if (frame_.bytes > 0) mov(rsp, ptr[rsp + frame_.caller_stack]);
    for (; !saved.empty(); saved.pop_back()) pop(saved.back());
    vzeroupper();
    ret();

    const std::size_t instruction_bytes = getSize();
    if (!constants_.empty()) emit_pool();
    ready();
    return {{getCode(), getCurr()}, instruction_bytes};
}

Lowering::Frame Lowering::lay_out_frame(const Program& program) {
    if (program.scalar_slots == 0 && program.vector_slots == 0 && program.scratch_bytes == 0) {
        return {};
    }
    Frame frame;
    frame.caller_stack = Index{8} * program.scalar_slots;
    frame.vector_slots = round_up(frame.caller_stack + 8, cache_line);
    frame.scratch =
        round_up(frame.vector_slots + Index{4} * program.lanes * program.vector_slots, cache_line);
    frame.bytes = round_up(frame.scratch + program.scratch_bytes, cache_line);
    return frame;
}

std::vector<Xbyak::Reg64> Lowering::registers_to_save() const {
    std::array<bool, 16> written{};
    for (const Instruction& instruction : program_.instructions) {
        const Reg out = instruction.out;
        if (out && out.bank == Bank::scalar) written.at(out.id) = true;
    }
    std::vector<Xbyak::Reg64> saved;
    for (const int id : callee_saved) {
        if (written.at(id)) saved.emplace_back(id);
    }
    return saved;
}

// Touches each page on the way down, so that a large frame cannot jump the stack's guard page.
void Lowering::enter_frame() {
    mov(rax, rsp);
    and_(rsp, static_cast<std::uint32_t>(-cache_line));
    Index left = frame_.bytes;
    for (; left > page_bytes; left -= page_bytes) {
        sub(rsp, page_bytes);
        mov(ptr[rsp], rax);
    }
    sub(rsp, static_cast<std::uint32_t>(left));
    if (frame_.caller_stack > 0) mov(ptr[rsp], rax);
    mov(ptr[rsp + frame_.caller_stack], rax);
}

Xbyak::Address Lowering::slot(Index number, Bank bank) const {
    if (bank == Bank::scalar) return ptr[rsp + 8 * number];
    return ptr[rsp + frame_.vector_slots + 4 * number * program_.lanes];
}

void Lowering::lower(const Instruction& instruction) {
    switch (instruction.op) {
        case Op::loop:
        case Op::end_loop:
        case Op::when:
        case Op::end_when: return control(instruction);
        case Op::prefetch:
            return instruction.immediate == 1 ? prefetcht0(ptr[address(instruction)])
                                              : prefetcht1(ptr[address(instruction)]);
        default:
            const Reg value = instruction.out ? instruction.out : instruction.in[0];
            return value.bank == Bank::scalar ? lower_scalar(instruction)
                                              : lower_vector(instruction);
    }
}

Xbyak::RegRip Lowering::constant(std::uint32_t bits) { return pooled({bits}, constant_bytes_); }

Xbyak::RegRip Lowering::pattern(const std::vector<std::uint32_t>& words) {
    return pooled(words, 4 * program_.lanes);
}

// Each entry is aligned to its size.
Xbyak::RegRip Lowering::pooled(const std::vector<std::uint32_t>& words, int bytes) {
    std::vector<std::uint32_t> entry;
    while (4 * std::ssize(entry) < bytes) entry.insert(entry.end(), words.begin(), words.end());
    const Index size = std::ssize(entry);
    Index start = 0;
    while (start + size <= std::ssize(constants_) &&
           !std::equal(entry.begin(), entry.end(), constants_.begin() + start)) {
        start += size;
    }
    if (start + size > std::ssize(constants_)) {
        start = round_up(std::ssize(constants_), size);
        constants_.resize(start);
        constants_.insert(constants_.end(), entry.begin(), entry.end());
    }
    pool_alignment_ = std::max(pool_alignment_, bytes);
    return rip + pool_ + 4 * start;
}

void Lowering::emit_pool() {
    pad_to(static_cast<std::size_t>(pool_alignment_));
    L(pool_);
    for (const std::uint32_t bits : constants_) dd(bits);
}

// The code is assumed to start on a cache line.
void Lowering::pad_to(std::size_t alignment) { nop(-getSize() % alignment); }

}  // namespace lanewise::jit::x86
