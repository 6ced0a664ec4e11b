#include "cpu/jit/arm/lowering.hpp"

#include <bit>
#include <utility>

#include "core/fail.hpp"
#include "cpu/jit/atoms.hpp"

namespace lanewise::jit::arm {
namespace {

// By the logarithm of the size.
constexpr std::array<Form, 4> loads{"ldrb w{}, [x{}, #{}]", "ldrh w{}, [x{}, #{}]",
                                    "ldr w{}, [x{}, #{}]", "ldr x{}, [x{}, #{}]"};
constexpr std::array<Form, 4> stores{"strb w{}, [x{}, #{}]", "strh w{}, [x{}, #{}]",
                                     "str w{}, [x{}, #{}]", "str x{}, [x{}, #{}]"};

struct Jumps {
    Form if_true;
    Form if_false;
};

Jumps jumps(Compare compare) {
    switch (compare) {
        case Compare::equal: return {"b.eq .{:+}", "b.ne .{:+}"};
        case Compare::not_equal: return {"b.ne .{:+}", "b.eq .{:+}"};
        case Compare::less: return {"b.lt .{:+}", "b.ge .{:+}"};
        case Compare::less_equal: return {"b.le .{:+}", "b.gt .{:+}"};
        case Compare::greater: return {"b.gt .{:+}", "b.le .{:+}"};
        case Compare::greater_equal: return {"b.ge .{:+}", "b.lt .{:+}"};
    }
    internal_error("unknown comparison");
}

}  // namespace

std::vector<int> scalar_registers() {
    std::vector<int> registers;
    for (int id = 0; id < frame_pointer; ++id) {
        if (id < anchor_register || id > 18) registers.push_back(id);
    }
    return registers;
}

Selection::Selection(const Instruction& instruction)
    : of_integers(instruction.type == s32),
      compare(instruction.compare),
      a(instruction.in[0].id),
      b(instruction.in[1].id),
      if_true(instruction.in[2].id),
      if_false(instruction.in[3].id) {
    if (compare == Compare::not_equal) {
        compare = Compare::equal;
        std::swap(if_true, if_false);
    } else if (compare == Compare::less || compare == Compare::less_equal) {
        compare = compare == Compare::less ? Compare::greater : Compare::greater_equal;
        std::swap(a, b);
    }
}

std::size_t Selection::form() const {
    const std::size_t first = of_integers ? 3 : 0;
    if (compare == Compare::equal) return first;
    return first + (compare == Compare::greater ? 1 : 2);
}

Lowering::Lowering(const Program& program) : program_(program), frame_(program) {
    frame_.enter(*this);
}

MachineCode Lowering::finish_kernel() {
    frame_.leave(*this);
    return finish();
}

std::vector<Instruction> Lowering::instructions() const {
    std::vector<Instruction> result = program_.instructions;
    for (Instruction& instruction : result) {
        if (instruction.op != Op::spill && instruction.op != Op::reload) continue;
        const bool spill = instruction.op == Op::spill;
        const Bank bank = spill ? instruction.in[0].bank : instruction.out.bank;
        if (bank == Bank::scalar) {
            instruction.op = spill ? Op::scalar_store : Op::scalar_load;
            instruction.count = 8;
        } else {
            instruction.op = spill ? Op::store : Op::load;
            instruction.count = program_.lanes;
        }
        instruction.base = {stack_pointer, Bank::scalar};
        instruction.offset = frame_.slot(bank, instruction.immediate);
    }
    return result;
}

void Lowering::lower_scalar(const Instruction& instruction) {
    const int out = instruction.out.id;
    const int in = instruction.in[0].id;
    const Location location = location_of(instruction);
    const auto size = std::countr_zero(static_cast<unsigned>(instruction.count));
    switch (instruction.op) {
        case Op::arguments:
            if (out != 0) emit("mov x{}, x{}", out, 0);
            break;
        case Op::scalar_copy:
            if (out != in) emit("mov x{}, x{}", out, in);
            break;
        case Op::scratch: add(out, stack_pointer, frame_.scratch() + instruction.immediate); break;
        case Op::set: set(out, instruction.immediate); break;
        case Op::scalar_add:
        case Op::scalar_subtract:
        case Op::scalar_and:
        case Op::scalar_minimum:
        case Op::scalar_maximum:
        case Op::scalar_multiply: arithmetic(instruction); break;
        case Op::scalar_shift_right:
            emit("asr x{}, x{}, #{}", out, in, instruction.immediate);
            break;
        case Op::scalar_load: access(loads.at(size), {out}, location); break;
        case Op::scalar_store: access(stores.at(size), {in}, location); break;
        case Op::prefetch:
            access(instruction.immediate == 1 ? Form("prfm pldl1keep, [x{}, #{}]")
                                              : Form("prfm pldl2keep, [x{}, #{}]"),
                   {}, location);
            break;
        case Op::loop:
        case Op::when: begin_block(instruction); break;
        case Op::end_loop:
        case Op::end_when: end_block(instruction); break;
        default: internal_error(text("no AArch64 code for {}", name_of(instruction.op)));
    }
    if (instruction.out) scalar_changed(out);
}

void Lowering::add_product(const DotForms& forms, int sum, const Instruction& dot) {
    const int a = dot.in[1].id;
    const int b = dot.in[2].id;
    if (dot.immediate == as_matrices) return emit(forms.as_matrices.value(), sum, a, b);
    if (dot.immediate >= 0) return emit(forms.by_lane, sum, b, a, dot.immediate);
    return dot.dot == Dot::s8_u8 ? emit(forms.whole, sum, b, a) : emit(forms.whole, sum, a, b);
}

void Lowering::arithmetic(const Instruction& instruction) {
    const int out = instruction.out.id;
    const int in = instruction.in[0].id;
    const bool adds = instruction.op == Op::scalar_add;
    if (instruction.op == Op::scalar_multiply) {
        emit("mul x{}, x{}, x{}", out, in, second_operand(instruction));
    } else if (instruction.op == Op::scalar_and) {
        emit("and x{}, x{}, x{}", out, in, second_operand(instruction));
    } else if (instruction.op == Op::scalar_minimum || instruction.op == Op::scalar_maximum) {
        const int other = second_operand(instruction);
        emit("cmp x{}, x{}", in, other);
        emit(instruction.op == Op::scalar_minimum ? Form("csel x{}, x{}, x{}, lt")
                                                  : Form("csel x{}, x{}, x{}, gt"),
             out, in, other);
    } else if (instruction.in[1]) {
        emit(adds ? Form("add x{}, x{}, x{}") : Form("sub x{}, x{}, x{}"), out, in,
             instruction.in[1].id);
    } else {
        add(out, in, adds ? instruction.immediate : difference(0, instruction.immediate));
    }
}

// The register that holds in[1], or the immediate that stands for it.
int Lowering::second_operand(const Instruction& instruction) {
    if (instruction.in[1]) return instruction.in[1].id;
    set(spare_register, instruction.immediate);
    return spare_register;
}

void Lowering::compare(const Instruction& instruction) {
    if (!instruction.in[1] && table::imm12.holds(instruction.immediate)) {
        emit("cmp x{}, #{}", instruction.in[0].id, instruction.immediate);
    } else {
        emit("cmp x{}, x{}", instruction.in[0].id, second_operand(instruction));
    }
}

void Lowering::begin_block(const Instruction& instruction) {
    compare(instruction);
    blocks_.push_back({position(), jumps(instruction.compare).if_false});
    emit(blocks_.back().form, 0);
    forget_anchor();
}

void Lowering::end_block(const Instruction& instruction) {
    const Block block = blocks_.back();
    blocks_.pop_back();
    if (instruction.op == Op::end_loop) {
        compare(instruction);
        emit(jumps(instruction.compare).if_true, block.jump + 4 - position());
    }
    rewrite(block.jump, block.form, {position() - block.jump});
    forget_anchor();
}

}  // namespace lanewise::jit::arm
