#include "gpu/opencl/emitter.hpp"

#include "core/fail.hpp"
#include "gpu/ir/printer.hpp"

namespace lanewise::gpu::opencl {
namespace {

// Halves are converted through memory, which needs no extension.
constexpr const char* prelude = R"(#pragma OPENCL FP_CONTRACT OFF
#define group_id() get_group_id(0)
#define group_barrier() barrier(CLK_LOCAL_MEM_FENCE)
#define to_i32 convert_int_sat_rte
float decode_f16(uint x) { ushort h = x; return vload_half(0, (private half*)&h); }
uint encode_f16(float x) { ushort h; vstore_half_rte(x, 0, (private half*)&h); return h; }
uint encode_bf16(float x) {
    uint bits = as_uint(x);
    return x != x ? bits >> 16 | 0x40 : (bits + 0x7FFF + (bits >> 16 & 1)) >> 16;
}
)";

constexpr const char* without_sub_groups = "#define sub_group_id() get_local_id(0)\n";

constexpr const char* with_sub_groups = R"(#define lane_id get_sub_group_local_id
#define sub_group_id get_sub_group_id
#define from_lane intel_sub_group_shuffle
)";

// What Intel's compiler had before cl_intel_subgroup_2d_block_io.
constexpr const char* block_builtins = R"(#define BLOCK_READ(name) \
    __builtin_IB_subgroup_block_read_flat_##name(long, int, int, int, int2)
ushort8 BLOCK_READ(u16_m8k16v1);
ushort16 BLOCK_READ(u16_m8k16v2);
uint8 BLOCK_READ(transform_u16_k16);
uint8 BLOCK_READ(transpose_u32_k8);
)";

class OpenClPrinter final : public Printer {
public:
    OpenClPrinter(const Kernel& kernel, const Table& table) : Printer(kernel), table_(table) {}

private:
    [[nodiscard]] bool uses_builtins() const { return table_.name == "xe-hpc-builtins"; }

    [[nodiscard]] std::string heading() const override {
        std::string lines = prelude;
        lines += kernel().sub_group_size > 1 ? with_sub_groups : without_sub_groups;
        if (uses_builtins()) lines += block_builtins;
        lines += local_block_prototypes();
        if (table_.matrix) {
            for (const DataType type : {bf16, f16}) {
                lines += text("__attribute__((overloadable)) {0} {1}({2}, int8, {0});\n",
                              sums_type(), dpas(type), rows_type());
            }
        }

        lines += text("\n__attribute__((reqd_work_group_size({}, 1, 1)))\n", kernel().group_size);
        if (kernel().sub_group_size > 1) {
            lines +=
                text("__attribute__((intel_reqd_sub_group_size({})))\n", kernel().sub_group_size);
        }
        std::string parameters;
        std::string pointers;
        for (const Parameter& parameter : kernel().parameters) {
            parameters += text("{0}\n    global uchar* {1}_buffer, long {1}_offset",
                               parameters.empty() ? "" : ",", parameter.name());
            pointers +=
                text("    global uchar* {0} = {0}_buffer + {0}_offset;\n", parameter.name());
        }
        lines += text("kernel void {}({}) {{\n{}", entry_of(kernel()), parameters, pointers);
        if (kernel().shared_bytes > 0) {
            lines += text(
                "    local uint shared_words[{}] __attribute__((aligned(128)));\n"
                "    local uchar* shared = (local uchar*)shared_words;\n",
                ceil_div(kernel().shared_bytes, 4));
        }
        return lines;
    }

    static std::string block_function(const MessageType& type) {
        return text("intel_sub_group_block_{}{}{}",
                    type.operation == Operation::load ? "read" : "write",
                    std::array{"_uc", "_us", ""}[type.unit / 2],
                    type.count == 1 ? "" : std::to_string(type.count));
    }

    // Intel's compiler has these functions, but its header may lack them.
    [[nodiscard]] std::string local_block_prototypes() const {
        std::string lines;
        for (const Message& message : kernel().messages) {
            const MessageType& type = message.type;
            if (type.kind != MessageKind::block_1d || type.space != Space::shared) continue;
            const std::string line = text(
                fmt::runtime(type.operation == Operation::load ? "{2} {0}(const local {1}*);\n"
                                                               : "void {0}(local {1}*, {2});\n"),
                block_function(type), data_type(type.unit, 1), data_type(type.unit, type.count));
            if (lines.find(line) == std::string::npos)
                lines += "__attribute__((overloadable)) " + line;
        }
        return lines;
    }

    [[nodiscard]] std::string pointer_to(const std::string& type, const Message& message) const {
        return text("({} {}*){}", message.parameter == shared_memory ? "local" : "global", type,
                    address_of(message));
    }

    // Assigns a scalar or a vector to registers.
    static std::string spread(const std::string& type, const std::string& value,
                              std::span<const Operand> registers) {
        if (registers.size() == 1) return text("{} = {};", term(registers[0]), value);
        return text("{} v = {}; {}", type, value, each(registers, "{0} = v.s{1:x};", " "));
    }

    static std::string gathered(const std::string& type, std::span<const Operand> registers) {
        return text("({})({})", type, each(registers, "{0}", ", "));
    }

