#include "gpu/ir/ir.hpp"

#include <bit>

#include "core/text.hpp"

namespace lanewise::gpu {
namespace {

std::string_view name_of(Type type) {
    constexpr std::array names{"i32", "i64", "f32"};
    return names.at(static_cast<std::size_t>(type));
}

std::string operand_text(const Operand& operand) {
    if (!operand.is_constant()) return text("r{}", operand.number);
    if (operand.type != Type::f32) return std::to_string(operand.bits);
    return text("{}f", std::bit_cast<float>(static_cast<std::uint32_t>(operand.bits)));
}

std::string list_text(const std::vector<Operand>& operands) {
    std::string line;
    for (const Operand& operand : operands) {
        line += (line.empty() ? "" : ", ") + operand_text(operand);
    }
    return line;
}

std::string message_text(const Kernel& kernel, const Message& message) {
    const bool shared = message.parameter == shared_memory;
    std::string line = text("{} {}[{}]", message.type.to_string(),
                            shared ? "shared" : kernel.parameters.at(message.parameter).name(),
                            operand_text(message.offset));
    if (message.type.kind == MessageKind::async_copy) {
        line += text(" to shared[{}]", operand_text(message.shared_offset));
    }
    if (message.type.kind == MessageKind::block_2d) {
        line += text(" surface {} by {} B, pitch {}, at ({}, {})", operand_text(message.height),
                     operand_text(message.width), message.pitch, operand_text(message.y),
                     operand_text(message.x));
    }
    if (message.mask != Message{}.mask) {
        const bool fills = message.zero_fill && message.type.operation == Operation::load;
        line += text(" if {}{}", operand_text(message.mask), fills ? " else 0" : "");
    }
    if (message.cache == Cache::normal) return line;
    return line + (message.cache == Cache::streaming ? " streaming" : " reused");
}

}  // namespace

std::string_view name_of(Op op) {
    constexpr std::array names{
        "lane_id",    "sub_group_id", "group_id",    "copy",      "bit_cast", "resize",  "add",
        "subtract",   "multiply",     "divide",      "remainder", "minimum",  "bit_and", "bit_or",
        "bit_xor",    "shift_left",   "shift_right", "fma",       "sqrt",     "round",   "scale",
        "less",       "less_equal",   "equal",       "not_equal", "select",   "to_f32",  "to_i32",
        "decode_f16", "encode_f16",   "encode_bf16", "shuffle",   "matrix",   "message", "commit",
        "wait",       "barrier",      "loop",        "when",      "end"};
    static_assert(names.size() == static_cast<std::size_t>(Op::end) + 1);
    return names.at(static_cast<std::size_t>(op));
}

std::string Parameter::name() const {
    if (is_workspace) return "workspace";
    const bool numbered = role == Role::operands || role == Role::sources;
    return std::string(lanewise::name_of(role)) + (numbered ? std::to_string(number) : "");
}

std::string Instruction::to_string(const Kernel& kernel) const {
    std::string line = list_text(results);
    if (!results.empty()) line += text(": {} = ", name_of(results.front().type));
    line += op == Op::message ? message_text(kernel, kernel.messages.at(detail))
                              : std::string(name_of(op));
    if (op == Op::wait) line += text(" {}", detail);
    if (op == Op::matrix) line += text(" {}", lanewise::name_of(static_cast<DataType>(detail)));
    if (operands.empty()) return line;
    return line + (op == Op::message ? " <- " : " ") + list_text(operands);
}

std::string Kernel::to_string() const {
    std::string lines = "kernel " + name + "(";
    for (const Parameter& parameter : parameters) {
        lines += (&parameter == parameters.data() ? "" : ", ") + parameter.name();
    }
    lines += text("): {} groups of {} lanes, {} B shared\n", groups, group_size, shared_bytes);
    std::size_t depth = 1;
    for (const Instruction& instruction : instructions) {
        if (instruction.op == Op::end) --depth;
        lines += std::string(2 * depth, ' ') + instruction.to_string(*this) + "\n";
        if (instruction.op == Op::loop || instruction.op == Op::when) ++depth;
    }
    return lines;
}

}  // namespace lanewise::gpu
