#include "cpu/jit/allocator.hpp"

#include <algorithm>

#include "cpu/jit/interpreter/interpreter.hpp"
#include "jit/harness.hpp"
#include "jit/random_program.hpp"
#include "support/settings.hpp"

namespace lanewise::jit {
namespace {

using test::Random;

struct Arguments {
    void* memory;
};

// A small register file with awkward demands, for programs that only the interpreter runs.
class TinyBackend final : public Backend {
public:
    TinyBackend(int scalars, int vectors) {
        for (int id = scalars; id-- > 0;) registers_.scalars.push_back(2 * id + 1);
        for (int id = vectors; id-- > 0;) registers_.vectors.push_back(id);
    }

    [[nodiscard]] const RegisterFile& registers() const override { return registers_; }

    [[nodiscard]] Needs needs(const Instruction& instruction) const override {
        switch (instruction.op) {
            case Op::select:
            case Op::store: return {.temporaries = 1};
            case Op::to_s32: return {.temporaries = 3};
            case Op::dot: return {.temporaries = 1, .second_input_below = 6};
            default: return {};
        }
    }

    [[nodiscard]] MachineCode lower(const Program& /*program*/) const override { return {}; }

private:
    RegisterFile registers_;
};

bool keeps_the_rules(const Instruction& instruction, const Backend& backend) {
    std::vector<Reg> used{instruction.out};
    for (const Reg reg : instruction.inputs()) used.push_back(reg);
    const Needs needs = backend.needs(instruction);
    for (const Reg reg : std::span(instruction.temporaries).first(needs.temporaries)) {
        if (!reg || std::ranges::count(used, reg) > 0) return false;
        used.push_back(reg);
    }
    const auto is_offered = [&file = backend.registers()](Reg reg) {
        const std::vector<int>& offered = reg.bank == Bank::scalar ? file.scalars : file.vectors;
        return !reg || std::ranges::count(offered, reg.id) == 1;
    };
    return std::ranges::all_of(used, is_offered) &&
           (needs.second_input_below == 0 || instruction.in[1].id < needs.second_input_below);
}

// Runs the program as recorded on the interpreter, and allocated on `execute`. Returns its spills.
int check_allocation(const Target& target, const Backend& backend, Random& random,
                     const std::function<void(const Program&, const void*)>& execute) {
    const Program program = random_program(target, random);
    const Program allocated = allocate_registers(program, backend);
    EXPECT_TRUE(allocated.constants.empty());
    for (const Instruction& instruction : allocated.instructions) {
        EXPECT_TRUE(keeps_the_rules(instruction, backend)) << name_of(instruction.op);
    }
    for (int turn = 0; turn < 3; ++turn) {
        Lanes expected = random_memory(target, random);
        Lanes actual = expected;
        interpret(program, expected.data());
        execute(allocated, actual.data());
        EXPECT_TRUE(actual == expected) << to_string(program) << "became\n" << to_string(allocated);
    }
    return count_of(Op::spill, allocated);
}

// `check` returns the number of spills, and most programs must have some.
void for_each_seed(int count, const std::function<int(Random&)>& check) {
    const test::Seeds seeds = test::test_seeds(count);
    std::uint64_t spilling = 0;
    for (auto seed = seeds.begin; seed < seeds.end && !testing::Test::HasFailure(); ++seed) {
        SCOPED_TRACE("LANEWISE_TEST_SEED=" + std::to_string(seed));
        Random random(seed);
        EXPECT_NO_THROW(spilling += check(random) > 0 ? 1 : 0);
    }
    EXPECT_GE(spilling, (seeds.end - seeds.begin) / 2);
}

TEST(Allocator, KeepsTheMeaningOnTinyRegisterFiles) {
    const Target target = interpreter_with_lanes(4);
    for_each_seed(400, [&](Random& random) {
        const auto scalars = static_cast<int>(random.between(3, 8));
        const TinyBackend backend(scalars, static_cast<int>(random.between(6, 16)));
        return check_allocation(target, backend, random, interpret);
    });
}

TEST(Allocator, ServesALoopWithMoreRestrictedValuesThanTheirRegisters) {
    const Target target = interpreter_with_lanes(4);
    const Program program = record(target, [&](Builder& b) {
        const Int memory = b.argument(&Arguments::memory);
        const VecVariable sum = b.vector_variable(0.0F);
        b.repeat(2, [&] {
            for (int a = 1; a <= 10; ++a)
                b.dot(*target.atom(f32, f32), sum, static_cast<float>(a), 1.0F, 0);
        });
        b.store(memory, sum, {.count = 1});
    });
    float total = 0;
    const Arguments arguments{&total};
    interpret(allocate_registers(program, TinyBackend(4, 16)), &arguments);
    EXPECT_EQ(total, 110);
}

class AllocatorOnBackend : public testing::TestWithParam<std::string> {};

TEST_P(AllocatorOnBackend, KeepsTheMeaning) {
    const Target& target = find_target(GetParam());
    const auto execute = [&](const Program& allocated, const void* arguments) {
        NativeCode(*target.backend, allocated)(arguments);
    };
    for_each_seed(100, [&](Random& random) {
        return check_allocation(target, *target.backend, random, execute);
    });
}

INSTANTIATE_TEST_SUITE_P(, AllocatorOnBackend, testing::ValuesIn(tested_backends()), target_label);
GTEST_ALLOW_UNINSTANTIATED_PARAMETERIZED_TEST(AllocatorOnBackend);

// An inner loop that needs every register of both banks, amid values that live across it.
void crowded_loop(Builder& b, const RegisterFile& file, int idle_values) {
    const Int memory = b.argument(&Arguments::memory);
    std::vector<Int> idle_scalars;
    std::vector<Vec> idle_vectors;
    for (Index i = 0; i < idle_values; ++i) {
        idle_scalars.push_back(b.load_scalar({memory, 8 * i}));
        idle_vectors.push_back(b.load({memory, 64 * i}));
    }
    b.repeat(b.load_scalar(memory), [&] {
        // The counter takes one scalar register; a loaded vector and a constant take one each.
        std::vector<IntVariable> pointers;
        std::vector<VecVariable> sums;
        while (pointers.size() < file.scalars.size() - 1) pointers.push_back(b.variable(memory));
        while (sums.size() < file.vectors.size() - 2) sums.push_back(b.vector_variable(0.0F));
        b.repeat(100, [&] {
            for (std::size_t i = 0; i < std::max(pointers.size(), sums.size()); ++i) {
                const VecVariable& sum = sums[i % sums.size()];
                sum.set(b.fma(b.load(pointers[i % pointers.size()]), 3.0F, sum));
            }
            for (const IntVariable& pointer : pointers) pointer += 64;
        });
        for (const VecVariable& sum : sums) b.store(memory, sum);
    });
    for (const Int& scalar : idle_scalars) b.store_scalar(memory, scalar);
    for (const Vec& vector : idle_vectors) b.store(memory, vector);
}

void expect_clean_inner_loop(const Target& target, const Backend& backend, int idle_values) {
    const auto generator = [&](Builder& b) { crowded_loop(b, backend.registers(), idle_values); };
    Program loop = allocate_registers(record(target, generator), backend);
    EXPECT_GT(count_of(Op::spill, loop), 0);

    std::vector<Instruction>& body = loop.instructions;
    body.erase(std::ranges::find(body, Op::end_loop, &Instruction::op), body.end());
    body.erase(body.begin(),
               std::ranges::find(body.rbegin(), body.rend(), Op::loop, &Instruction::op).base());
    EXPECT_GT(count_of(Op::fma, loop), 0);
    for (const Op op : {Op::spill, Op::reload, Op::splat, Op::copy, Op::scalar_copy}) {
        EXPECT_EQ(count_of(op, loop), 0) << target.name << "\n" << to_string(loop);
    }
}

TEST(Allocator, LeavesNoSpillInALoopWhoseValuesFit) {
    for (const int idle_values : {0, 3, 50}) {
        expect_clean_inner_loop(interpreter_target(), TinyBackend(4, 6), idle_values);
        for (const Target& target : targets()) {
            if (target.backend) expect_clean_inner_loop(target, *target.backend, idle_values);
        }
    }
}

}  // namespace
}  // namespace lanewise::jit
