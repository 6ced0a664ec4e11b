#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <vector>

#include "core/integers.hpp"

// A kernel is a flat list of operations with structured loops. Scalars are 64-bit integers or
// pointers. A vector is a target's full register, of 32-bit lanes that each operation reads as
// f32, s32 or bits. Registers may be written more than once, and `out` may be any of the inputs.
// The interpreter is the definition of each operation; the comments here summarise it.
namespace lanewise::jit {

enum class Op : std::uint8_t {
    // Scalars. Where in[1] is absent, `immediate` takes its place. Arithmetic wraps.
    arguments,           // out = the kernel's one parameter; always the first instruction
    scratch,             // out = the address of the kernel's stack memory, plus `immediate`
    set,                 // out = immediate
    scalar_copy,         // out = in[0]
    scalar_add,          // out = in[0] + in[1]
    scalar_subtract,     // out = in[0] - in[1]
    scalar_multiply,     // out = in[0] * in[1]
    scalar_and,          // out = in[0] & in[1]
    scalar_minimum,      // signed
    scalar_maximum,      // signed
    scalar_shift_right,  // by `immediate`, from 0 to 63, keeping the sign
    scalar_load,         // out = `count` (1, 2, 4 or 8) bytes at the address, zero-extended
    scalar_store,        // the low `count` bytes of in[0] go to the address

    // Control. Each tests `in[0] compare in[1]`, signed; `immediate` stands for an absent in[1].
    loop,      // skips past the matching end_loop unless the test holds
    end_loop,  // goes back to the instruction after the matching loop if the test holds
    when,      // skips past the matching end_when unless the test holds
    end_when,  // tests nothing

    // Memory. `count` is from 1 to the vector's length. No byte beyond so many elements is touched,
    // and no alignment is needed. Elements have 8, 16 or 32 bits. Those of s8 are sign-extended and
    // all others zero-extended, unless the instruction `converts`.
    load,       // the first `count` lanes = elements of `type`; the rest = 0
    store,      // the first `count` lanes of in[0] become elements of `type`, truncated
    broadcast,  // every lane = one element of `type`, repeated to fill the lane
    prefetch,   // a hint to bring the line into cache level `immediate` (1 or 2); never faults

    // Moves.
    splat,          // every lane = the low 32 bits of `immediate`
    splat_scalar,   // every lane = the low 32 bits of the scalar in[0]
    table,          // out = the program's table number `immediate`
    copy,           // out = in[0]
    permute,        // each lane = the lane of in[0] that this lane of in[1] names; it must name one
    keep_first,     // the first `count` lanes of in[0], then the other lanes of in[1]
    permute_bytes,  // the same as permute for bytes; each must name one of its own four lanes
    // With a and b cut into groups of `count` lanes (a power of two below the vector's length):
    interleave_even,  // a0 b0 a2 b2 ...
    interleave_odd,   // a1 b1 a3 b3 ...

    // f32, as in IEEE 754 with rounding to nearest even. A NaN's bits are unspecified.
    add,
    subtract,
    multiply,
    divide,
    sqrt,
    fma,            // in[0] * in[1] + in[2], rounded once
    maximum,        // NaN if either is; of +0 and -0, either
    at_least,       // the larger; NaN if in[0] is; unspecified if in[1] is NaN; of zeros, either
    at_most,        // the smaller, likewise
    round,          // to the nearest integer, ties to even
    scale_by_pow2,  // in[0] * 2^in[1], rounded once, for in[0] zero or 1/4 <= |in[0]| <= 4 and
                    // whole in[1] from -200 to 200; NaN if in[0] is and in[1] is not infinite
    select,         // in[0] compare in[1] ? in[2] : in[3], compared as `type`, f32 or s32; with NaN
                    // only not_equal holds
    to_f32,         // from s32
    to_s32,         // from f32: to nearest even, saturated; NaN gives 0
    to_s32_in_range,  // likewise for |in[0]| < 2^31; NaN gives 0 or the lowest s32
    from_f16,         // of the low half of each lane
    to_f16,           // zero-extended
    to_bf16,          // zero-extended; only where the target `converts_to_bf16`

