#include "gpu/simulator/simulator.hpp"

#include <bit>
#include <cmath>
#include <limits>
#include <memory>

#include "core/fail.hpp"
#include "gpu/simulator/machine.hpp"

namespace lanewise::gpu {
namespace {

using Bits = std::uint64_t;
using Register = Machine::Register;

float float_of(Index bits) { return std::bit_cast<float>(static_cast<std::int32_t>(bits)); }
Index bits_of(float value) { return std::bit_cast<std::int32_t>(value); }

float decode_f16(Index bits) {
    const int exponent = static_cast<int>(bits >> 10 & 31);
    const auto fraction = static_cast<float>(bits & 1023);
    float size = fraction * 0x1p-24F;
    if (exponent > 0) size = (fraction + 1024) * float_of(Index{exponent + 102} << 23);
    if (exponent == 31) size = float_of(fraction == 0 ? 0x7F800000 : 0x7FC00000);
    return (bits & 0x8000) != 0 ? -size : size;
}

Index encode_f16(Index bits) {
    const Index sign = bits >> 16 & 0x8000;
    const Index size = bits & 0x7FFFFFFF;
    if (std::isnan(float_of(size))) return sign | 0x7E00;
    if (float_of(size) < 0x1p-14F) return sign | std::lrint(float_of(size) * 0x1p24F);
    return sign | std::min<Index>(((size + 0xFFF + (size >> 13 & 1)) >> 13) - (112 << 10), 0x7C00);
}

Index encode_bf16(Index bits) {
    if (std::isnan(float_of(bits))) return (bits >> 16 & 0xFFFF) | 0x40;
    return (bits + 0x7FFF + (bits >> 16 & 1)) >> 16 & 0xFFFF;
}

Index to_i32(float x) {
    return std::isnan(x) ? 0 : std::llrint(std::clamp<double>(x, -0x1p31, 0x1p31 - 1));
}

// One instruction's operands and result, in all lanes.
struct Sweep {
    std::span<Index> result;
    const Index* a;
    const Index* b;
    const Index* c;

    template <class Function>
    void integers(Function function) const {
        for (std::size_t i = 0; i < result.size(); ++i) {
            result[i] = static_cast<Index>(function(a[i], b[i]));
        }
    }

    template <class Function>
    void reals(Function function) const {
        for (std::size_t i = 0; i < result.size(); ++i) {
            result[i] = bits_of(function(float_of(a[i]), float_of(b[i]), float_of(c[i])));
        }
    }

