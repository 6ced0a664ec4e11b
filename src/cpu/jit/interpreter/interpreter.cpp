#include "cpu/jit/interpreter/interpreter.hpp"

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>
#include <functional>
#include <limits>

#include "core/fail.hpp"
#include "core/per_thread.hpp"

namespace lanewise::jit {
namespace {

static_assert(std::endian::native == std::endian::little);

// Both are unsigned, so that their arithmetic wraps.
using Lane = std::uint32_t;
using Scalar = std::uint64_t;

constexpr int max_lanes = 64;
constexpr int real_registers = 64;
constexpr Lane clobbered = 0xDEADBEEF;

float as_f32(Lane lane) { return std::bit_cast<float>(lane); }
std::int32_t as_s32(Lane lane) { return static_cast<std::int32_t>(lane); }

float maximum(float a, float b) { return std::isnan(a) || a > b ? a : b; }
float at_least(float value, float bound) { return value < bound ? bound : value; }
float at_most(float value, float bound) { return value > bound ? bound : value; }

std::int32_t to_s32(float value) {
    if (std::isnan(value)) return 0;
    if (value >= 0x1p31F) return std::numeric_limits<std::int32_t>::max();
    return static_cast<std::int32_t>(std::nearbyint(std::max(value, -0x1p31F)));
}

float scale_by_pow2(float value, float exponent) { return std::ldexp(value, to_s32(exponent)); }

Lane read_element(const std::uint8_t* elements, DataType type, Index position) {
    if (type == u8) return elements[position];
    if (type == s8) return static_cast<Lane>(static_cast<std::int8_t>(elements[position]));
    Lane lane = 0;
    std::memcpy(&lane, elements + 4 * position, 4);
    return lane;
}

void write_element(std::uint8_t* elements, DataType type, Index position, Lane lane) {
    if (type == u8 || type == s8) {
        elements[position] = static_cast<std::uint8_t>(lane);
    } else {
        std::memcpy(elements + 4 * position, &lane, 4);
    }
}

int group_size(Dot dot) { return dot == Dot::f32 ? 1 : 2; }

// A group of A as it lies in a lane, from `count` elements that start at `first`.
Lane read_group(Dot dot, const std::uint8_t* elements, Index first, int count) {
    if (dot == Dot::f32) return read_element(elements, f32, first);
    return Lane{elements[first]} | (count > 1 ? Lane{elements[first + 1]} << 16U : 0);
}

Lane add_group_product(Dot dot, Lane sum, Lane a, Lane b) {
    if (dot == Dot::f32) return std::bit_cast<Lane>(std::fma(as_f32(a), as_f32(b), as_f32(sum)));
    const auto product = [&](unsigned shift) {
        return static_cast<Lane>(static_cast<std::int16_t>(a >> shift) *
                                 static_cast<std::int16_t>(b >> shift));
    };
    return sum + product(0) + product(16);
}

// Given a loop or a when, its end.
const Instruction* matching_end(const Instruction* instruction) {
    for (int depth = 0;; ++instruction) {
        const Op op = instruction->op;
        if (op == Op::loop || op == Op::when) ++depth;
        if ((op == Op::end_loop || op == Op::end_when) && --depth == 0) return instruction;
    }
}

// A thread's registers and stack memory, kept from call to call.
struct Storage {
    std::vector<Scalar> scalars;
    std::vector<Lane> vectors;
    std::vector<std::uint8_t> scratch;
};

template <class Element>
Element* grow(std::vector<Element>& elements, Index size) {
    if (std::ssize(elements) < size) elements.resize(static_cast<std::size_t>(size));
    return elements.data();
}

// One call of a program.
class Call {
public:
    Call(const Program& program, const void* arguments, Storage& storage)
        : lanes_(program.lanes),
          first_slot_(std::max(program.registers, real_registers)),
          scalars_(grow(storage.scalars, first_slot_ + program.scalar_slots)),
          vectors_(grow(storage.vectors, (first_slot_ + program.vector_slots) * lanes_)),
          arguments_(std::bit_cast<Scalar>(arguments)),
          scratch_(
              std::bit_cast<Scalar>(grow(storage.scratch, program.scratch_bytes + cache_line))),
          end_(program.instructions.data() + program.instructions.size()) {
        scratch_ += -scratch_ % cache_line;
        for (const Constant& constant : program.constants) fill(constant.reg, constant.bits);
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

    void fill(Reg out, Lane lane) const { std::fill_n(vector(out), lanes_, lane); }

    void copy(Reg to, Reg from) const {
        if (to.bank == Bank::scalar) {
            scalar(to) = scalar(from);
        } else {
            each_lane(to, [&](int lane) { return vector(from)[lane]; });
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

    // Applies a function to the first inputs, read as `Inputs`, lane by lane.
    template <class... Inputs, class Function>
    void map(const Instruction& instruction, Function function) const {
        [&]<std::size_t... input>(std::index_sequence<input...>) {
            const std::array inputs{vector(instruction.in[input])...};
            each_lane(instruction.out, [&](int lane) {
                return function(std::bit_cast<Inputs>(inputs[input][lane])...);
            });
        }(std::index_sequence_for<Inputs...>{});
    }

    // For operations that move data between lanes, since `out` may be an input.
    [[nodiscard]] std::array<Lane, max_lanes> snapshot(Reg reg) const {
        std::array<Lane, max_lanes> lanes;  // NOLINT(*-member-init): only those copied are read.
        std::copy_n(vector(reg), lanes_, lanes.begin());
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

    void dot(const Instruction& instruction) const {
        const auto add = [&](Lane sum, Lane a, Lane b) {
            return add_group_product(instruction.dot, sum, a, b);
        };
        if (instruction.immediate < 0) return map<Lane, Lane, Lane>(instruction, add);
        const auto a = snapshot(instruction.in[1]);
        each_lane(instruction.out, [&](int lane) {
            return add(vector(instruction.in[0])[lane], a[lane - lane % 4 + instruction.immediate],
                       vector(instruction.in[2])[lane]);
        });
    }

    void execute(const Instruction& instruction) const;

    int lanes_;
    Index first_slot_;
    Scalar* scalars_;
    Lane* vectors_;
    Scalar arguments_;
    Scalar scratch_;
    const Instruction* end_;
};

void Call::execute(const Instruction& instruction) const {
    const Reg out = instruction.out;
    const auto& in = instruction.in;
    const Index immediate = instruction.immediate;
    const int count = instruction.count;
    std::uint8_t* const memory = instruction.base ? address(instruction) : nullptr;
    for (const Reg temporary : instruction.temporaries) {
        if (temporary) fill(temporary, clobbered);
    }

    switch (instruction.op) {
        case Op::arguments: scalar(out) = arguments_; break;
        case Op::scratch: scalar(out) = scratch_ + static_cast<Scalar>(immediate); break;
        case Op::set: scalar(out) = static_cast<Scalar>(immediate); break;
        case Op::scalar_add: scalar(out) = scalar(in[0]) + second(instruction); break;
        case Op::scalar_subtract: scalar(out) = scalar(in[0]) - second(instruction); break;
        case Op::scalar_multiply: scalar(out) = scalar(in[0]) * second(instruction); break;
        case Op::scalar_load:
            scalar(out) = 0;
            std::memcpy(&scalar(out), memory, static_cast<std::size_t>(count));
            break;
        case Op::scalar_store:
            std::memcpy(memory, &scalar(in[0]), static_cast<std::size_t>(count));
            break;

        case Op::loop:
        case Op::end_loop:
        case Op::when:
        case Op::end_when:
        case Op::prefetch: break;

        case Op::load:
            each_lane(out, [&](int lane) {
                return lane < count ? read_element(memory, instruction.type, lane) : 0;
            });
            break;
        case Op::store:
            for (int lane = 0; lane < count; ++lane) {
                write_element(memory, instruction.type, lane, vector(in[0])[lane]);
            }
            break;
        case Op::broadcast: fill(out, read_element(memory, s32, 0)); break;

        case Op::splat: fill(out, static_cast<Lane>(immediate)); break;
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
        case Op::fma: map<float, float, float>(instruction, std::fmaf); break;
        case Op::maximum: map<float, float>(instruction, maximum); break;
        case Op::at_least: map<float, float>(instruction, at_least); break;
        case Op::at_most: map<float, float>(instruction, at_most); break;
        case Op::round: map<float>(instruction, std::nearbyintf); break;
        case Op::scale_by_pow2: map<float, float>(instruction, scale_by_pow2); break;
        case Op::select:
            map<float, float, Lane, Lane>(instruction, [&](float a, float b, Lane yes, Lane no) {
                return holds(a, instruction.compare, b) ? yes : no;
            });
            break;
        case Op::to_f32:
            map<Lane>(instruction, [](Lane a) { return static_cast<float>(as_s32(a)); });
            break;
        case Op::to_s32: map<float>(instruction, to_s32); break;

        case Op::integer_add: map<Lane, Lane>(instruction, std::plus{}); break;
        case Op::bit_and: map<Lane, Lane>(instruction, std::bit_and{}); break;
        case Op::bit_or: map<Lane, Lane>(instruction, std::bit_or{}); break;
        case Op::shift_left: map<Lane>(instruction, [&](Lane a) { return a << immediate; }); break;
        case Op::shift_right:
            map<Lane>(instruction, [&](Lane a) { return as_s32(a) >> immediate; });
            break;

        case Op::dot_broadcast: fill(out, read_group(instruction.dot, memory, 0, count)); break;
        case Op::dot_load_quad:
            each_lane(out, [&, k = group_size(instruction.dot)](int lane) {
                return read_group(instruction.dot, memory, Index{k} * (lane % 4), k);
            });
            break;
        case Op::dot: dot(instruction); break;

        case Op::spill: copy(slot(immediate, in[0].bank), in[0]); break;
        case Op::reload: copy(out, slot(immediate, out.bank)); break;
    }
}

}  // namespace

void interpret(const Program& program, const void* arguments) {
    expect(program.lanes >= 4 && program.lanes <= max_lanes, "the interpreter has 4 to 64 lanes");
    Storage spare;
    Storage* kept = per_thread<Storage>();
    Call(program, arguments, kept != nullptr ? *kept : spare)
        .run_block(program.instructions.data());
}

Target interpreter_target() {
    return {
        .name = "interpreter",
        .architecture = "",
        .runnable = true,
        .lanes = 8,
        .vector_registers = 32,
        .max_tile_rows = 8,
        .indexed_addressing = true,
        .atoms = {DotAtom{}, DotAtom{.dot = Dot::u8_as_s16, .a = u8, .b = s8, .sum = s32, .k = 2}},
        .core = {},
        .backend = nullptr,
    };
}

}  // namespace lanewise::jit
