#include "gpu/ir/printer.hpp"

#include <bit>
#include <cmath>

#include "core/fail.hpp"

namespace lanewise::gpu {
namespace {

const char* type_name(Type type) {
    if (type == Type::f32) return "float";
    return type == Type::i32 ? "uint" : "ulong";
}

const char* infix_of(Op op) {
    switch (op) {
        case Op::add: return "+";
        case Op::subtract: return "-";
        case Op::multiply: return "*";
        case Op::divide: return "/";
        case Op::remainder: return "%";
        case Op::bit_and: return "&";
        case Op::bit_or: return "|";
        case Op::bit_xor: return "^";
        case Op::shift_left: return "<<";
        case Op::equal: return "==";
        case Op::not_equal: return "!=";
        default: return nullptr;
    }
}

}  // namespace

std::string entry_of(const Kernel& kernel) { return "lanewise_" + kernel.name; }

std::string Printer::term(const Operand& operand) {
    if (!operand.is_constant()) return text("r{}", operand.number);
    const auto bits = static_cast<std::uint32_t>(operand.bits);
    if (operand.type == Type::i32) return text("{}u", bits);
    if (operand.type == Type::i64) return text("{}ul", static_cast<std::uint64_t>(operand.bits));
    const auto value = std::bit_cast<float>(bits);
    return std::isfinite(value) ? text("{:#.9g}f", value) : text("as_float({:#x}u)", bits);
}

std::string Printer::signed_term(const Operand& operand) {
    if (operand.type == Type::f32) return term(operand);
    return (operand.type == Type::i32 ? "(int)" : "(long)") + term(operand);
}

std::string Printer::each(std::span<const Operand> operands, std::string_view pattern,
                          std::string_view separator, int first) {
    std::string list;
    for (int i = 0; i < std::ssize(operands); ++i) {
        if (i > 0) list += separator;
        list += text(fmt::runtime(pattern), term(operands[i]), first + i, "xyzw"[i % 4]);
    }
    return list;
}

std::string Printer::data_type(int unit, int count) {
    expect(unit == 1 || unit == 2 || unit == 4, "a message's unit must fit a register");
    const std::string scalar = std::array{"uchar", "ushort", "uint"}[unit / 2];
    return count == 1 ? scalar : scalar + std::to_string(count);
}

std::string Printer::address_of(const Message& message) const {
    const bool shared = message.parameter == shared_memory;
    return text("({} + {})", shared ? "shared" : kernel_.parameters[message.parameter].name(),
                signed_term(message.offset));
}

std::string Printer::expression(const Instruction& instruction) {
    const std::vector<Operand>& in = instruction.operands;
    const Type type = instruction.results.front().type;
    const auto call = [&](const char* function) {
        return text("{}({})", function, each(in, "{0}", ", "));
    };
    const auto signed_infix = [&](const char* symbol) {
        return text("{} {} {}", signed_term(in[0]), symbol, signed_term(in[1]));
    };
    if (const char* symbol = infix_of(instruction.op)) {
        return text("{} {} {}", term(in[0]), symbol, term(in[1]));
    }
    switch (instruction.op) {
        case Op::lane_id: return call("lane_id");
        case Op::sub_group_id: return call("sub_group_id");
        case Op::group_id: return call("group_id");
        case Op::copy: return term(in[0]);
        case Op::bit_cast: return call(type == Type::f32 ? "as_float" : "as_uint");
        case Op::resize:
        case Op::to_f32: return text("({}){}", type_name(type), signed_term(in[0]));
        case Op::minimum: return text("min({}, {})", signed_term(in[0]), signed_term(in[1]));
        case Op::shift_right: return signed_infix(">>");
        case Op::less: return signed_infix("<");
        case Op::less_equal: return signed_infix("<=");
        case Op::select: return text("{} ? {} : {}", term(in[0]), term(in[1]), term(in[2]));
        case Op::fma: return call("fma");
        case Op::sqrt: return call("sqrt");
        case Op::round: return call("rint");
        case Op::scale: return text("ldexp({}, {})", term(in[0]), signed_term(in[1]));
        case Op::to_i32: return call("to_i32");
        case Op::decode_f16: return call("decode_f16");
        case Op::encode_f16: return call("encode_f16");
        case Op::encode_bf16: return call("encode_bf16");
        case Op::shuffle: return call("from_lane");
        default: internal_error("an instruction has no expression");
    }
}

std::string Printer::masked(const Instruction& instruction) const {
    const Message& message = kernel_.messages[instruction.detail];
    const bool loads = !instruction.results.empty();
    std::string sent = send(message, loads ? instruction.results : instruction.operands);

    // An async copy delivers its zeros by itself.
    const bool fills = message.type.kind == MessageKind::async_copy && message.zero_fill;
    if (fills || (message.mask.is_constant() && message.mask.bits != 0)) return "{ " + sent + " }";
    sent = text("if ({}) {{ {} }}", term(message.mask), sent);
    return loads ? each(instruction.results, "{0} = ", "") + "0; " + sent : sent;
}

std::string Printer::statement(const Instruction& instruction) const {
    const std::vector<Operand>& in = instruction.operands;
    switch (instruction.op) {
        case Op::message: return masked(instruction);
        case Op::matrix: return "{ " + multiply(instruction) + " }";
        case Op::commit: return "commit_copies();";
        case Op::wait: return text("wait_for_copies<{}>();", instruction.detail);
        case Op::barrier: return "group_barrier();";
        case Op::loop:
            return text("for ({0} = {1}; {2} < {3}; ++{0}) {{", term(instruction.results[0]),
                        term(in[0]), signed_term(instruction.results[0]), signed_term(in[1]));
        case Op::when: return text("if ({}) {{", term(in[0]));
        case Op::end: return "}";
        default: return text("{} = {};", term(instruction.results[0]), expression(instruction));
    }
}

std::string Printer::declarations() const {
    std::vector<bool> written(kernel_.registers.size());
    for (const Instruction& instruction : kernel_.instructions) {
        for (const Operand& result : instruction.results) written[result.number] = true;
    }
    constexpr std::size_t per_line = 12;
    std::string lines;
    for (const Type type : {Type::i32, Type::i64, Type::f32}) {
        std::vector<Operand> used;
        for (int number = 0; number < std::ssize(written); ++number) {
            if (written[number] && kernel_.registers[number] == type)
                used.push_back({type, number});
        }
        for (std::size_t i = 0; i < used.size(); i += per_line) {
            const auto some = std::span(used).subspan(i, std::min(per_line, used.size() - i));
            lines += text("    {} {};\n", type_name(type), each(some, "{0}", ", "));
        }
    }
    return lines;
}

std::string Printer::print() {
    std::string source = heading() + declarations() + aliases();
    std::size_t depth = 1;
    for (const Instruction& instruction : kernel_.instructions) {
        if (instruction.op == Op::end) --depth;
        source.append(4 * depth, ' ').append(statement(instruction)) += '\n';
        if (instruction.op == Op::loop || instruction.op == Op::when) ++depth;
    }
    return source + "}\n";
}

}  // namespace lanewise::gpu
