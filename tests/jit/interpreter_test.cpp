// The interpreter is the oracle of the other tests, so here it meets results written out in full.

#include "cpu/jit/interpreter/interpreter.hpp"

#include <bit>
#include <cmath>
#include <limits>

#include "jit/harness.hpp"
#include "support/errors.hpp"

namespace lanewise::jit {
namespace {

constexpr float infinity = std::numeric_limits<float>::infinity();
constexpr float nan = std::numeric_limits<float>::quiet_NaN();
constexpr Index lowest = std::numeric_limits<Index>::min();
constexpr Index highest = std::numeric_limits<Index>::max();

constexpr Reg memory{0, Bank::scalar};
constexpr Reg r1{1, Bank::scalar};
constexpr Reg r2{2, Bank::scalar};
constexpr Reg v1{1, Bank::vector};

Lanes floats(std::initializer_list<float> values) {
    Lanes lanes;
    for (const float value : values) {
        lanes.push_back(std::bit_cast<Lane>(std::isnan(value) ? nan : value));
    }
    return lanes;
}

Lanes integers(std::initializer_list<std::int32_t> values) {
    return {values.begin(), values.end()};
}

// Runs the instructions at four lanes, with `memory` pointing to the data.
template <class Data>
Data after(const std::vector<Instruction>& instructions, Data data) {
    Program program{.lanes = 4,
                    .instructions = {{.op = Op::arguments, .out = memory}},
                    .constants = {},
                    .tables = {}};
    program.instructions.insert(program.instructions.end(), instructions.begin(),
                                instructions.end());
    program.scratch_bytes = 128;
    program.scalar_slots = program.vector_slots = 2;
    interpret(program, data.data());
    return data;
}

// The result of a vector operation on these inputs.
Lanes apply(Instruction instruction, const std::vector<Lanes>& inputs) {
    std::vector<Instruction> instructions;
    Lanes data;
    for (int input = 0; input < std::ssize(inputs); ++input) {
        const Reg reg = instruction.in.at(input) = {1 + input, Bank::vector};
        instructions.push_back(
            {.op = Op::load, .out = reg, .base = memory, .offset = Index{16} * input, .count = 4});
        data.insert(data.end(), inputs[input].begin(), inputs[input].end());
    }
    instruction.out = v1;
    instructions.push_back(instruction);
    instructions.push_back({.op = Op::store, .in = {v1}, .base = memory, .count = 4});
    data.resize(16);
    data = after(instructions, data);
    return {data.begin(), data.begin() + 4};
}

// The same with every NaN made alike.
Lanes apply_f32(Op op, const std::vector<Lanes>& inputs) {
    const Lanes result = apply({.op = op}, inputs);
    const auto lane = [&](int i) { return std::bit_cast<float>(result[i]); };
    return floats({lane(0), lane(1), lane(2), lane(3)});
}

// The result of an operation that reads the bytes 0x80, 0x01, 0xFF, 0x7F, 5, 6, ... 16.
Lanes read(Instruction instruction) {
    instruction.out = v1;
    instruction.base = memory;
    return after({instruction, {.op = Op::store, .in = {v1}, .base = memory, .count = 4}},
                 Lanes{0x7FFF0180, 0x08070605, 0x0C0B0A09, 0x100F0E0D});
}

// What r1 holds after instructions that start with r1 = a and r2 = b.
Index scalar_result(std::vector<Instruction> instructions, Index a, Index b = 0) {
    instructions.insert(instructions.begin(), {{.op = Op::set, .out = r1, .immediate = a},
                                               {.op = Op::set, .out = r2, .immediate = b}});
    instructions.push_back({.op = Op::scalar_store, .in = {r1}, .base = memory, .count = 8});
    return after(instructions, std::array<Index, 1>{-2})[0];
}

TEST(Interpreter, ScalarArithmeticWraps) {
    EXPECT_EQ(scalar_result({{.op = Op::scalar_add, .out = r1, .in = {r1, r2}}}, highest, 1),
              lowest);
    EXPECT_EQ(scalar_result({{.op = Op::scalar_subtract, .out = r1, .in = {r1, r2}}}, 3, 5), -2);
    EXPECT_EQ(scalar_result({{.op = Op::scalar_multiply, .out = r1, .in = {r1}, .immediate = -2}},
                            highest),
              2);
    EXPECT_EQ(scalar_result({{.op = Op::scalar_copy, .out = r1, .in = {r2}}}, 3, 5), 5);
}

TEST(Interpreter, NarrowScalarsAreZeroExtended) {
    const Instruction load{
        .op = Op::scalar_load, .out = r1, .base = memory, .index = r2, .offset = -100, .count = 2};
    EXPECT_EQ(scalar_result({load}, -1, 100), 0xFFFE);
    EXPECT_EQ(after({{.op = Op::set, .out = r1, .immediate = 0x123456},
                     {.op = Op::scalar_store, .in = {r1}, .base = memory, .offset = 1, .count = 2}},
                    Lanes{0xAAAAAAAA}),
              Lanes{0xAA3456AA});
}

TEST(Interpreter, BranchesCompareWithSign) {
    std::string outcomes;
    for (const Compare compare : all_compares) {
        for (const Index a : {-1, 1, 2}) {
            const Index taken = scalar_result({{.op = Op::when, .in = {r1, r2}, .compare = compare},
                                               {.op = Op::set, .out = r1, .immediate = 9},
                                               {.op = Op::end_when}},
                                              a, 1);
            outcomes += taken == 9 ? 'y' : '-';
        }
        outcomes += ' ';
    }
    EXPECT_EQ(outcomes, "-y- y-y y-- yy- --y -yy ");
}

TEST(Interpreter, LoopsTestAtBothEnds) {
    const std::vector<Instruction> doubling{
        {.op = Op::loop, .in = {r1}, .immediate = 0, .compare = Compare::greater},
        {.op = Op::when, .in = {r2}, .immediate = 1},
        {.op = Op::scalar_add, .out = r1, .in = {r1}, .immediate = 1},
        {.op = Op::end_when},
        {.op = Op::scalar_multiply, .out = r1, .in = {r1}, .immediate = 2},
        {.op = Op::end_loop, .in = {r1}, .immediate = 20, .compare = Compare::less}};
    EXPECT_EQ(scalar_result(doubling, -3), -3);
    EXPECT_EQ(scalar_result(doubling, 3), 24);
    EXPECT_EQ(scalar_result(doubling, 50), 100);
    EXPECT_EQ(scalar_result(doubling, 1, 1), 22);
}

TEST(Interpreter, ScratchIsAlignedAndSlotsAreApart) {
    EXPECT_EQ(scalar_result({{.op = Op::scratch, .out = r1, .immediate = 68}}, 0) % 64, 4);
    EXPECT_EQ(scalar_result({{.op = Op::spill, .in = {r2}, .immediate = 0},
                             {.op = Op::spill, .in = {r1}, .immediate = 1},
                             {.op = Op::spill, .in = {v1}, .immediate = 0},
                             {.op = Op::reload, .out = r1, .immediate = 0}},
                            3, 5),
              5);
}

TEST(Interpreter, LoadsWidenAndStoresTruncate) {
    EXPECT_EQ(read({.op = Op::load, .count = 3, .type = s8}), integers({-128, 1, -1, 0}));
    EXPECT_EQ(read({.op = Op::load, .count = 4, .type = u8}), integers({128, 1, 255, 127}));
    EXPECT_EQ(read({.op = Op::load, .offset = 5, .count = 1}), (Lanes{0x09080706, 0, 0, 0}));
    EXPECT_EQ(read({.op = Op::broadcast, .offset = 4}), Lanes(4, 0x08070605));
    EXPECT_EQ(after({{.op = Op::splat, .out = v1, .immediate = 0x1234},
                     {.op = Op::store, .in = {v1}, .base = memory, .count = 3, .type = s8},
                     {.op = Op::store, .in = {v1}, .base = memory, .offset = 4, .count = 1}},
                    Lanes(3, 0xAAAAAAAA)),
              (Lanes{0xAA343434, 0x1234, 0xAAAAAAAA}));
}

TEST(Interpreter, Moves) {
    const std::vector<Lanes> inputs{{0, 1, 2, 3}, {10, 11, 12, 13}};
    EXPECT_EQ(apply({.op = Op::splat, .immediate = 0x500000007}, {}), Lanes(4, 7));
    EXPECT_EQ(apply({.op = Op::copy}, {inputs[1]}), inputs[1]);
    EXPECT_EQ(apply({.op = Op::keep_first, .count = 3}, inputs), (Lanes{0, 1, 2, 13}));
    EXPECT_EQ(apply({.op = Op::interleave_even, .count = 1}, inputs), (Lanes{0, 10, 2, 12}));
    EXPECT_EQ(apply({.op = Op::interleave_odd, .count = 1}, inputs), (Lanes{1, 11, 3, 13}));
    EXPECT_EQ(apply({.op = Op::interleave_even, .count = 2}, inputs), (Lanes{0, 1, 10, 11}));
    EXPECT_EQ(apply({.op = Op::interleave_odd, .count = 2}, inputs), (Lanes{2, 3, 12, 13}));
    EXPECT_EQ(apply({.op = Op::permute_bytes},
                    {{0xA3A2A1A0, 0xB3B2B1B0, 0, 0xD3D2D1D0}, {0x00010203, 0x0F080400, 0, 0x0C}}),
              (Lanes{0xA0A1A2A3, 0xD300B0A0, 0xA0A0A0A0, 0xA0A0A0D0}));
    EXPECT_EQ(apply({.op = Op::bit_select}, {Lanes(4, 0b1100), Lanes(4, 0b1010), {0, 15, 6, 9}}),
              (Lanes{0b1010, 0b1100, 0b1100, 0b1010}));
}

TEST(Interpreter, Arithmetic) {
    const std::vector inputs{floats({6, 0x1p24F, infinity, -1}), floats({4, 1, infinity, 0})};
    EXPECT_EQ(apply_f32(Op::add, inputs), floats({10, 0x1p24F, infinity, -1}));
    EXPECT_EQ(apply_f32(Op::subtract, inputs), floats({2, 0x1p24F - 1, nan, -1}));
    EXPECT_EQ(apply_f32(Op::multiply, inputs), floats({24, 0x1p24F, infinity, -0.0F}));
    EXPECT_EQ(apply_f32(Op::divide, inputs), floats({1.5, 0x1p24F, nan, -infinity}));
    EXPECT_EQ(apply_f32(Op::sqrt, {floats({2.25, 0x1p-148F, infinity, -1})}),
              floats({1.5, 0x1p-74F, infinity, nan}));
}

TEST(Interpreter, FmaAndScalingRoundOnce) {
    EXPECT_EQ(apply_f32(Op::fma, {floats({2, 4097, 0, 0x1p-140F}), floats({3, 4097, infinity, 0.5}),
                                  floats({1, -0x1p24F, 1, 0})}),
              floats({7, 8193, nan, 0x1p-141F}));
    EXPECT_EQ(apply_f32(Op::scale_by_pow2,
                        {floats({0x1.000002p0F, 0.25, 1, nan}), floats({-150, 129, 200, nan})}),
              floats({0x1p-149F, 0x1p127F, infinity, nan}));
}

// Rounded to f64 first, each sum would be a tie of f32, which then goes the wrong way.
TEST(Interpreter, FmaDoesNotRoundTwice) {
    const auto fma = [](float a, float b, float c) {
        return apply_f32(Op::fma,
                         {floats({0, a, 0, 0}), floats({0, b, 0, 0}), floats({0, c, 0, 0})});
    };
    EXPECT_EQ(fma(4097, 4097, 0x1p-60F), floats({0, 0x1p24F + 8194, 0, 0}));
    EXPECT_EQ(fma(0x1.000002p-75F, 0x1.FFFFFCp-76F, 0x1.00001p-129F),
              floats({0, 0x1.00001p-129F, 0, 0}));
}

TEST(Interpreter, NanPassesThroughExtremes) {
    const Lanes values = floats({1, 5, nan, -infinity});
    const Lanes twos = floats({2, 2, 2, 2});
    EXPECT_EQ(apply_f32(Op::maximum, {values, twos}), floats({2, 5, nan, 2}));
    EXPECT_EQ(apply_f32(Op::maximum, {twos, values}), floats({2, 5, nan, 2}));
    EXPECT_EQ(apply_f32(Op::at_least, {values, twos}), floats({2, 5, nan, 2}));
    EXPECT_EQ(apply_f32(Op::at_most, {values, twos}), floats({1, 2, nan, -infinity}));
}

TEST(Interpreter, SelectTakesNanAsUnequal) {
    const std::vector inputs{floats({-1, -0.0F, 1, nan}), Lanes(4, 0), Lanes(4, 1), Lanes(4, 0)};
    const std::vector<Lanes> expected{{0, 1, 0, 0}, {1, 0, 1, 1}, {1, 0, 0, 0},
                                      {1, 1, 0, 0}, {0, 0, 1, 0}, {0, 1, 1, 0}};
    for (std::size_t i = 0; i < expected.size(); ++i) {
        EXPECT_EQ(apply({.op = Op::select, .compare = all_compares.at(i)}, inputs), expected[i]);
    }
}

TEST(Interpreter, ConversionsRoundToEvenAndSaturate) {
    const Lanes halves = floats({2.5, 3.5, -0.5, -1.5});
    EXPECT_EQ(apply_f32(Op::round, {halves}), floats({2, 4, -0.0F, -2}));
    EXPECT_EQ(apply({.op = Op::to_s32}, {halves}), integers({2, 4, 0, -2}));
    EXPECT_EQ(apply({.op = Op::to_s32}, {floats({0x1p31F, -infinity, nan, 0x1.FFFFFEp30F})}),
              (Lanes{0x7FFFFFFF, 0x80000000, 0, 0x7FFFFF80}));
    EXPECT_EQ(apply_f32(Op::to_f32, {integers({-7, 0x1000001, 0x1000003, 0x7FFFFFFF})}),
              floats({-7, 0x1p24F, 0x1p24F + 4, 0x1p31F}));
}

TEST(Interpreter, IntegersAndBits) {
    const Lanes a{12, 0x7FFFFFFF, 0x80000000, 0xFFFFFFFF};
    const Lanes b{10, 1, 1, 1};
    EXPECT_EQ(apply({.op = Op::integer_add}, {a, b}), (Lanes{22, 0x80000000, 0x80000001, 0}));
    EXPECT_EQ(apply({.op = Op::bit_and}, {a, b}), (Lanes{8, 1, 0, 1}));
    EXPECT_EQ(apply({.op = Op::byte_maximum}, {Lanes(4, 0x80017F00), Lanes(4, 0x7FFF0100)}),
              Lanes(4, 0x80FF7F00));
    EXPECT_EQ(apply({.op = Op::bit_or}, {a, b}), (Lanes{14, 0x7FFFFFFF, 0x80000001, 0xFFFFFFFF}));
    EXPECT_EQ(apply({.op = Op::shift_left, .immediate = 1}, {a}), integers({24, -2, 0, -2}));
    EXPECT_EQ(apply({.op = Op::shift_right, .immediate = 30}, {a}), integers({0, 1, -2, -1}));
}

TEST(Interpreter, DotOfF32) {
    EXPECT_EQ(read({.op = Op::dot_load_quad}), read({.op = Op::load, .count = 4}));
    const std::vector inputs{floats({1, 1, 1, 1}), floats({1, 2, 3, 4}), floats({10, 20, 30, 40})};
    EXPECT_EQ(apply({.op = Op::dot, .immediate = -1}, inputs), floats({11, 41, 91, 161}));
    EXPECT_EQ(apply({.op = Op::dot, .immediate = 1}, inputs), floats({21, 41, 61, 81}));
}

TEST(Interpreter, DotOfBytesIsExact) {
    constexpr Dot dot = Dot::s16;
    const std::vector inputs{Lanes{0, 0, 5, 0x7FFFFFFF},
                             Lanes{0x00FF00FF, 0x00FF00FF, 0x00020003, 1},
                             Lanes{0x007F007F, 0xFF80FF80, 0xFFFF000A, 1}};
    EXPECT_EQ(apply({.op = Op::dot, .immediate = -1, .dot = dot}, inputs),
              integers({64770, -65280, 33, std::numeric_limits<std::int32_t>::min()}));
}

TEST(Interpreter, RefusesOtherLengths) {
    Program program;
    program.lanes = 128;
    test::expect_error([&] { interpret(program, nullptr); }, "4 to 64 lanes",
                       Error::Kind::internal);
}

}  // namespace
}  // namespace lanewise::jit