    template <class Function>
    void compare(bool of_reals, Function function) const {
        integers([&](Index x, Index y) {
            return of_reals ? function(float_of(x), float_of(y)) : function(x, y);
        });
    }
};

bool sweep_reals(Op op, const Sweep& all) {
    switch (op) {
        case Op::add: all.reals([](float a, float b, float) { return a + b; }); break;
        case Op::subtract: all.reals([](float a, float b, float) { return a - b; }); break;
        case Op::multiply: all.reals([](float a, float b, float) { return a * b; }); break;
        case Op::divide: all.reals([](float a, float b, float) { return a / b; }); break;
        case Op::fma: all.reals([](float a, float b, float c) { return std::fma(a, b, c); }); break;
        case Op::sqrt: all.reals([](float a, float, float) { return std::sqrt(a); }); break;
        case Op::round: all.reals([](float a, float, float) { return std::nearbyint(a); }); break;
        case Op::scale:
            all.integers([](Index a, Index b) {
                return bits_of(std::ldexp(float_of(a), static_cast<int>(b)));
            });
            break;
        default: return false;
    }
    return true;
}

void sweep(Op op, bool of_reals, const Sweep& all) {
    if (of_reals && sweep_reals(op, all)) return;
    switch (op) {
        case Op::bit_cast:
        case Op::resize: return all.integers([](Index a, Index) { return a; });
        case Op::add: return all.integers([](Bits a, Bits b) { return a + b; });
        case Op::subtract: return all.integers([](Bits a, Bits b) { return a - b; });
        case Op::multiply: return all.integers([](Bits a, Bits b) { return a * b; });
        case Op::divide: return all.integers([](Bits a, Bits b) { return a / b; });
        case Op::remainder: return all.integers([](Bits a, Bits b) { return a % b; });
        case Op::minimum: return all.integers([](Index a, Index b) { return std::min(a, b); });
        case Op::bit_and: return all.integers(std::bit_and{});
        case Op::bit_or: return all.integers(std::bit_or{});
        case Op::bit_xor: return all.integers(std::bit_xor{});
        case Op::shift_left: return all.integers([](Bits a, Bits b) { return a << b; });
        case Op::shift_right: return all.integers([](Index a, Index b) { return a >> b; });
        case Op::less: return all.compare(of_reals, std::less{});
        case Op::less_equal: return all.compare(of_reals, std::less_equal{});
        case Op::equal: return all.compare(of_reals, std::equal_to{});
        case Op::not_equal: return all.compare(of_reals, std::not_equal_to{});
        case Op::to_f32:
            return all.integers([](Index a, Index) { return bits_of(static_cast<float>(a)); });
        case Op::to_i32: return all.integers([](Index a, Index) { return to_i32(float_of(a)); });
        case Op::decode_f16:
            return all.integers([](Index a, Index) { return bits_of(decode_f16(a)); });
        case Op::encode_f16: return all.integers([](Index a, Index) { return encode_f16(a); });
        case Op::encode_bf16: return all.integers([](Index a, Index) { return encode_bf16(a); });
        default: internal_error("the simulator meets an operation on the wrong type");
    }
}

// For each element of a matrix operand, row by row, its place: slot * lanes + lane.
std::vector<int> places_of(const Layout& layout) {
    std::vector<int> places;
    for (Index i = 0; i < layout.elements(); ++i) {
        const std::array index{i / layout.size(1), i % layout.size(1)};
        places.push_back(static_cast<int>(layout.offset_of(index)));
    }
    return places;
}

class Interpreter {
public:
    Interpreter(const Kernel& kernel, const Table& device, const Simulation& simulation)
        : machine_(kernel, device),
          memory_(machine_, simulation),
          ends_(kernel.instructions.size()) {
        std::vector<std::size_t> open;
        for (std::size_t i = 0; i < ends_.size(); ++i) {
            const Op op = kernel.instructions[i].op;
            if (op == Op::loop || op == Op::when) open.push_back(i);
            if (op != Op::end) continue;
            ends_[open.back()] = i;
            open.pop_back();
        }
        if (const auto& matrix = device.matrix) {
            places_ = {places_of(matrix->a), places_of(matrix->b), places_of(matrix->c)};
        }
    }

    void run() {
        for (Index group = 0; group < machine_.kernel.groups; ++group) {
            machine_.start(group);
            memory_.start_group();
            run(0, ends_.size());
        }
        memory_.start_group();
    }

private:
    void run(std::size_t begin, std::size_t end) {
        for (std::size_t i = begin; i < end; ++i) {
            const Instruction& instruction = machine_.kernel.instructions[i];
            machine_.instruction = &instruction;
            switch (instruction.op) {
                case Op::loop:
                case Op::when:
                    branch(instruction, i);
                    i = ends_[i];
                    break;
                case Op::lane_id:
                case Op::sub_group_id:
                case Op::group_id: identify(instruction); break;
                case Op::copy: copy(instruction); break;
                case Op::select: select(instruction); break;
                case Op::shuffle: shuffle(instruction); break;
                case Op::matrix: multiply(instruction); break;
                case Op::message: memory_.send(); break;
                case Op::commit: memory_.commit(); break;
                case Op::wait: memory_.wait(instruction.detail); break;
                case Op::barrier:
                    machine_.forbid(machine_.everyone & ~machine_.active, "it misses a barrier");
                    memory_.barrier();
                    break;
                default: compute(instruction);
            }
        }
    }