    [[nodiscard]] std::string send(const Message& message,
                                   std::span<const Operand> data) const override {
        const MessageType& type = message.type;
        if (type.kind == MessageKind::block_2d) return block_2d(message, data);
        if (type.operation == Operation::prefetch) {
            const int lanes = type.kind == MessageKind::block_1d ? kernel().sub_group_size : 1;
            return text("prefetch({}, {});", address_of(message), type.unit * type.count * lanes);
        }
        if (type.operation == Operation::atomic_add) {
            return text(
                "uint seen = 0, old; do {{ old = seen; seen = atomic_cmpxchg({}, old, "
                "as_uint(as_float(old) + as_float({}))); }} while (seen != old);",
                pointer_to("volatile uint", message), term(data[0]));
        }

        const bool loads = type.operation == Operation::load;
        const std::string whole = data_type(type.unit, type.count);
        const std::string units = pointer_to(data_type(type.unit, 1), message);
        const std::string stored = loads ? "" : gathered(whole, data);
        if (type.kind == MessageKind::block_1d) {
            return loads ? spread(whole, text("{}({})", block_function(type), units), data)
                         : text("{}({}, {});", block_function(type), units, stored);
        }
        if (type.alignment < type.unit * type.count) {
            return loads ? spread(whole, text("vload{}(0, {})", type.count, units), data)
                         : text("vstore{}({}, 0, {});", type.count, stored, units);
        }
        const std::string place = "*" + pointer_to(whole, message);
        return loads ? spread(whole, place, data) : text("{} = {};", place, stored);
    }

    [[nodiscard]] std::string block_2d(const Message& message,
                                       std::span<const Operand> data) const {
        const MessageType& type = message.type;
        const Block& block = type.block;
        const auto form = static_cast<int>(block.form);
        const std::string corner =
            text("(int2)({}, {})", signed_term(message.x), signed_term(message.y));
        if (uses_builtins()) {
            const std::array<std::string, 3> names = {text("u16_m8k16v{}", block.array),
                                                      "transform_u16_k16", "transpose_u32_k8"};
            return spread(data_type(type.unit, type.count),
                          text("__builtin_IB_subgroup_block_read_flat_{}((long){}, {} - 1, {} - 1, "
                               "{} - 1, {})",
                               names[form], address_of(message), term(message.width),
                               term(message.height), message.pitch, corner),
                          data);
        }

        const auto call = [&](const std::string& verb, const char* registers) {
            return text("intel_sub_group_2d_block_{}_{}b_{}r{}x{}c({}, {}, {}, {}, {}{});", verb,
                        8 * block.element, block.height, block.width, block.array,
                        address_of(message), term(message.width), term(message.height),
                        message.pitch, corner, registers);
        };
        if (type.operation == Operation::prefetch) return call("prefetch", "");
        const std::string array = text("{} v[{}]", data_type(type.unit, 1), type.count);
        if (type.operation == Operation::store) {
            return text("{} = {{{}}}; {}", array, each(data, "{0}", ", "), call("write", ", v"));
        }
        return text("{}; {} {}", array,
                    call(std::array{"read", "read_transform", "read_transpose"}[form], ", v"),
                    each(data, "{0} = v[{1}];", " "));
    }

    static std::string dpas(DataType type) {
        return text("intel_sub_group_{0}_{0}_matrix_mad_k16", lanewise::name_of(type));
    }

    // Each has a register for each row.
    [[nodiscard]] std::string sums_type() const { return text("float{}", table_.matrix->m); }
    [[nodiscard]] std::string rows_type() const {
        return text("{}{}", table_.matrix->a_unit == 2 ? "short" : "int", table_.matrix->m);
    }

    // Intel's compiler keeps the sums of DPAS in place only if they are one vector variable.
    [[nodiscard]] std::string aliases() const override {
        std::string lines;
        for (const Instruction& instruction : kernel().instructions) {
            if (instruction.op != Op::matrix) continue;
            const std::string vector = sums_of(instruction);
            if (lines.find(vector + ";") != std::string::npos) continue;
            lines += text("    {} {};\n", sums_type(), vector) +
                     each(instruction.results, "#define {0} " + vector + ".s{1}\n", "");
        }
        return lines;
    }

    static std::string sums_of(const Instruction& matrix) {
        return text("sums{}", matrix.results.front().number);
    }

    [[nodiscard]] std::string multiply(const Instruction& matrix) const override {
        const std::span<const Operand> in = matrix.operands;
        const std::size_t rows = matrix.results.size();
        return text("{0} = {1}({2}, {3}, {0});", sums_of(matrix),
                    dpas(static_cast<DataType>(matrix.detail)),
                    gathered(rows_type(), in.first(rows)),
                    gathered("int8", in.subspan(rows, in.size() - 2 * rows)));
    }

    const Table& table_;
};

}  // namespace

std::string emit(const Kernel& kernel, const Table& table) {
    return OpenClPrinter(kernel, table).print();
}

std::string build_options(const Table& table) {
    if (!table.matrix) return "-w -cl-std=CL1.2";
    return table.registers > 128 ? "-w -cl-std=CL2.0 -cl-intel-256-GRF-per-thread"
                                 : "-w -cl-std=CL2.0";
}

}  // namespace lanewise::gpu::opencl
