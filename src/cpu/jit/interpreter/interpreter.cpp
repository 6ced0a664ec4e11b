#include "cpu/jit/interpreter/interpreter.hpp"

#include <alloca.h>

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>
#include <functional>
#include <numeric>

#include "core/fail.hpp"
#include "cpu/jit/allocator.hpp"
#include "cpu/jit/atoms.hpp"
#include "cpu/jit/interpreter/lanes.hpp"

namespace lanewise::jit {
namespace {

using namespace lanes;

static_assert(std::endian::native == std::endian::little);

using Scalar = std::uint64_t;  // Unsigned, so that its arithmetic wraps.

constexpr int max_lanes = 64;
constexpr int real_registers = 64;
constexpr Lane clobbered = 0xDEADBEEF;

// Given a loop or a when, its end.
const Instruction* matching_end(const Instruction* instruction) {
    if (instruction->offset > 0) return instruction + instruction->offset;
    for (int depth = 0;; ++instruction) {
        const Op op = instruction->op;
        if (op == Op::loop || op == Op::when) ++depth;
        if ((op == Op::end_loop || op == Op::end_when) && --depth == 0) return instruction;
    }
}

// As many registers as the allocator can give, and no demands.
class PlainRegisters final : public Backend {
public:
    PlainRegisters() {
        std::iota(file_.scalars.begin(), file_.scalars.end(), 0);
        file_.vectors = file_.scalars;
    }

    [[nodiscard]] const RegisterFile& registers() const override { return file_; }
    [[nodiscard]] Needs needs(const Instruction& /*instruction*/) const override { return {}; }
    [[nodiscard]] MachineCode lower(const Program& /*program*/) const override { return {}; }

private:
    RegisterFile file_{.scalars = std::vector<int>(32), .vectors = {}};
};

// The memory of a call: its scratch, its vectors and then its scalars. Offsets are in bytes.
struct Frame {
    explicit Frame(const Program& program)
        : first_slot(std::max(program.registers, real_registers)),
          vectors(round_up(program.scratch_bytes, cache_line)),
          scalars(vectors + (first_slot + program.vector_slots) * program.lanes * 4),
          bytes(scalars + (first_slot + program.scalar_slots) * 8) {}

    Index first_slot;
    Index vectors;
    Index scalars;
    Index bytes;
};

// One call of a program.
class Call {
public:
    Call(const Program& program, const void* arguments, const Frame& frame, std::byte* memory)
        : tables_(program.tables),
          lanes_(program.lanes),
          first_slot_(frame.first_slot),
          scalars_(reinterpret_cast<Scalar*>(memory + frame.scalars)),
          vectors_(reinterpret_cast<Lane*>(memory + frame.vectors)),
          arguments_(std::bit_cast<Scalar>(arguments)),
          scratch_(std::bit_cast<Scalar>(memory)),
          end_(program.instructions.data() + program.instructions.size()) {
        for (const Constant& constant : program.constants) {
            constant.table < 0 ? fill(constant.reg, constant.bits)
                               : load_table(constant.reg, constant.table);
        }
    }

    // Runs up to the end of the enclosing loop or branch, or of the program, and returns that end.
    const Instruction* run_block(const Instruction* next) {
        for (; next != end_ && next->op != Op::end_loop && next->op != Op::end_when; ++next) {
            if (next->op != Op::loop && next->op != Op::when) {
                execute(*next);
            } else if (!passes(*next)) {
                next = matching_end(next);
            } else {
                const Instruction* body = next + 1;
                next = run_block(body);
                while (next->op == Op::end_loop && passes(*next)) run_block(body);
            }
        }
        return next;
    }

private:
    [[nodiscard]] Scalar& scalar(Reg reg) const { return scalars_[reg.id]; }
    [[nodiscard]] Lane* vector(Reg reg) const { return vectors_ + Index{reg.id} * lanes_; }

    [[nodiscard]] Scalar second(const Instruction& instruction) const {
        return instruction.in[1] ? scalar(instruction.in[1])
                                 : static_cast<Scalar>(instruction.immediate);
    }

