#include <gtest/gtest.h>

#include <algorithm>
#include <numeric>

#include "lanewise/lanewise.hpp"
#include "support/array.hpp"
#include "support/errors.hpp"

// The checks of a run's arguments.
namespace lanewise::test {
namespace {

// A 4x4 product with an addend. All of its memory comes from one arena, so that any two of its
// tensors can be made to overlap.
class RunArguments : public testing::Test {
protected:
    RunArguments() { std::iota(arena.begin(), arena.end(), 0.0F); }

    float* at(Index offset) { return &arena[offset]; }

    std::span<std::byte> bytes_from(Index offset) {
        return std::as_writable_bytes(std::span(arena).subspan(offset));
    }

    void expect_rejected(std::string_view message,
                         std::source_location where = std::source_location::current()) {
        const std::vector<float> before = arena;
        expect_error([&] { plan(matmul).run(arguments); }, message, Error::Kind::invalid_argument,
                     where);
        EXPECT_TRUE(arena == before) << message << ": something was written";
    }

    // The run must give what it gives on a copy of the inputs.
    void expect_accepted() {
        const Plan made = plan(matmul);
        const std::vector<float> inputs = arena;
        std::vector<float> expected = arena;
        const auto offset = [&](const void* pointer) {
            return static_cast<const float*>(pointer) - arena.data();
        };
        made.run({.src = &inputs[offset(arguments.src)],
                  .weights = &inputs[offset(arguments.weights.plain())],
                  .dst = &expected[offset(arguments.dst)],
                  .operands = {&inputs[offset(arguments.operands.pointers()[0])]}});
        made.run(arguments);
        EXPECT_TRUE(arena != inputs);
        EXPECT_TRUE(std::equal(arena.begin(), arena.begin() + 500, expected.begin()));
    }

