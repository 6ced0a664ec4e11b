// Scalar operations, addresses and control flow.

#include <utility>

#include "cpu/jit/x86/lowering.hpp"

namespace lanewise::jit::x86 {
namespace {

// The unit in which decoded instructions are cached.
constexpr std::size_t fetch_block = 32;

Xbyak::Reg64 scalar(Reg reg) { return Xbyak::Reg64(reg.id); }

// Whether an instruction can hold this number; the CPU extends its sign.
bool is_short(Index number) { return std::in_range<std::int32_t>(number); }

Index negated(Index number) { return static_cast<Index>(-static_cast<std::uint64_t>(number)); }

Compare opposite(Compare compare) {
    using enum Compare;
    constexpr std::array opposites{not_equal, equal, greater_equal, greater, less_equal, less};
    return opposites.at(static_cast<std::size_t>(compare));
}

bool is_innermost(const Instruction* loop) {
    const Instruction* next = loop + 1;
    while (next->op != Op::loop && next->op != Op::end_loop) ++next;
    return next->op == Op::end_loop;
}

}  // namespace

Xbyak::RegExp Lowering::address(const Instruction& instruction) {
    const Index offset = instruction.offset;
    Xbyak::RegExp result = scalar(instruction.base) + static_cast<std::size_t>(offset);
    if (!is_short(offset) || !is_short(offset + cache_line)) {
        mov(rax, static_cast<std::uint64_t>(offset));
        add(rax, scalar(instruction.base));
        result = rax;
    }
    return instruction.index ? result + scalar(instruction.index) : result;
}

void Lowering::lower_scalar(const Instruction& instruction) {
    const Index immediate = instruction.immediate;
    const int bits = 8 * instruction.count;
    if (instruction.op == Op::spill) {
        return mov(slot(immediate, Bank::scalar), scalar(instruction.in[0]));
    }
    if (instruction.op == Op::scalar_store) {
        return mov(ptr[address(instruction)], scalar(instruction.in[0]).changeBit(bits));
    }

    const Xbyak::Reg64 out = scalar(instruction.out);
    switch (instruction.op) {
        case Op::arguments: return add_number(out, rdi, 0);
        case Op::scratch: return add_number(out, rsp, frame_.scratch + immediate);
        case Op::set:
            if (immediate == 0) return xor_(out.cvt32(), out.cvt32());
            return mov(out, static_cast<std::uint64_t>(immediate));
        case Op::scalar_copy: return add_number(out, scalar(instruction.in[0]), 0);
        case Op::scalar_add:
        case Op::scalar_subtract:
        case Op::scalar_and:
        case Op::scalar_minimum:
        case Op::scalar_maximum:
        case Op::scalar_multiply: return arithmetic(instruction);
        case Op::scalar_shift_right:
            add_number(out, scalar(instruction.in[0]), 0);
            return sar(out, static_cast<int>(immediate));
        case Op::scalar_load:
            if (bits >= 32) return mov(out.changeBit(bits), ptr[address(instruction)]);
            return movzx(out.cvt32(), (bits == 8 ? byte : word)[address(instruction)]);
        case Op::reload: return mov(out, slot(immediate, Bank::scalar));
        default: internal_error("a vector operation has scalar operands");
    }
}

void Lowering::add_number(const Xbyak::Reg64& out, const Xbyak::Reg64& value, Index number) {
    if (number == 0) {
        if (out != value) mov(out, value);
    } else if (!is_short(number)) {
        mov(rax, static_cast<std::uint64_t>(number));
        lea(out, ptr[value + rax]);
    } else if (out == value) {
        add(out, static_cast<std::uint32_t>(number));
    } else {
        lea(out, ptr[value + static_cast<std::size_t>(number)]);
    }
}

void Lowering::arithmetic(const Instruction& instruction) {
    const Op op = instruction.op;
    const Index immediate = instruction.immediate;
    const Xbyak::Reg64 out = scalar(instruction.out);
    Xbyak::Reg64 a = scalar(instruction.in[0]);
    Xbyak::Reg64 b = instruction.in[1] ? scalar(instruction.in[1]) : rax;
    if (!instruction.in[1]) {
        if (op == Op::scalar_add) return add_number(out, a, immediate);
        if (op == Op::scalar_subtract) return add_number(out, a, negated(immediate));
        if (op == Op::scalar_multiply && is_short(immediate))
            return imul(out, a, static_cast<int>(immediate));
        mov(rax, static_cast<std::uint64_t>(immediate));
    }

    if (out == b && out != a) {
        if (op == Op::scalar_subtract) {
            neg(out);
            return add(out, a);
        }
        std::swap(a, b);
    }
    if (op == Op::scalar_add) return out == a ? add(out, b) : lea(out, ptr[a + b]);
    add_number(out, a, 0);
    switch (op) {
        case Op::scalar_subtract: return sub(out, b);
        case Op::scalar_multiply: return imul(out, b);
        case Op::scalar_and: return and_(out, b);
        default: cmp(out, b); return op == Op::scalar_minimum ? cmovg(out, b) : cmovl(out, b);
    }
}

// Jumps if the test has this outcome. Since their fix for an erratum, Skylake's cores do not cache
// a block in which a fused compare and jump crosses or touches the end, so such a pair is moved on.
void Lowering::branch(const Instruction& condition, bool outcome, const Xbyak::Label& target) {
    const Index immediate = condition.immediate;
    const Xbyak::Reg64 a = scalar(condition.in[0]);
    const bool in_register = condition.in[1] || !is_short(immediate);
    if (in_register && !condition.in[1]) mov(rax, static_cast<std::uint64_t>(immediate));
    const auto compare = [&] {
        if (in_register) return cmp(a, condition.in[1] ? scalar(condition.in[1]) : rax);
        return immediate == 0 ? test(a, a) : cmp(a, static_cast<std::uint32_t>(immediate));
    };

    constexpr std::size_t jump_bytes = 6;
    const std::size_t start = getSize();
    compare();
    if (start / fetch_block != (getSize() + jump_bytes) / fetch_block) {
        setSize(start);
        pad_to(fetch_block);
        compare();
    }
    switch (outcome ? condition.compare : opposite(condition.compare)) {
        case Compare::equal: return je(target, T_NEAR);
        case Compare::not_equal: return jne(target, T_NEAR);
        case Compare::less: return jl(target, T_NEAR);
        case Compare::less_equal: return jle(target, T_NEAR);
        case Compare::greater: return jg(target, T_NEAR);
        case Compare::greater_equal: return jge(target, T_NEAR);
    }
}

void Lowering::control(const Instruction& instruction) {
    const Op op = instruction.op;
    if (op == Op::loop || op == Op::when) {
        Block& block = blocks_.emplace_back();
        branch(instruction, false, block.end);
        if (op == Op::loop && is_innermost(&instruction)) pad_to(fetch_block);
        if (op == Op::loop) L(block.body);
    } else {
        if (op == Op::end_loop) branch(instruction, true, blocks_.back().body);
        L(blocks_.back().end);
        blocks_.pop_back();
    }
}

}  // namespace lanewise::jit::x86
