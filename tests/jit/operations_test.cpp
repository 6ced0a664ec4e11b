// Each operation on each back end against the interpreter. The test chooses the real registers
// itself, to reach every way in which operands can coincide, and then compares all registers.

#include <algorithm>
#include <cstddef>
#include <cstring>

#include "core/text.hpp"
#include "cpu/jit/interpreter/interpreter.hpp"
#include "jit/forms.hpp"
#include "support/guarded_memory.hpp"

namespace lanewise::jit {
namespace {

using test::Edge;
using test::Random;

constexpr Index window_bytes = 320;

// What a trial's kernel loads at its start and stores at its end, and the memory that it may touch.
struct State {
    std::array<Index, 32> scalars{};
    std::array<std::array<Lane, 64>, 32> vectors{};
    std::array<std::byte, window_bytes> window{};
};

std::vector<Reg*> operands_of(Instruction& instruction) {
    std::vector<Reg*> operands{&instruction.out, &instruction.base, &instruction.index};
    for (Reg& input : instruction.in) operands.push_back(&input);
    std::erase_if(operands, [](const Reg* reg) { return !*reg; });
    return operands;
}

// The form with its operands numbered from 0 in each bank, in every way that some can be equal.
std::vector<Instruction> aliasings_of(Instruction form) {
    std::vector<Instruction> all;
    const std::vector<Reg*> operands = operands_of(form);
    const std::function<void(std::size_t)> number = [&](std::size_t next) {
        if (next == operands.size()) return all.push_back(form);
        int fresh = 0;
        for (const Reg* earlier : std::span(operands).first(next)) {
            if (earlier->bank == operands[next]->bank) fresh = std::max(fresh, earlier->id + 1);
        }
        // A loop that compares a register with itself might never end.
        for (int id = form.op == Op::end_loop ? fresh : 0; id <= fresh; ++id) {
            operands[next]->id = id;
            number(next + 1);
        }
    };
    number(0);
    return all;
}

// One instruction on random real registers, in a kernel of its own.
class Trial {
public:
    Trial(const Target& target, const Instruction& form, std::span<std::byte> window, Edge edge,
          Random& random)
        : target_(target),
          random_(random),
          window_(window),
          registers_(target.backend->registers()),
          subject_(form) {
        choose_registers();
        if (subject_.base) choose_offset(edge);
        program_.lanes = target.lanes;
        if (subject_.op == Op::table) {
            program_.tables.assign(2, Lanes(target.lanes));
            for (Lanes& table : program_.tables)
                std::ranges::generate(table, [&] { return random_.bits(); });
        }
        emit({.op = Op::arguments, .out = state_pointer_});
        move_registers(Op::scalar_load, Op::load);
        const auto before = std::ssize(program_.instructions);
        emit_subject();
        shown_.instructions.assign(program_.instructions.begin() + before,
                                   program_.instructions.end());
        move_registers(Op::scalar_store, Op::store);
    }

    testing::AssertionResult run(int times) {
        const NativeCode code(*target_.backend, program_);
        State before = random_state();
        for (; times > 0; --times) {
            draw_inputs(before);
            const State expected = after(before, [&](State* state) { interpret(program_, state); });
            const std::string difference =
                compare(before, after(before, std::cref(code)), expected);
            if (!difference.empty()) {
                return testing::AssertionFailure() << to_string(shown_) << difference;
            }
        }
        return testing::AssertionSuccess();
    }

private:
    void emit(const Instruction& instruction) { program_.instructions.push_back(instruction); }

    // Operands take registers from the front of the shuffled lists, and helpers from the back.
    void choose_registers() {
        std::vector<int>& scalars = registers_.scalars;
        std::vector<int>& vectors = registers_.vectors;
        random_.shuffle(scalars);
        random_.shuffle(vectors);
        const Needs needs = target_.backend->needs(subject_);
        while (needs.second_input_below > 0 &&
               vectors[subject_.in[1].id] >= needs.second_input_below) {
            random_.shuffle(vectors);
        }
        for (Reg* reg : operands_of(subject_)) {
            reg->id = (reg->bank == Bank::scalar ? scalars : vectors)[reg->id];
        }
        for (int i = 0; i < needs.temporaries; ++i) {
            subject_.temporaries.at(i) = {vectors.back(), Bank::vector};
            vectors.pop_back();
        }
        state_pointer_ = {scalars.back(), Bank::scalar};
        scalars.pop_back();
    }

    void choose_offset(Edge edge) {
        const Index skipped = edge == Edge::end ? window_bytes - bytes_accessed(subject_) : 0;
        subject_.offset = draw_offset(random_);
        base_plus_index_ = std::bit_cast<Index>(window_.data()) + skipped - subject_.offset;
        if (subject_.base == subject_.index && base_plus_index_ % 2 != 0) {
            ++subject_.offset;
            --base_plus_index_;
        }
    }

