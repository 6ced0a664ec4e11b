#include "cpu/jit/ir.hpp"

#include <bit>

#include "core/fail.hpp"
#include "cpu/jit/atoms.hpp"

namespace lanewise::jit {
namespace {

const char* symbol_of(Compare compare) {
    constexpr std::array symbols{"==", "!=", "<", "<=", ">", ">="};
    return symbols.at(static_cast<std::size_t>(compare));
}

std::string register_text(Reg reg) {
    return text("{}{}", reg.bank == Bank::scalar ? 'r' : 'v', reg.id);
}

std::string registers_text(std::span<const Reg> registers) {
    std::string result;
    for (const Reg reg : registers) {
        if (reg) result += (result.empty() ? "" : ", ") + register_text(reg);
    }
    return result;
}

std::string bits_text(std::uint32_t bits) {
    return text("{:#010x} ({})", bits, std::bit_cast<float>(bits));
}

std::string address_text(const Instruction& instruction) {
    std::string result = "[" + register_text(instruction.base);
    if (instruction.index) result += " + " + register_text(instruction.index);
    if (instruction.offset > 0) result += text(" + {}", instruction.offset);
    if (instruction.offset < 0) result += " - " + std::to_string(instruction.offset).substr(1);
    return result + "]";
}

// All that follows the operation's name.
std::string operands_text(const Instruction& instruction) {
    const auto& in = instruction.in;
    const Index immediate = instruction.immediate;
    const int count = instruction.count;
    std::string inputs = registers_text(in);
    std::string address = instruction.base ? address_text(instruction) : "";
    const std::string second = in[1] ? register_text(in[1]) : std::to_string(immediate);
    const std::string type =
        text("{}{}", name_of(instruction.type), instruction.converts ? " as f32" : "");
    std::string test =
        text("{} {} {}", register_text(in[0]), symbol_of(instruction.compare), second);

    switch (instruction.op) {
        case Op::scratch:
        case Op::table:
        case Op::set: return std::to_string(immediate);
        case Op::scalar_add:
        case Op::scalar_subtract:
        case Op::scalar_multiply:
        case Op::scalar_and:
        case Op::scalar_minimum:
        case Op::scalar_maximum:
        case Op::scalar_shift_right:
        case Op::shift_left:
        case Op::shift_right_logical:
        case Op::shift_right: return text("{}, {}", register_text(in[0]), second);
        case Op::scalar_load: return text("{} bytes {}", count, address);
        case Op::scalar_store: return text("{} bytes {}, {}", count, address, inputs);
        case Op::loop:
        case Op::end_loop:
        case Op::when: return test;
        case Op::load: return text("{} x {} {}", count, type, address);
        case Op::store:
            return text("{} x {} {}, {}{}", count, type, address, inputs,
                        instruction.streams ? ", streamed" : "");
        case Op::broadcast: return text("{} {}", type, address);
        case Op::prefetch: return text("L{} {}", immediate, address);
        case Op::splat: return bits_text(static_cast<std::uint32_t>(immediate));
        case Op::keep_first:
        case Op::interleave_even:
        case Op::interleave_odd: return text("{}, {}", count, inputs);
        case Op::select:
            return text("{}{} ? {} : {}", instruction.type == s32 ? "s32 " : "", test,
                        register_text(in[2]), register_text(in[3]));
        case Op::dot_load_quad: return address;
        case Op::dot_part:
            return text("{} {} of {} {}", name_of(instruction.dot), immediate, type, inputs);
        case Op::dot:
            return text("{}{} {} + {}{} . {}", name_of(instruction.dot),
                        immediate == as_matrices ? " matrices" : "", register_text(in[0]), second,
                        immediate < 0 ? "" : text("[{}]", immediate), register_text(in[2]));
        case Op::spill: return text("slot {}, {}", immediate, inputs);
        case Op::reload: return text("slot {}", immediate);
        default: return inputs;
    }
}

std::string instruction_text(const Instruction& instruction) {
    std::string line = instruction.out ? register_text(instruction.out) + " = " : "";
    line += name_of(instruction.op);
    if (const std::string operands = operands_text(instruction); !operands.empty()) {
        line += " " + operands;
    }
    if (instruction.temporaries[0]) line += " using " + registers_text(instruction.temporaries);
    return line;
}

}  // namespace

const char* name_of(Op op) {
    switch (op) {
        case Op::arguments: return "arguments";
        case Op::scratch: return "scratch";
        case Op::set: return "set";
        case Op::scalar_copy: return "scalar_copy";
        case Op::scalar_add: return "scalar_add";
        case Op::scalar_subtract: return "scalar_subtract";
        case Op::scalar_multiply: return "scalar_multiply";
        case Op::scalar_and: return "scalar_and";
        case Op::scalar_minimum: return "scalar_minimum";
        case Op::scalar_maximum: return "scalar_maximum";
        case Op::scalar_shift_right: return "scalar_shift_right";
        case Op::scalar_load: return "scalar_load";
        case Op::scalar_store: return "scalar_store";
        case Op::loop: return "loop";
        case Op::end_loop: return "end_loop";
        case Op::when: return "when";
        case Op::end_when: return "end_when";
        case Op::load: return "load";
        case Op::store: return "store";
        case Op::broadcast: return "broadcast";
        case Op::prefetch: return "prefetch";
        case Op::splat: return "splat";
        case Op::splat_scalar: return "splat_scalar";
        case Op::table: return "table";
        case Op::copy: return "copy";
        case Op::permute: return "permute";
        case Op::keep_first: return "keep_first";
        case Op::permute_bytes: return "permute_bytes";
        case Op::interleave_even: return "interleave_even";
        case Op::interleave_odd: return "interleave_odd";
        case Op::add: return "add";
        case Op::subtract: return "subtract";
        case Op::multiply: return "multiply";
        case Op::divide: return "divide";
        case Op::sqrt: return "sqrt";
        case Op::fma: return "fma";
        case Op::maximum: return "maximum";
        case Op::at_least: return "at_least";
        case Op::at_most: return "at_most";
        case Op::round: return "round";
        case Op::scale_by_pow2: return "scale_by_pow2";
        case Op::select: return "select";
        case Op::to_f32: return "to_f32";
        case Op::to_s32: return "to_s32";
        case Op::to_s32_in_range: return "to_s32_in_range";
        case Op::from_f16: return "from_f16";
        case Op::to_f16: return "to_f16";
        case Op::to_bf16: return "to_bf16";
        case Op::integer_add: return "integer_add";
        case Op::integer_subtract: return "integer_subtract";
        case Op::integer_multiply: return "integer_multiply";
        case Op::integer_minimum: return "integer_minimum";
        case Op::integer_maximum: return "integer_maximum";
        case Op::byte_maximum: return "byte_maximum";
        case Op::bit_and: return "bit_and";
        case Op::bit_or: return "bit_or";
        case Op::bit_xor: return "bit_xor";
        case Op::bit_select: return "bit_select";
        case Op::shift_left: return "shift_left";
        case Op::shift_right: return "shift_right";
        case Op::shift_right_logical: return "shift_right_logical";
        case Op::shift_left_by: return "shift_left_by";
        case Op::dot_load_quad: return "dot_load_quad";
        case Op::dot_part: return "dot_part";
        case Op::dot: return "dot";
        case Op::spill: return "spill";
        case Op::reload: return "reload";
    }
    internal_error("an operation has no name");
}

const char* name_of(Dot dot) {
    constexpr std::array names{"f32",   "f16",   "bf16",  "s16",      "s8_s8",   "u8_u8",
                               "u8_s8", "s8_u8", "u7_s8", "s8_split", "u8_split"};
    return names.at(static_cast<std::size_t>(dot));
}

std::string to_string(const Program& program) {
    std::string listing;
    for (const Constant& constant : program.constants) {
        listing +=
            text("{} = constant {}\n", register_text(constant.reg),
                 constant.table < 0 ? bits_text(constant.bits) : text("table {}", constant.table));
    }
    for (std::size_t number = 0; number < program.tables.size(); ++number) {
        listing += text("table {} =", number);
        for (const std::uint32_t word : program.tables[number]) listing += text(" {:#x}", word);
        listing += "\n";
    }
    std::size_t depth = 0;
    for (const Instruction& instruction : program.instructions) {
        const Op op = instruction.op;
        if (op == Op::end_loop || op == Op::end_when) --depth;
        listing += std::string(4 * depth, ' ') + instruction_text(instruction) + "\n";
        if (op == Op::loop || op == Op::when) ++depth;
    }
    return listing;
}

}  // namespace lanewise::jit