    void branch(const Instruction& instruction, std::size_t position) {
        const Lanes outer = machine_.active;
        const bool is_loop = instruction.op == Op::loop;
        const std::vector<Index> first =
            machine_.read_specified(instruction.operands.front(), outer).values;
        const std::vector<Index> last =
            machine_.read_specified(instruction.operands.back(), outer).values;
        for (Index turn = 0; is_loop || turn == 0; ++turn) {
            for (int lane = 0; lane < machine_.lanes; ++lane) {
                const bool runs = is_loop ? first[lane] + turn < last[lane] : first[lane] != 0;
                machine_.active[lane] = outer[lane] && runs;
            }
            if (machine_.active.none()) break;
            if (is_loop) {
                Register& counter = machine_.write(instruction.results[0]);
                for (int lane = 0; lane < machine_.lanes; ++lane)
                    counter.values[lane] = first[lane] + turn;
            }
            run(position + 1, ends_[position]);
        }
        machine_.active = outer;
    }

    void identify(const Instruction& instruction) {
        const int width = machine_.kernel.sub_group_size;
        Register& result = machine_.write(instruction.results[0]);
        for (int lane = 0; lane < machine_.lanes; ++lane) {
            const Index within = instruction.op == Op::lane_id ? lane % width : lane / width;
            result.values[lane] = instruction.op == Op::group_id ? machine_.group : within;
        }
    }

    void copy(const Instruction& instruction) {
        const Register& source = machine_.read(instruction.operands[0]);
        Register& result = machine_.unchecked(instruction.results[0]);
        const Lanes& active = machine_.active;
        if (active == machine_.everyone) {
            result.values = source.values;
        } else {
            result.values.resize(machine_.lanes);
            for (int lane = 0; lane < machine_.lanes; ++lane) {
                if (active[lane]) result.values[lane] = source.values[lane];
            }
        }
        result.written |= active;
        result.unspecified = (result.unspecified & ~active) | (source.unspecified & active);
    }

    void compute(const Instruction& instruction) {
        std::array<const Index*, 3> values{};
        Lanes unspecified;
        for (std::size_t i = 0; i < instruction.operands.size(); ++i) {
            const Register& operand = machine_.read(instruction.operands[i]);
            std::fill(values.begin() + static_cast<Index>(i), values.end(), operand.values.data());
            unspecified |= operand.unspecified;
        }
        Register& result = machine_.write(instruction.results[0]);
        result.unspecified = unspecified;
        const bool of_reals = instruction.operands[0].type == Type::f32;
        sweep(instruction.op, of_reals, {result.values, values[0], values[1], values[2]});
        if (instruction.results[0].type != Type::i32) return;
        for (Index& value : result.values) value = static_cast<std::int32_t>(value);
    }

    void select(const Instruction& instruction) {
        const Register& condition = machine_.read(instruction.operands[0]);
        const Register& yes = machine_.read(instruction.operands[1]);
        const Register& no = machine_.read(instruction.operands[2]);
        Register& result = machine_.write(instruction.results[0]);
        const bool doubtful = (yes.unspecified | no.unspecified).any();
        for (int lane = 0; lane < machine_.lanes; ++lane) {
            const Register& chosen = condition.values[lane] != 0 ? yes : no;
            result.values[lane] = chosen.values[lane];
            if (doubtful) result.unspecified[lane] = chosen.unspecified[lane];
        }
        result.unspecified |= condition.unspecified;
    }