    [[nodiscard]] bool passes(const Instruction& instruction) const {
        return holds(static_cast<Index>(scalar(instruction.in[0])), instruction.compare,
                     static_cast<Index>(second(instruction)));
    }

    [[nodiscard]] std::uint8_t* address(const Instruction& instruction) const {
        const Scalar index = instruction.index ? scalar(instruction.index) : 0;
        return std::bit_cast<std::uint8_t*>(scalar(instruction.base) + index +
                                            static_cast<Scalar>(instruction.offset));
    }

    // Slots are kept as further registers of their bank.
    [[nodiscard]] Reg slot(Index number, Bank bank) const {
        return {static_cast<std::int32_t>(first_slot_ + number), bank};
    }

    [[gnu::always_inline]] void fill(Reg out, Lane lane) const {
        each_quad(out, [lane](int) { return Quad{lane, lane, lane, lane}; });
    }

    void load_table(Reg out, Index number) const {
        std::ranges::copy(tables_[number], vector(out));
    }

    void copy(Reg to, Reg from) const {
        if (to.bank == Bank::scalar) {
            scalar(to) = scalar(from);
        } else {
            each_quad(to, [source = vector(from)](int lane) { return quad_at(source + lane); });
        }
    }

    // Sets each four lanes of `out` to function(the first of them). Compilers make vector
    // instructions of these, even for a CPU that has only the baseline's.
    template <class Function>
    [[gnu::always_inline]] void each_quad(Reg out, Function function) const {
        Lane* const result = vector(out);
        for (int lane = 0, lanes = lanes_; lane < lanes; lane += 4) {
            const Quad quad = function(lane);
            std::memcpy(result + lane, &quad, sizeof quad);
        }
    }

    // out[lane] = function(lane), where the function reads no other lane of a register.
    template <class Function>
    void each_lane(Reg out, Function function) const {
        Lane* const result = vector(out);
        for (int lane = 0, lanes = lanes_; lane < lanes; ++lane) {
            result[lane] = std::bit_cast<Lane>(function(lane));
        }
    }

    [[gnu::always_inline]] void multiply_add(Reg out, Reg a, Reg b, Reg sum) const {
        each_quad(out, [x = vector(a), y = vector(b), z = vector(sum)](int lane) {
            return fused(quad_at(x + lane), quad_at(y + lane), quad_at(z + lane));
        });
    }

    // Applies a function to the first inputs, read as `Inputs`, lane by lane.
    template <class... Inputs, class Function>
    void map(const Instruction& instruction, Function function) const {
        [&]<std::size_t... input>(std::index_sequence<input...>) {
            const std::array inputs{vector(instruction.in[input])...};
            const auto at = [&](int lane) {
                return std::bit_cast<Lane>(function(std::bit_cast<Inputs>(inputs[input][lane])...));
            };
            each_quad(instruction.out, [&](int lane) {
                return Quad{at(lane), at(lane + 1), at(lane + 2), at(lane + 3)};
            });
        }(std::index_sequence_for<Inputs...>{});
    }

    // For operations that move data between lanes, since `out` may be an input.
    [[nodiscard]] std::array<Lane, max_lanes> snapshot(Reg reg) const {
        std::array<Lane, max_lanes> lanes;  // NOLINT(*-member-init): only those copied are read.
        const Lane* const source = vector(reg);
        for (int lane = 0; lane < lanes_; lane += 4) std::memcpy(&lanes[lane], source + lane, 16);
        return lanes;
    }

    void interleave(const Instruction& instruction) const {
        const int group = instruction.count;
        const int start = instruction.op == Op::interleave_odd ? group : 0;
        const auto a = snapshot(instruction.in[0]);
        const auto b = snapshot(instruction.in[1]);
        each_lane(instruction.out, [&](int lane) {
            return (lane & group) == 0 ? a[start + lane] : b[start + lane - group];
        });
    }

    void permute_bytes(const Instruction& instruction) const {
        const auto from = snapshot(instruction.in[0]);
        each_lane(instruction.out, [&](int lane) {
            Lane word = 0;
            for (unsigned i = 0; i < 4; ++i) {
                const Lane origin = byte_of(vector(instruction.in[1])[lane], i, false);
                word |= byte_of(from[origin / 4 % lanes_], origin % 4, false) << 8 * i;
            }
            return word;
        });
    }

