#include "cpu/jit/arm/peephole.hpp"

#include <gtest/gtest.h>

#include <algorithm>

#include "cpu/jit/executable_memory.hpp"
#include "cpu/jit/interpreter/interpreter.hpp"
#include "support/random.hpp"
#include "support/settings.hpp"

// The programs here are written in real registers. The banks use different numbers, so that the
// interpreter can take them for virtual ones.
namespace lanewise::jit::arm {
namespace {

Reg x(Index id) { return {static_cast<int>(id), Bank::scalar}; }
Reg v(Index id) { return {static_cast<int>(id) + 16, Bank::vector}; }

Instruction load(Reg out, Reg base, Index offset) {
    return {.op = Op::load, .out = out, .base = base, .offset = offset, .count = 4};
}

Instruction store(Reg in, Reg base, Index offset) {
    return {.op = Op::store, .in = {in}, .base = base, .offset = offset, .count = 4};
}

Instruction bump(Reg pointer, Index bytes) {
    return {.op = Op::scalar_add, .out = pointer, .in = {pointer}, .immediate = bytes};
}

Instruction sum(Reg out, Reg a, Reg b) { return {.op = Op::integer_add, .out = out, .in = {a, b}}; }

TEST(Peephole, PairsLoadsAndFoldsTheIncrement) {
    const std::vector<Fused> steps = fuse_accesses(
        {load(v(0), x(1), 16), sum(v(2), v(2), v(0)), load(v(1), x(1), 0), bump(x(1), 32)});
    ASSERT_EQ(steps.size(), 2U);
    EXPECT_EQ(steps[0].out, v(1));
    EXPECT_EQ(steps[0].second, v(0));
    EXPECT_EQ(steps[0].offset, 0);
    EXPECT_EQ(steps[0].advance, 32);
}

TEST(Peephole, PairsStoresAtTheLaterOne) {
    const std::vector<Fused> steps =
        fuse_accesses({store(v(0), x(1), 64), sum(v(1), v(0), v(0)), store(v(1), x(1), 80)});
    ASSERT_EQ(steps.size(), 2U);
    EXPECT_EQ(steps[1].in[0], v(0));
    EXPECT_EQ(steps[1].second, v(1));
}

// Two pointers, an index and four vectors, so that nearly every step bears on its neighbours.
Instruction random_step(test::Random& random) {
    const Reg pointer = x(random.between(1, 2));
    const std::array vectors{v(random.between(0, 3)), v(random.between(0, 3))};
    Instruction access =
        random.chance(0.5) ? load(vectors[0], pointer, 0) : store(vectors[0], pointer, 0);
    access.offset = random.pick({-16, 0, 0, 0, 16, 16, 32, 4, 20, 1024, 1040});
    if (random.chance(0.15)) access.index = x(3);

    switch (random.between(0, 11)) {
        case 0:
        case 1: return bump(pointer, random.pick({-256, -32, -16, 0, 4, 16, 32, 256}));
        case 2: return bump(x(3), random.pick({-16, 16}));
        case 3: return sum(vectors[0], vectors[0], vectors[1]);
        case 4: return {.op = Op::scalar_store, .in = {x(3)}, .base = pointer, .count = 8};
        case 5: access.type = u8; return access;
        default: return access;
    }
}

// A loop of two turns between straight code. No pointer strays 64 KiB from where it starts.
Program random_program(test::Random& random) {
    Program program;
    program.lanes = 4;
    program.registers = 32;
    std::vector<Instruction>& code = program.instructions;
    const auto add_steps = [&] {
        for (int i = 0; i < 30; ++i) code.push_back(random_step(random));
    };
    code = {{.op = Op::arguments, .out = x(1)},
            {.op = Op::scalar_copy, .out = x(2), .in = {x(1)}},
            {.op = Op::set, .out = x(3), .immediate = 16},
            {.op = Op::set, .out = x(4), .immediate = 2}};
    for (int i = 0; i < 4; ++i) code.push_back(load(v(i), x(1), 100 * i));
    add_steps();
    code.push_back({.op = Op::loop, .in = {x(4)}, .compare = Compare::greater});
    code.push_back(bump(x(4), -1));
    add_steps();
    code.push_back({.op = Op::end_loop, .in = {x(4)}, .compare = Compare::greater});
    add_steps();
    for (int i = 0; i < 4; ++i) code.push_back(store(v(i), x(1 + i % 2), 4096 + 32 * i));

    for (Instruction& instruction : code) {
        if (find_target("neon").backend->needs(instruction).temporaries > 0) {
            instruction.temporaries[0] = v(4);
        }
    }
    return program;
}

TEST(Peephole, KeepsTheMeaning) {
    const Target& neon = find_target("neon");
    if (!neon.runnable) GTEST_SKIP() << "this CPU has no NEON";

    test::Random contents(0);
    std::vector<std::uint64_t> initial(1 << 14);
    std::ranges::generate(initial, [&] { return contents.bits(); });
    const std::size_t middle = initial.size() / 2;

    const test::Seeds seeds = test::test_seeds(500);
    for (std::uint64_t seed = seeds.begin; seed < seeds.end; ++seed) {
        test::Random random(seed);
        const Program program = random_program(random);
        std::vector<std::uint64_t> expected = initial;
        interpret(program, &expected[middle]);

        std::vector<std::uint64_t> actual = initial;
        const ExecutableMemory code(neon.backend->lower(program).bytes);
        reinterpret_cast<void (*)(void*)>(code.address())(&actual[middle]);
        ASSERT_TRUE(actual == expected) << "LANEWISE_TEST_SEED=" << seed << "\n"
                                        << to_string(program);
    }
}

}  // namespace
}  // namespace lanewise::jit::arm
