#pragma once

#include <string>
#include <vector>

#include "gpu/device.hpp"
#include "lanewise/arguments.hpp"

// The tile IR: what one lane does, as a flat list of instructions on scalar registers with
// structured control flow. The simulator defines its meaning, and an emitter prints it line by
// line.
namespace lanewise::gpu {

enum class Type : std::uint8_t { i32, i64, f32 };

// A register or a constant.
struct Operand {
    Type type = Type::i32;
    int number = -1;  // Of the register.
    Index bits = 0;   // The constant: an integer's value, or the bit pattern of an f32.

    [[nodiscard]] bool is_constant() const { return number < 0; }
    bool operator==(const Operand&) const = default;
};

// Operands are a, b and c. Unless stated, they have the type of the one result. Integers are
// signed, and wrap. Each f32 operation rounds once, to nearest even, and keeps subnormals: an
// emitter must not let its compiler contract them.
enum class Op : std::uint8_t {
    lane_id,       // Within the sub-group. Never used where the sub-group size is 1.
    sub_group_id,  // Within the work-group. With a sub-group size of 1, the work-item's local id.
    group_id,      // The grid has one dimension. All three are i32.

    copy,      // Only this and `matrix` may write a register that another writes too.
    bit_cast,  // Between i32 and f32.
    resize,    // Between i32 and i64: it extends the sign, or drops the high bits.

    add,
    subtract,
    multiply,
    divide,     // Of integers, a >= 0 and b is a positive constant: print it unsigned.
    remainder,  // Integers only, and likewise.
    minimum,    // Integers only, down to shift_right.
    bit_and,
    bit_or,
    bit_xor,
    shift_left,   // By a constant.
    shift_right,  // By a constant; it extends the sign.

    fma,  // a b + c. f32 only, down to scale.
    sqrt,
    round,  // To a whole number, ties to even.
    scale,  // a 2^b, for an i32 b: ldexp.

    // a and b have any one type, and the result is an i32, 0 or 1. With a NaN only not_equal holds.
    less,
    less_equal,
    equal,
    not_equal,
    select,  // b if the i32 a is not 0, else c.

    to_f32,       // From an i32.
    to_i32,       // From an f32: to nearest even, saturating, and NaN gives 0.
    decode_f16,   // To f32, from the low 16 bits of an i32.
    encode_f16,   // From f32 to the low 16 bits of an i32; the others are 0. NaN stays NaN.
    encode_bf16,  // Likewise.

    // These two, and the messages of a whole sub-group, are reached by all of its lanes together.
    shuffle,  // The a, of 32 bits, of the lane whose lane_id is the i32 b.
    // Table::matrix. The operands are the registers of A and of B, all i32, then those of C. D
    // takes C's place, so those are its results too. `detail` is the DataType of A and B.
    matrix,

    // Kernel::messages[detail]. Its data are i32: the results of a load, and the operands of a
    // store or an atomic add. A prefetch and an async copy have none.
    message,

    commit,   // Makes a group, which may be empty, of this lane's async copies since the last.
    wait,     // Until all but this lane's latest `detail` groups have landed.
    barrier,  // Of the work-group, all of which must reach it. It orders shared memory only.

    // Each of these two runs the instructions up to its `end`. Its operands may differ by lane.
    loop,  // for (result = a; result < b; ++result)
    when,  // if (a != 0)
    end,
};

// A hint, which an emitter may ignore.
enum class Cache : std::uint8_t {
    normal,
    streaming,  // It is used once: evict it first.
    reused,     // It will be used again soon: keep it in the nearest cache.
};

inline constexpr int shared_memory = -1;

struct Message {
    MessageType type{};
    int parameter = shared_memory;  // Which of Kernel::parameters it addresses.
    Cache cache = Cache::normal;

    // In bytes from the parameter's pointer or the start of shared memory. It is an i32 or an i64,
    // and may be negative. For a 2-D block, that of the surface.
    Operand offset{};

    // An i32. Where it is 0 the source is not touched, and the offset may be anything. A load or an
    // async copy then delivers zeros if `zero_fill`. If not, a load's result is unspecified and
    // must not reach memory, and a copy writes nothing.
    Operand mask{.bits = 1};
    bool zero_fill = true;

    Operand shared_offset{};  // Where an async copy lands.

    // A 2-D block's surface has `height` rows of `width` bytes, `pitch` bytes apart. The block
    // starts at element x of row y, which may be negative. Outside the surface, loads give zeros
    // and stores do nothing. All are i32.
    Operand width{};
    Operand height{};
    Operand x{};
    Operand y{};
    Index pitch = 0;

    [[nodiscard]] std::array<Operand, 7> operands() const {
        return {offset, mask, shared_offset, width, height, x, y};
    }
};

struct Kernel;

struct Instruction {
    Op op = Op::end;
    std::vector<Operand> results{};
    std::vector<Operand> operands{};
    int detail = 0;

    [[nodiscard]] std::string to_string(const Kernel& kernel) const;
};

// A pointer to global memory that a kernel takes. Two may point to the same memory.
struct Parameter {
    bool is_workspace = false;  // If so, it is the workspace's start, and has no role.
    Role role = Role::src;
    int number = 0;  // Which of Role::operands or Role::sources.

    Interval bytes{};     // The offsets that the kernel may touch.
    Index alignment = 1;  // What the kernel assumes of the pointer.
    bool written = false;

    // An identifier, such as "src", "operands2" or "workspace".
    [[nodiscard]] std::string name() const;
};

struct Kernel {
    std::string name;  // An identifier. A program's kernels have different ones.
    Index groups = 0;  // From 1 to 2^31 - 1.
    int group_size = 0;
    int sub_group_size = 1;
    Index shared_bytes = 0;  // One array, aligned to 128 bytes. It may be more than 48 KiB.

    std::vector<Parameter> parameters;
    std::vector<Type> registers;  // By number; some are unused. Declare them all at the top.
    std::vector<Message> messages;
    std::vector<Instruction> instructions;

    // For `explain`: the messages and the register layout of each access, and what was rejected.
    std::vector<std::string> access_plans;

    [[nodiscard]] std::string to_string() const;
};

// An operator, compiled for a device. Its kernels run in order, each after the last has ended.
struct Program {
    std::string strategy;  // One line, such as "gemm: tiles of 128x256x32, 4 stages".
    std::vector<Kernel> kernels;
    Index workspace_bytes = 0;  // Aligned to workspace_alignment. Its contents do not matter.
};

inline constexpr Index workspace_alignment = 128;

// What a program is compiled for.
struct Target {
    const Table& device;

    // The bytes, a power of two, to which all pointers of a run are aligned. Each is taken to have
    // its element's alignment at least, so a program for 1 runs on any pointers.
    Index alignment = 64;
};

std::string_view name_of(Op op);

}  // namespace lanewise::gpu