    [[nodiscard]] bool moves_whole_vector(const Instruction& instruction) const {
        return has_words(instruction) && instruction.count == lanes_;
    }

    [[gnu::always_inline]] void load(const Instruction& instruction,
                                     const std::uint8_t* memory) const {
        if (moves_whole_vector(instruction)) {
            return each_quad(instruction.out, [=](int lane) { return quad_at(memory + 4 * lane); });
        }
        each_lane(instruction.out, [&, bytes = element_bytes(instruction)](int lane) {
            return lane < instruction.count ? read_element(instruction, memory, bytes, lane) : 0;
        });
    }

    void store(const Instruction& instruction, std::uint8_t* memory) const {
        const Lane* const source = vector(instruction.in[0]);
        if (moves_whole_vector(instruction)) {
            std::memcpy(memory, source, sizeof(Lane) * lanes_);
            return;
        }
        const Index bytes = element_bytes(instruction);
        for (int lane = 0; lane < instruction.count; ++lane) {
            write_element(instruction, memory, bytes, lane, source[lane]);
        }
    }

    void select(const Instruction& instruction) const {
        map<Lane, Lane, Lane, Lane>(instruction, [&](Lane a, Lane b, Lane yes, Lane no) {
            const Compare compare = instruction.compare;
            const bool chosen = instruction.type == s32 ? holds(as_s32(a), compare, as_s32(b))
                                                        : holds(as_f32(a), compare, as_f32(b));
            return chosen ? yes : no;
        });
    }

    // Counts a vector in units of 16 bits.
    static Lane half(const std::array<Lane, max_lanes>& lanes, int position) {
        return lanes[position / 2] >> 16 * (position % 2) & 0xFFFFU;
    }

    void dot_part(const Instruction& instruction) const {
        const auto groups = snapshot(instruction.in[0]);
        const auto split = [&](int at) { return half(groups, 2 * (at % lanes_) + at / lanes_); };
        each_lane(instruction.out, [&](int lane) {
            if (instruction.dot != Dot::s16) return split(2 * lane) | split(2 * lane + 1) << 16U;
            return bytes_as_s16(groups[lane], static_cast<unsigned>(instruction.immediate),
                                instruction.type == s8);
        });
    }

    // The next two are quicker forms of `dot`, for the atoms that CPUs without a back end get.
    void dot_bytes(const Instruction& instruction) const {
        map<Lane, Lane, Lane>(instruction, [](Lane sum, Lane a, Lane b) {
            return add_product(Dot::u8_s8, sum, a, b);
        });
    }

    void dot_pairs(const Instruction& instruction) const {
        const auto& in = instruction.in;
        each_quad(instruction.out, [&](int lane) {
            const Quad a = quad_at(vector(in[1]) + lane);
            const Quad b = quad_at(vector(in[2]) + lane);
            const Quad sum = fused(a & 0xFFFF0000, b & 0xFFFF0000, quad_at(vector(in[0]) + lane));
            return fused(a << 16U, b << 16U, sum);
        });
    }

    void dot(const Instruction& instruction) const {
        const Dot dot = instruction.dot;
        const auto chosen = static_cast<int>(instruction.immediate);
        if (chosen == -1 && dot == Dot::bf16) return dot_pairs(instruction);
        if (chosen == -1 && dot == Dot::u8_s8) return dot_bytes(instruction);
        const auto group = [&](const std::array<Lane, max_lanes>& lanes, int lane) {
            if (dot == Dot::f16) return half(lanes, lane);
            if (dot != Dot::s8_split && dot != Dot::u8_split) return lanes[lane];
            return half(lanes, lane) | half(lanes, lanes_ + lane) << 16U;
        };
        const auto a = snapshot(instruction.in[1]);
        const auto b = snapshot(instruction.in[2]);
        each_lane(instruction.out, [&](int lane) {
            if (chosen == as_matrices) {
                const int row = lane - lane % 2;
                const int column = lane - lane % 4 + 2 * (lane % 2);
                const Lane first =
                    add_product(dot, vector(instruction.in[0])[lane], a[row], b[column]);
                return add_product(dot, first, a[row + 1], b[column + 1]);
            }
            return add_product(dot, vector(instruction.in[0])[lane],
                               group(a, chosen < 0 ? lane : lane - lane % 4 + chosen),
                               group(b, lane));
        });
    }