    // s32 and bits. Arithmetic wraps.
    integer_add,
    integer_subtract,
    integer_multiply,
    integer_minimum,
    integer_maximum,
    byte_maximum,  // of each of a lane's four bytes, as u8
    bit_and,
    bit_or,
    bit_xor,
    bit_select,           // the bits of in[0] where in[2] has ones, and else those of in[1]
    shift_left,           // by `immediate`, from 0 to 31
    shift_right,          // likewise, keeping the sign
    shift_right_logical,  // likewise, with zeros
    shift_left_by,        // each lane by that lane of in[1], from 0 to 31

    // Dot products, of the kind `dot`. A back end has those that its targets' atoms name.
    dot_load_quad,  // each four lanes = the 16 bytes at the address
    dot_part,       // in[0] as an operand of Dot::s16 or a split kind, which say how
    dot,            // in[0] + (each lane of in[1]) . (that lane of in[2]), where in[1] is A. With
    // `immediate` 0 to 3, A is that lane of each four; with -1, the lane itself. With
    // `as_matrices` each four lanes are a 2 x 2 product: see atoms.hpp

    // Added by the register allocator. Slots count in registers of the bank.
    spill,   // slot `immediate` = in[0]
    reload,  // out = slot `immediate`
};

enum class Compare : std::uint8_t { equal, not_equal, less, less_equal, greater, greater_equal };

// The arithmetic of Op::dot: what a lane of A and a lane of B hold. Integers are summed in s32.
enum class Dot : std::uint8_t {
    f32,   // one f32 each, fused into the sum
    f16,   // likewise, but "lane" i of A and B is the vector's i-th f16
    bf16,  // two bf16 each. Subnormals may count as zero, and each step may err by an ulp
    s16,   // two s16 each; dot_part makes them of the even (0) or the odd (1) bytes of `type`

    // Four bytes each; A's type comes first.
    s8_s8,
    u8_u8,
    u8_s8,
    s8_u8,
    u7_s8,  // as u8_s8, for bytes of A below 128

    // The same after dot_part, which moves the lanes' low halves in front of all their high ones.
    // Never by lane.
    s8_split,
    u8_split,
};

enum class Bank : std::uint8_t { scalar, vector };

// A virtual register, or after allocation the target's number for a real one.
struct Reg {
    std::int32_t id = -1;
    Bank bank = Bank::scalar;

    explicit operator bool() const { return id >= 0; }
    bool operator==(const Reg&) const = default;
};

struct Instruction {
    Op op{};
    Reg out{};
    std::array<Reg, 4> in{};

    // The address is base + index + offset. The index may be absent, and the offset any number.
    Reg base{};
    Reg index{};
    Index offset = 0;

    Index immediate = 0;
    int count = 0;
    DataType type = f32;
    Compare compare = Compare::equal;
    Dot dot = Dot::f32;

    // Whether the lanes are f32, converted from or to the elements in memory: f16 or bf16 in a
    // load, f16 in a store or a broadcast.
    bool converts = false;

    // A hint for a store of a whole vector, which must then be aligned: it need not be cached.
    bool streams = false;

    // Vector registers lent to the back end by the allocator, distinct from all others here.
    std::array<Reg, 3> temporaries{};

    // Every register that it reads; some are absent.
    [[nodiscard]] std::array<Reg, 6> inputs() const {
        return {in[0], in[1], in[2], in[3], base, index};
    }
};

// A vector register that no instruction writes. It holds a table, or else `bits` in every lane.
struct Constant {
    Reg reg;
    std::uint32_t bits = 0;
    int table = -1;
};

struct Program {
    int lanes = 0;
    std::vector<Instruction> instructions;
    std::vector<Constant> constants;  // None after allocation, which makes instructions of them.
    std::vector<std::vector<std::uint32_t>> tables;  // Each has a word for every lane.
    int registers = 0;        // Virtual ids lie below this; the banks share them.
    Index scratch_bytes = 0;  // Stack memory, aligned to a cache line.
    int scalar_slots = 0;
    int vector_slots = 0;
};

const char* name_of(Op op);
const char* name_of(Dot dot);

// One instruction a line, loops indented.
std::string to_string(const Program& program);

}  // namespace lanewise::jit