    const Tensor square = Tensor::dense(f32, {4, 4});
    Matmul matmul{.src = square, .weights = square, .epilogue = {add(square)}};
    std::vector<float> arena = std::vector<float>(100'000);
    SerialExecutor serial;
    Arguments arguments{.src = at(100),
                        .weights = at(200),
                        .dst = at(300),
                        .operands = {at(400)},
                        .executor = &serial};
};

TEST_F(RunArguments, NullPointers) {
    arguments.operands = {nullptr};
    expect_rejected("matmul: operand 0 is null");
    arguments.weights = {};
    expect_rejected("matmul: weights is null");
    arguments.src = nullptr;
    expect_rejected("matmul: src is null");
    arguments.dst = nullptr;
    expect_rejected("matmul: dst is null");
    expect_error([&] { return plan(matmul).pack(nullptr); }, "matmul: weights is null");
}

TEST_F(RunArguments, MisalignedPointers) {
    arguments.operands = {&bytes_from(400)[1]};
    expect_rejected("matmul: operand 0 is not aligned to its elements of 4 bytes");
    arguments.weights = &bytes_from(200)[2];
    expect_rejected("matmul: weights is not aligned");
    arguments.src = &bytes_from(100)[3];
    expect_rejected("matmul: src is not aligned");
    arguments.dst = &bytes_from(300)[2];
    expect_rejected("matmul: dst is not aligned");
}

TEST_F(RunArguments, TheNumberOfOperands) {
    arguments.operands = {};
    expect_rejected("matmul: operands has 0 pointers, but the epilogue reads 1 tensors");
    arguments.operands = {at(400), at(400)};
    expect_rejected("matmul: operands has 2 pointers");
    const std::vector<const void*> too_many(max_epilogue_steps + 1);
    expect_error([&] { return Operands(too_many); }, "operands: there can be at most 32");
}

TEST_F(RunArguments, TooSmallAWorkspace) {
    const std::size_t size = plan(matmul).workspace_size(1);
    arguments.workspace = bytes_from(500).first(size - 1);
    expect_rejected("matmul: workspace has " + std::to_string(size - 1) +
                    " bytes, but a run on 1 threads needs " + std::to_string(size));
    arguments.workspace = bytes_from(500).first(size);
    expect_accepted();
}

TEST_F(RunArguments, AWorkspaceThatOverlapsATensor) {
    arguments.workspace = bytes_from(415);
    expect_rejected("matmul: operand 0 overlaps workspace");
    arguments.weights = at(1000);
    expect_rejected("matmul: weights overlaps workspace");
    arguments.src = at(1000);
    expect_rejected("matmul: src overlaps workspace");
    arguments.dst = at(2000);
    expect_rejected("matmul: dst overlaps workspace");
}

TEST_F(RunArguments, InputsThatOverlapDst) {
    for (const Index offset : {285, 299, 301, 315}) {
        arguments.operands = {at(offset)};
        expect_rejected("matmul: operand 0 overlaps dst");
    }
    for (const Index offset : {285, 300, 315}) {
        arguments.weights = at(offset);
        expect_rejected("matmul: weights overlaps dst");
    }
    for (const Index offset : {285, 300, 315}) {
        arguments.src = at(offset);
        expect_rejected("matmul: src overlaps dst");
    }
}

TEST_F(RunArguments, InputsMayTouchDstAndOverlapEachOther) {
    arguments.src = at(284);
    arguments.weights = at(316);
    arguments.operands = {at(317)};
    expect_accepted();
}

TEST_F(RunArguments, AnOperandMayBeExactlyDst) {
    arguments.operands = {at(300)};
    expect_accepted();

    // The same elements by another pointer and offset.
    matmul.epilogue = {add(Tensor::strided(f32, {4, 4}, {4, 1}, 50))};
    arguments.operands = {at(250)};
    expect_accepted();
}

TEST_F(RunArguments, AnOperandAtDstMustPlaceItsElementsAlike) {
    arguments.operands = {at(300)};
    for (const Tensor& operand :
         {square.transposed(), Tensor::dense(f32, {4}), Tensor::dense(u8, {4, 4}),
          Tensor::strided(f32, {4, 4}, {5, 1})}) {
        matmul.epilogue = {add(operand)};
        expect_rejected("matmul: operand 0 overlaps dst");
    }
    matmul.epilogue = {bias()};
    expect_rejected("matmul: operand 0 overlaps dst");
}

TEST_F(RunArguments, NegativeStridesOverlapBelowThePointer) {
    matmul.src = Tensor::strided(f32, {4, 4}, {-4, 1});
    arguments.src = at(327);
    expect_rejected("matmul: src overlaps dst");
    arguments.src = at(328);
    expect_accepted();
}

TEST_F(RunArguments, DisjointViewsOfOneBufferAreFine) {
    const Tensor half = Tensor::strided(f32, {4, 4}, {8, 1});
    matmul.src = half;
    matmul.dst = half;
    arguments.src = at(304);
    expect_accepted();
    arguments.src = at(300);
    expect_rejected("matmul: src overlaps dst");
}

TEST_F(RunArguments, WeightsForAnOperatorWithoutThem) {
    const Plan reorder = plan(Reorder{.src = square});
    const Packed packed = plan(matmul).pack(at(200));
    const std::vector<float> before = arena;
    for (const Weights& weights : {Weights(at(200)), Weights(packed)}) {
        expect_error([&] { reorder.run({.src = at(100), .weights = weights, .dst = at(300)}); },
                     "reorder: it takes no weights");
    }
    EXPECT_TRUE(arena == before);
    expect_error([&] { return reorder.pack(at(200)); }, "reorder: it has no weights to pack");
    EXPECT_FALSE(reorder.weights_format());
}

TEST_F(RunArguments, WeightsPackedIntoTheCallersMemoryMayMove) {
    const Plan made = plan(matmul);
    const std::size_t size = made.packed_size();
    made.run(arguments);
    const std::vector<float> expected(at(300), at(316));

    made.pack_into(at(200), bytes_from(1001).first(size));
    std::ranges::copy(bytes_from(1001).first(size), bytes_from(50'003).begin());
    std::fill(at(200), at(316), 0.0F);
    std::fill(at(1001), at(50'000), 0.0F);
    const Packed moved = made.packed_at(at(50'003));
    arguments.weights = moved;
    made.run(arguments);
    EXPECT_EQ(std::vector<float>(at(300), at(316)), expected);

    expect_error([&] { made.pack_into(at(200), bytes_from(1000).first(size - 1)); },
                 "but the packed weights need");
    expect_error([&] { return made.packed_at(&bytes_from(1000)[2]); }, "not aligned to 4 bytes");
}

TEST_F(RunArguments, WeightsPackedForAnotherPlan) {
    const Packed wider =
        plan(Matmul{.src = square, .weights = Tensor::dense(f32, {4, 5})}).pack(at(0));
    for (const Packed& packed : {wider, Packed()}) {
        const std::string message =
            "matmul: weights are packed as '" + packed.format().to_string() +
            "', but the plan reads '" + plan(matmul).weights_format().to_string() +
            "': pack them with this plan, or give their format in PlanOptions::weights_format";
        arguments.weights = packed;
        expect_rejected(message);
        expect_error([&] { return plan(matmul).workspace_size(1, packed); }, message);
    }
}

}  // namespace
}  // namespace lanewise::test