    [[gnu::always_inline]] inline void execute(const Instruction& instruction) const;

    const std::vector<std::vector<Lane>>& tables_;
    int lanes_;
    Index first_slot_;
    Scalar* scalars_;
    Lane* vectors_;
    Scalar arguments_;
    Scalar scratch_;
    const Instruction* end_;
};

inline void Call::execute(const Instruction& instruction) const {
    const Reg out = instruction.out;
    const auto& in = instruction.in;
    const Index immediate = instruction.immediate;
    const int count = instruction.count;
    const auto signed_first = [&] { return static_cast<Index>(scalar(in[0])); };
    const auto signed_second = [&] { return static_cast<Index>(second(instruction)); };
    for (const Reg temporary : instruction.temporaries) {
        if (!temporary) break;
        fill(temporary, clobbered);
    }

    switch (instruction.op) {
        case Op::arguments: scalar(out) = arguments_; break;
        case Op::scratch: scalar(out) = scratch_ + static_cast<Scalar>(immediate); break;
        case Op::set: scalar(out) = static_cast<Scalar>(immediate); break;
        case Op::scalar_add: scalar(out) = scalar(in[0]) + second(instruction); break;
        case Op::scalar_subtract: scalar(out) = scalar(in[0]) - second(instruction); break;
        case Op::scalar_multiply: scalar(out) = scalar(in[0]) * second(instruction); break;
        case Op::scalar_and: scalar(out) = scalar(in[0]) & second(instruction); break;
        case Op::scalar_minimum:
            scalar(out) = std::min<Index>(signed_first(), signed_second());
            break;
        case Op::scalar_maximum:
            scalar(out) = std::max<Index>(signed_first(), signed_second());
            break;
        case Op::scalar_shift_right: scalar(out) = signed_first() >> immediate; break;
        case Op::scalar_load: scalar(out) = read_bytes(address(instruction), count); break;
        case Op::scalar_store:
            std::memcpy(address(instruction), &scalar(in[0]), static_cast<std::size_t>(count));
            break;

        case Op::loop:
        case Op::end_loop:
        case Op::when:
        case Op::end_when:
        case Op::prefetch: break;

        case Op::load: load(instruction, address(instruction)); break;
        case Op::store: store(instruction, address(instruction)); break;
        case Op::broadcast: fill(out, read_repeated(instruction, address(instruction))); break;

        case Op::splat: fill(out, static_cast<Lane>(immediate)); break;
        case Op::splat_scalar: fill(out, static_cast<Lane>(scalar(in[0]))); break;
        case Op::table: load_table(out, immediate); break;
        case Op::permute:
            each_lane(out, [&, from = snapshot(in[0])](int lane) {
                return from[vector(in[1])[lane] % lanes_];
            });
            break;
        case Op::permute_bytes: permute_bytes(instruction); break;
        case Op::scalar_copy:
        case Op::copy: copy(out, in[0]); break;
        case Op::keep_first:
            each_lane(out, [&](int lane) { return vector(lane < count ? in[0] : in[1])[lane]; });
            break;
        case Op::interleave_even:
        case Op::interleave_odd: interleave(instruction); break;

        case Op::add: map<float, float>(instruction, std::plus{}); break;
        case Op::subtract: map<float, float>(instruction, std::minus{}); break;
        case Op::multiply: map<float, float>(instruction, std::multiplies{}); break;
        case Op::divide: map<float, float>(instruction, std::divides{}); break;
        case Op::sqrt: map<float>(instruction, ::sqrtf); break;
        case Op::fma: multiply_add(out, in[0], in[1], in[2]); break;
        case Op::maximum: map<float, float>(instruction, maximum); break;
        case Op::at_least: map<float, float>(instruction, at_least); break;
        case Op::at_most: map<float, float>(instruction, at_most); break;
        case Op::round: map<float>(instruction, std::nearbyintf); break;
        case Op::scale_by_pow2: map<float, float>(instruction, scale_by_pow2); break;
        case Op::select: select(instruction); break;
        case Op::to_f32:
            map<Lane>(instruction, [](Lane a) { return static_cast<float>(as_s32(a)); });
            break;
        case Op::to_s32:
        case Op::to_s32_in_range: map<float>(instruction, to_s32); break;
        case Op::from_f16: map<Lane>(instruction, from_f16); break;
        case Op::to_f16: map<float>(instruction, to_f16); break;
        case Op::to_bf16: map<float>(instruction, to_bf16); break;

        case Op::integer_add: map<Lane, Lane>(instruction, std::plus{}); break;
        case Op::integer_subtract: map<Lane, Lane>(instruction, std::minus{}); break;
        case Op::integer_multiply: map<Lane, Lane>(instruction, std::multiplies{}); break;
        case Op::integer_minimum:
            map<std::int32_t, std::int32_t>(instruction, std::ranges::min);
            break;
        case Op::integer_maximum:
            map<std::int32_t, std::int32_t>(instruction, std::ranges::max);
            break;
        case Op::byte_maximum: map<Lane, Lane>(instruction, byte_maximum); break;
        case Op::bit_xor: map<Lane, Lane>(instruction, std::bit_xor{}); break;
        case Op::bit_and: map<Lane, Lane>(instruction, std::bit_and{}); break;
        case Op::bit_or: map<Lane, Lane>(instruction, std::bit_or{}); break;
        case Op::bit_select:
            map<Lane, Lane, Lane>(
                instruction, [](Lane a, Lane b, Lane mask) { return (a & mask) | (b & ~mask); });
            break;
        case Op::shift_left: map<Lane>(instruction, [&](Lane a) { return a << immediate; }); break;
        case Op::shift_right:
            map<Lane>(instruction, [&](Lane a) { return as_s32(a) >> immediate; });
            break;
        case Op::shift_right_logical:
            map<Lane>(instruction, [&](Lane a) { return a >> immediate; });
            break;
        case Op::shift_left_by:
            map<Lane, Lane>(instruction, [](Lane a, Lane by) { return a << by % 32; });
            break;

        case Op::dot_load_quad:
            each_quad(out, [quad = quad_at(address(instruction))](int) { return quad; });
            break;
        case Op::dot_part: dot_part(instruction); break;
        case Op::dot:
            instruction.dot == Dot::f32&& immediate < 0 ? multiply_add(out, in[1], in[2], in[0])
                                                        : dot(instruction);
            break;

        case Op::spill: copy(slot(immediate, in[0].bank), in[0]); break;
        case Op::reload: copy(out, slot(immediate, out.bank)); break;
    }
}

}  // namespace

void interpret(const Program& program, const void* arguments) {
    expect(program.lanes >= 4 && program.lanes <= max_lanes && program.lanes % 4 == 0,
           "the interpreter has 4 to 64 lanes, in fours");
    const Frame frame(program);
    auto* memory = static_cast<std::byte*>(alloca(frame.bytes + cache_line));
    memory += -std::bit_cast<Scalar>(memory) % cache_line;
    Call(program, arguments, frame, memory).run_block(program.instructions.data());
}

Program prepare_to_interpret(const Program& program) {
    Program prepared = allocate_registers(program, PlainRegisters());
    for (Instruction& instruction : prepared.instructions) {
        if (instruction.op == Op::loop || instruction.op == Op::when) {
            instruction.offset = matching_end(&instruction) - &instruction;
        }
    }
    return prepared;
}

// Its atoms are those of AVX-512 with VNNI and BF16, so that generators meet them on any CPU.
Target interpreter_target() {
    return {
        .name = "interpreter",
        .architecture = "",
        .runnable = true,
        .lanes = 8,
        .vector_registers = 32,
        .max_tile_rows = 8,
        .indexed_addressing = true,
        .atoms = atoms_for({.mixed_signs = true, .bf16_pairs = true}, 8),
        .seven_bit_atom = {},
        .core = {},
        .backend = nullptr,
    };
}

}  // namespace lanewise::jit