    void shuffle(const Instruction& instruction) {
        const int width = machine_.kernel.sub_group_size;
        const Register& source = machine_.read(instruction.operands[0]);
        const Register& from = machine_.read_specified(instruction.operands[1], machine_.active);
        Register& result = machine_.write(instruction.results[0]);
        for (const int first : machine_.active_sub_groups()) {
            for (int lane = first; lane < first + width; ++lane) {
                const Index other = from.values[lane];
                if (other < 0 || other >= width) machine_.fault(lane, "it reads from no lane");
                result.values[lane] = source.values[first + other];
                result.unspecified[lane] = source.unspecified[first + other];
            }
        }
    }

    // Each sum of products is exact, or nearly, and rounded once.
    void multiply(const Instruction& instruction) {
        const auto& matrix = machine_.device.matrix;
        const int width = machine_.kernel.sub_group_size;
        const auto type = static_cast<DataType>(instruction.detail);
        if (!matrix || (type != f16 && type != bf16))
            machine_.fault(0, "illegal matrix instruction");
        const int a_registers = matrix->m * matrix->k * 2 / matrix->a_unit / width;
        const int b_registers = matrix->k * matrix->n / 2 / width;
        const int c_registers = matrix->m * matrix->n / width;
        if (std::ssize(instruction.operands) != a_registers + b_registers + c_registers ||
            std::ssize(instruction.results) != c_registers) {
            machine_.fault(0, "illegal matrix instruction");
        }
        std::vector<const Index*> in;
        std::vector<Index*> out;
        for (const Operand& each : instruction.operands) {
            in.push_back(machine_.read_specified(each, machine_.active).values.data());
        }
        for (const Operand& each : instruction.results)
            out.push_back(machine_.unchecked(each).values.data());

        const int shift = std::countr_zero(static_cast<unsigned>(width));
        std::array<std::vector<float>, 2> factors;
        const auto gather = [&](int operand, int first_register, int paired, int first) {
            factors.at(operand).clear();
            for (const int place : places_.at(operand)) {
                const int slot = place >> shift;
                const Index word =
                    in[first_register + (slot >> paired)][first + (place & (width - 1))];
                const Index half = word >> (slot & paired) * 16 & 0xFFFF;
                factors.at(operand).push_back(type == f16 ? decode_f16(half)
                                                          : float_of(half << 16));
            }
        };
        for (const int first : machine_.active_sub_groups()) {
            gather(0, 0, matrix->a_unit / 4, first);
            gather(1, a_registers, 1, first);
            const int* place = places_[2].data();
            for (int row = 0; row < matrix->m; ++row) {
                for (int column = 0; column < matrix->n; ++column, ++place) {
                    const int lane = first + (*place & (width - 1));
                    double sum = float_of(in[a_registers + b_registers + (*place >> shift)][lane]);
                    for (int k = 0; k < matrix->k; ++k) {
                        sum += double{factors[0][row * matrix->k + k]} *
                               factors[1][k * matrix->n + column];
                    }
                    out[*place >> shift][lane] = bits_of(static_cast<float>(sum));
                }
            }
        }
    }

    Machine machine_;
    Storage memory_;
    std::vector<std::size_t> ends_;  // Of each loop and `when`, the position of its end.
    std::array<std::vector<int>, 3> places_;
};

}  // namespace

void simulate(const Kernel& kernel, const Table& device, const Simulation& simulation) {
    Interpreter(kernel, device, simulation).run();
}

void simulate(const Program& program, const Table& device, const Simulation& simulation) {
    std::vector<std::byte> memory(program.workspace_bytes + workspace_alignment, std::byte{0xFF});
    void* workspace = memory.data();
    std::size_t space = memory.size();
    std::align(workspace_alignment, program.workspace_bytes, workspace, space);
    const auto pointer = [&](const Parameter& parameter) {
        if (!parameter.is_workspace) return simulation.pointer(parameter);
        expect(parameter.bytes.end <= program.workspace_bytes,
               "a kernel strays from the workspace");
        return workspace;
    };
    for (const Kernel& kernel : program.kernels) {
        simulate(kernel, device, {pointer, simulation.observe});
    }
}

}  // namespace lanewise::gpu