    void move_registers(Op scalar_op, Op vector_op) {
        const auto move = [&](Op op, Reg reg, std::size_t offset, int count) {
            Instruction instruction{.op = op,
                                    .base = state_pointer_,
                                    .offset = static_cast<Index>(offset),
                                    .count = count};
            (op == Op::scalar_load || op == Op::load ? instruction.out : instruction.in[0]) = reg;
            emit(instruction);
        };
        for (const int id : registers_.scalars) {
            move(scalar_op, {id, Bank::scalar}, offsetof(State, scalars) + sizeof(Index) * id, 8);
        }
        for (const int id : registers_.vectors) {
            const std::size_t offset = offsetof(State, vectors) + sizeof(State{}.vectors[0]) * id;
            move(vector_op, {id, Bank::vector}, offset, target_.lanes);
        }
    }

    // Some operations show their effect only with others around them.
    void emit_subject() {
        switch (subject_.op) {
            case Op::arguments: return;
            case Op::scratch: return emit_scratch();
            case Op::loop:
            case Op::end_loop:
            case Op::when: return emit_control();
            case Op::spill:
            case Op::reload: return emit_round_trip();
            default: return emit(subject_);
        }
    }

    // Uses the last bytes of the memory, then keeps only the address's bits below a cache line.
    void emit_scratch() {
        const Reg address = subject_.out;
        const int count = target_.lanes;
        program_.scratch_bytes = subject_.immediate + target_.vector_bytes();
        emit(subject_);
        emit({.op = Op::store, .in = {spare(Bank::vector, 0)}, .base = address, .count = count});
        emit({.op = Op::load, .out = spare(Bank::vector, 1), .base = address, .count = count});
        emit({.op = Op::scalar_multiply, .out = address, .in = {address}, .immediate = 1LL << 58});
    }

    // Counts the turns of the body.
    void emit_control() {
        const Reg turns = spare(Bank::scalar, 0);
        emit({.op = Op::set, .out = turns});
        emit(subject_.op == Op::end_loop ? Instruction{.op = Op::loop, .in = {turns}} : subject_);
        emit({.op = Op::scalar_add, .out = turns, .in = {turns}, .immediate = 1});
        if (subject_.op == Op::when) return emit({.op = Op::end_when});
        if (subject_.op == Op::loop) return emit({.op = Op::end_loop, .in = {turns}});

        // From the third turn on, the test fails.
        const Index bound = subject_.immediate;
        const Compare compare = subject_.compare;
        const Index above = compare == Compare::equal || compare == Compare::less_equal ? 1 : 0;
        const Index below = compare == Compare::greater_equal ? 1 : 0;
        emit({.op = Op::when, .in = {turns}, .immediate = 3});
        emit({.op = Op::set, .out = subject_.in[0], .immediate = bound + above - below});
        if (subject_.in[1]) emit({.op = Op::set, .out = subject_.in[1], .immediate = bound});
        emit({.op = Op::end_when});
        emit(subject_);
    }

    // Another slot of each bank is written in between.
    void emit_round_trip() {
        const Index slot = subject_.immediate;
        const Bank bank = subject_.out.bank;
        const Bank other = bank == Bank::scalar ? Bank::vector : Bank::scalar;
        program_.scalar_slots = program_.vector_slots = static_cast<int>(slot) + 2;
        emit({.op = Op::spill, .in = subject_.in, .immediate = slot});
        emit({.op = Op::spill, .in = {spare(bank, 0)}, .immediate = slot + 1});
        emit({.op = Op::spill, .in = {spare(other, 0)}, .immediate = slot});
        emit({.op = Op::reload, .out = subject_.out, .immediate = slot});
    }

    [[nodiscard]] Reg spare(Bank bank, int which) const {
        return {(bank == Bank::scalar ? registers_.scalars : registers_.vectors).rbegin()[which],
                bank};
    }

    State random_state() {
        State state;
        for (Index& scalar : state.scalars) scalar = static_cast<Index>(random_.bits());
        for (auto& vector : state.vectors) {
            std::generate_n(vector.begin(), target_.lanes, [&] { return random_.bits(); });
        }
        for (std::byte& byte : state.window) byte = static_cast<std::byte>(random_.bits());
        return state;
    }

    void draw_inputs(State& state) {
        for (const int input : {0, 2, 3, 1}) {
            const Reg reg = subject_.in.at(input);
            if (!reg) continue;
            if (reg.bank == Bank::scalar) {
                state.scalars.at(reg.id) = draw_scalar(random_, subject_.immediate);
            } else {
                for (int lane = 0; lane < target_.lanes; ++lane) {
                    state.vectors.at(reg.id).at(lane) =
                        draw_lane(random_, subject_, input, lane, target_.lanes);
                }
            }
        }
        if (!subject_.base) return;
        Index index = subject_.index ? random_.between(-(1LL << 40), 1LL << 40) : 0;
        if (subject_.index == subject_.base) index = base_plus_index_ / 2;
        if (subject_.index) state.scalars.at(subject_.index.id) = index;
        state.scalars.at(subject_.base.id) = base_plus_index_ - index;
    }

    State after(State state, const std::function<void(State*)>& kernel) const {
        std::memcpy(window_.data(), state.window.data(), window_bytes);
        kernel(&state);
        std::memcpy(state.window.data(), window_.data(), window_bytes);
        return state;
    }

    // The first difference; empty if there is none.
    [[nodiscard]] std::string compare(const State& before, const State& actual,
                                      const State& expected) const {
        if (actual.window != expected.window) return "memory differs";
        for (const int id : registers_.scalars) {
            if (actual.scalars.at(id) == expected.scalars.at(id)) continue;
            return text("r{} is {}, not {}", id, actual.scalars.at(id), expected.scalars.at(id));
        }
        for (const int id : registers_.vectors) {
            if (actual.vectors.at(id) == expected.vectors.at(id)) continue;
            for (int lane = 0; lane < target_.lanes; ++lane) {
                const Lane found = actual.vectors.at(id).at(lane);
                const Lane wanted = expected.vectors.at(id).at(lane);
                const bool is_result = subject_.out == Reg{id, Bank::vector};
                if (is_result ? is_allowed(subject_, found, wanted) : found == wanted) continue;
                return text("lane {} of v{} is {:#x}, not {:#x}, for the inputs{}", lane, id, found,
                            wanted, inputs_text(before, lane));
            }
        }
        return "";
    }

    [[nodiscard]] std::string inputs_text(const State& state, int lane) const {
        std::string inputs;
        for (const Reg reg : subject_.in) {
            if (reg && reg.bank == Bank::vector)
                inputs += text(" {:#x}", state.vectors.at(reg.id).at(lane));
        }
        return inputs;
    }

    const Target& target_;
    Random& random_;
    std::span<std::byte> window_;
    RegisterFile registers_;  // Those whose values are compared.
    Instruction subject_;
    Reg state_pointer_;
    Index base_plus_index_ = 0;
    Program program_;
    Program shown_;
};

using TargetAndOperation = std::tuple<std::string, Op>;

class Operation : public testing::TestWithParam<TargetAndOperation> {};

TEST_P(Operation, AgreesWithTheInterpreter) {
    const auto& [name, op] = GetParam();
    const Target& target = find_target(name);
    std::vector<Instruction> cases;
    for (const Instruction& form : forms_of(op, target)) {
        for (const Instruction& aliasing : aliasings_of(form)) cases.push_back(aliasing);
    }
    if (cases.empty()) return;  // The target lacks it; EachHasForms shows that some target has it.

    // An operation with few forms gets more choices of registers and offsets.
    const bool uses_memory = static_cast<bool>(cases[0].base);
    const Index rounds = ceil_div(uses_memory ? 200 : 40, std::ssize(cases));
    Random random(static_cast<std::uint64_t>(op));
    for (const Edge edge :
         uses_memory ? std::vector{Edge::start, Edge::end} : std::vector{Edge::end}) {
        const test::GuardedMemory window(window_bytes, edge);
        for (Index trial = 0; trial < rounds * std::ssize(cases); ++trial) {
            const Instruction& form = cases[trial % cases.size()];
            ASSERT_TRUE(
                Trial(target, form, window.bytes(), edge, random).run(uses_memory ? 1 : 12));
        }
    }
}

std::string label(const testing::TestParamInfo<TargetAndOperation>& info) {
    return std::get<0>(info.param) + "_" + name_of(std::get<1>(info.param));
}

INSTANTIATE_TEST_SUITE_P(, Operation,
                         testing::Combine(testing::ValuesIn(tested_backends()),
                                          testing::ValuesIn(all_operations())),
                         label);
GTEST_ALLOW_UNINSTANTIATED_PARAMETERIZED_TEST(Operation);

TEST(Operations, EachHasForms) {
    const std::vector<Op> operations = all_operations();
    EXPECT_GT(operations.size(), static_cast<std::size_t>(Op::reload));
    for (const Op op : operations) {
        EXPECT_FALSE(forms_of(op, find_target("avx2")).empty()) << name_of(op) << " has no test";
    }
}

}  // namespace
}  // namespace lanewise::jit
