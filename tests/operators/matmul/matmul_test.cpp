#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <tuple>

#include "support/products.hpp"
#include "support/settings.hpp"

// Cases whose answers are known without the reference, most of which other libraries got wrong.
namespace lanewise::test {
namespace {

Matmul product(const Dims& src, const Dims& weights) {
    return {.src = Tensor::dense(f32, src), .weights = Tensor::dense(f32, weights)};
}

Matmul integer_product(const Dims& src, const Dims& weights) {
    return {.src = Tensor::dense(u8, src), .weights = Tensor::dense(s8, weights)};
}

Trial constant_trial(const Matmul& matmul, double src, double weights) {
    return make_trial(matmul, Array::filled(matmul.src.shape(), src),
                      Array::filled(matmul.weights.shape(), weights));
}

TEST(Matmul, MultipliesRowsByColumns) {
    const Array src{{2, 3}, {1, 2, 3, 4, 5, 6}};
    const Array weights{{3, 2}, {100, 1, 10, 10, 1, 100}};
    const Array answer{{2, 2}, {123, 321, 456, 654}};
    Matmul matmul = product({2, 3}, {3, 2});
    check_answer(make_trial(matmul, src, weights), answer);
    matmul.weights = Tensor::dense(f32, {2, 3}).transposed();
    check_answer(make_trial(matmul, src, weights), answer);
    matmul.src = Tensor::dense(f32, {3, 2}).transposed();
    check_answer(make_trial(matmul, src, weights), answer);
}

TEST(Matmul, VectorsLoseTheirDimension) {
    check_answer(constant_trial(product({5}, {5}), 2, 3), Array::filled({}, 30));
    check_answer(constant_trial(product({5}, {2, 5, 3}), 2, 3), Array::filled({2, 3}, 30));
    check_answer(constant_trial(product({2, 4, 5}, {5}), 2, 3), Array::filled({2, 4}, 30));
}

TEST(Matmul, BroadcastsBatches) {
    Random random(1);
    check(make_trial(product({2, 1, 40, 20}, {1, 1, 20, 40}), random));
    const Trial both_sides = make_trial(product({6, 1, 40, 70}, {5, 70, 40}), random);
    EXPECT_EQ(both_sides.expected.values.shape, (Dims{6, 5, 40, 40}));
    check(both_sides);
}

// Sizes around a vector, a panel, a square of the packer and a chunk.
TEST(Matmul, ReadsPlainAndTransposedMatricesWhereTheyLie) {
    Random random(2);
    const auto matrices = [](Index rows, Index columns, bool transposed) {
        return transposed ? Tensor::dense(f32, {2, columns, rows}).transposed()
                          : Tensor::dense(f32, {2, rows, columns});
    };
    for (const auto& [m, k, n] :
         {std::array<Index, 3>{1, 19, 70}, {7, 5, 64}, {13, 37, 21}, {3, 390, 17}, {9, 3, 1}}) {
        for (int transposed = 0; transposed < 4; ++transposed) {
            check(make_trial(Matmul{.src = matrices(m, k, transposed % 2 == 1),
                                    .weights = matrices(k, n, transposed >= 2),
                                    .constant_weights = false},
                             random));
        }
    }
}

Trial trial_that_mentions(const char* words, const Matmul& matmul, Random& random,
                          const std::vector<Input>& operands = {}) {
    for (const std::string& target : test_targets()) {
        const auto mentions = [&](const Plan& planned) {
            return planned.explain().find(words) != std::string::npos;
        };
        EXPECT_TRUE(std::ranges::any_of(every_plan(planner(matmul), target), mentions)) << target;
    }
    return make_trial(matmul, random, operands);
}

// Rows that end inside a square, and sums that end inside a strip and have two chunks.
TEST(Matmul, TransposesSrcInsideTheCache) {
    Random random(3);
    for (const auto& [type, m, k] : {std::tuple(f32, 19, 390), {bf16, 21, 37}, {f16, 3, 18}}) {
        check(trial_that_mentions("transposed by chunks",
                                  {.src = Tensor::dense(type, {k, m}).transposed(),
                                   .weights = Tensor::dense(type, {k, 130}),
                                   .dst = f32},
                                  random));
    }
}

// The first has rows a page apart. The last is packed before the run, as it meets many rows.
TEST(HeavyMatmul, PlainWeightsAreReadAsTheirSizeSuggests) {
    Random random(6);
    const auto plain = [](Index m, Index k, Index n, Index stride) {
        return Matmul{.src = Tensor::dense(f32, {m, k}),
                      .weights = Tensor::strided(f32, {k, n}, {stride, 1})};
    };
    check(make_trial(plain(9, 300, 70, 1024), random));
    check(trial_that_mentions("plain weights in place", plain(9, 300, 70, 1000), random));
    check(trial_that_mentions("by rows", plain(2, 70, 512, 1100), random));
    check(make_trial(plain(1100, 21, 70, 70), random));
}

TEST(Matmul, FewColumnsAreTheRowsOfTheTransposedProduct) {
    Random random(4);
    for (const auto& [type, n] : {std::pair(f32, 1), {f32, 3}, {bf16, 2}, {u8, 3}}) {
        for (const bool transposed : {false, true}) {
            Matmul matmul{.src = transposed ? Tensor::dense(type, {2, 41, 21}).transposed()
                                            : Tensor::dense(type, {2, 21, 41}),
                          .weights = Tensor::dense(type == u8 ? s8 : type, {41, n}),
                          .dst = f32};
            const Input biases = random_input(random, Tensor::dense(f32, {n}));
            const Input factors = random_input(random, Tensor::dense(f32, {2, 21, 1}));
            matmul.epilogue = {bias(), multiply(factors.tensor)};
            check(trial_that_mentions("strategy: few_columns", matmul, random, {biases, factors}));
        }
    }
}

// Each target has an instruction for some of these pairs of types.
TEST(Matmul, BytesThatAreAdjacentAlongKAreNotTransposed) {
    Random random(8);
    std::string explained;
    for (const auto& [src, weights] : {std::pair(u8, s8), {s8, s8}, {s8, u8}, {u8, u8}}) {
        const Matmul matmul{.src = Tensor::dense(src, {7, 76}),
                            .weights = Tensor::dense(weights, {19, 76}).transposed()};
        explained += plan(matmul, {.strategy = "gemv"}).explain();
        check(make_trial(matmul, random));
    }
    EXPECT_NE(explained.find("plain weights by columns"), std::string::npos);
}

TEST(Matmul, FewColumnsTakeALongBatchAsTheirRows) {
    Random random(7);
    Matmul matmul = product({2, 19, 3, 20}, {20, 2});
    const Input addends = random_input(random, Tensor::dense(f32, {19, 1, 2}));
    matmul.epilogue = {add(addends.tensor)};
    check(trial_that_mentions("transposed into 6 products", matmul, random, {addends}));
}

TEST(Matmul, FewColumnsArePackedOnceForAnyRows) {
    const Plan many = plan(product({300, 200}, {200, 2}), {.strategy = "few_columns"});
    for (const Dims& src : {Dims{200}, {1, 200}, {70, 3, 200}}) {
        const Plan other = plan(product(src, {200, 2}), {.weights_format = many.weights_format()});
        EXPECT_EQ(other.strategy(), "few_columns");
    }
}

// The last panel is whole, has a part of its second vector, or has only one.
TEST(Matmul, WideTilesCrossPanels) {
    Random random(7);
    for (const auto& [m, k] : {std::pair(1, 801), {2, 400}, {3, 45}, {11, 7}}) {
        for (const Index n : {48, 109, 131}) {
            Matmul matmul = product({m, k}, {k, n});
            matmul.constant_weights = random.chance(0.5);
            EXPECT_NE(plan(matmul, {.target = "avx2", .strategy = "brgemm"})
                          .explain()
                          .find(" panels f32"),
                      std::string::npos)
                << m << " " << k << " " << n;
            if (random.chance(0.3)) matmul.src.type = matmul.weights.type = bf16;
            check(make_trial(matmul, random));
        }
    }
}

// The longest sums that get straight code, in tiles of two heights, and the next longer ones.
TEST(Matmul, TilesOfOneVector) {
    Random random(5);
    for (const Index k : {3, 64, 65, 200}) {
        check(make_trial(product({15, k}, {k, 4}), random));
        check(make_trial(integer_product({15, k}, {k, 4}), random));
    }
}

// Bytes below 128 may take an instruction that saturates on others.
TEST(Matmul, OneLargeByteIsSeenWhereverItLies) {
    for (const Index k : {6, 14, 70, 330}) {
        for (const Index at : {Index{0}, k / 2, k - 1}) {
            Matmul matmul = integer_product({2, k}, {k, 1});
            matmul.src.layout = Layout::strided({2, k}, {k + 3, 1});
            Array src = Array::filled({2, k}, 127);
            src[k + at] = 255;
            check(make_trial(matmul, src, Array::filled({k, 1}, 127)));
        }
    }
}

TEST(Matmul, EmptySumsAreZero) {
    const Array zeros = Array::filled({16, 16}, 0);
    check_answer(constant_trial(product({16, 0}, {0, 16}), 1, 1), zeros);
    check_answer(constant_trial(integer_product({16, 0}, {0, 16}), 1, 1), zeros);
}

TEST(Matmul, ReadsNothingPastTheEndOfARow) {
    Array src = Array::filled({16, 33}, std::nan(""));
    Array answer = Array::filled({16, 64}, std::nan(""));
    std::fill_n(src.values.begin(), 33, 1);
    std::fill_n(answer.values.begin(), 64, 33);
    check_answer(make_trial(product({16, 33}, {33, 64}), src, Array::filled({33, 64}, 1)), answer);
}

TEST(Matmul, NanPassesThroughRelu) {
    Matmul matmul = product({3, 1}, {1, 1});
    matmul.epilogue = {relu()};
    check_answer(make_trial(matmul, {{3, 1}, {-2, std::nan(""), 2}}, {{1, 1}, {1}}),
                 {{3, 1}, {0, std::nan(""), 2}});
}

TEST(Matmul, EpilogueStepsRunInOrder) {
    Matmul matmul = product({2, 1}, {1, 2});
    const Input biases{Tensor::dense(s8, {2}), {{2}, {-2, -5}}};
    const Input column{Tensor::dense(f32, {2, 1}), {{2, 1}, {-100, 200}}};
    matmul.epilogue = {bias(s8), relu(), add(column.tensor)};
    check_answer(make_trial(matmul, {{2, 1}, {1, 2}}, {{1, 2}, {3, 4}}, {biases, column}),
                 {{2, 2}, {-99, -100, 204, 203}});
}

TEST(Matmul, TheBiasOfAProductWithAVectorRunsAlongTheResult) {
    Matmul matmul = product({2, 1}, {1});
    matmul.epilogue = {bias()};
    const Input biases{Tensor::dense(f32, {2}), {{2}, {10, 20}}};
    check_answer(make_trial(matmul, {{2, 1}, {1, 2}}, {{1}, {3}}, {biases}), {{2}, {13, 26}});
}

TEST(Matmul, IntegerPairsDoNotSaturate) {
    const Matmul matmul = integer_product({1, 2}, {2, 1});
    check_answer(constant_trial(matmul, 255, 127), {{1, 1}, {64770}});
    check_answer(constant_trial(matmul, 255, -128), {{1, 1}, {-65280}});
}

// The first sum is odd, so a trip through f32 would show. Both are near the ends of s32.
TEST(Matmul, IntegerSumsAreExactWhileTheyFit) {
    check_answer(constant_trial(integer_product({2, 66'311}, {66'311, 3}), 255, 127),
                 Array::filled({2, 3}, 2'147'481'735));
    check_answer(constant_trial(integer_product({2, 65'793}, {65'793, 3}), 255, -128),
                 Array::filled({2, 3}, -2'147'483'520));
}

// So that packed weights can lie back to back.
TEST(Matmul, PackedSizesKeepTheAlignment) {
    for (const char* strategy : {"brgemm", "gemv", "few_columns"}) {
        const Plan odd = plan(integer_product({2, 7}, {7, 3}), {.strategy = strategy});
        EXPECT_EQ(odd.packed_size() % 4, 0U) << strategy;
    }
}

TEST(Matmul, DefaultResultIsRowMajorAndOfTheSumsType) {
    Matmul matmul = integer_product({2, 3, 4}, {4, 5});
    EXPECT_EQ(plan(matmul).dst(), Tensor::dense(s32, {2, 3, 5}));
    matmul.epilogue = {relu()};
    EXPECT_EQ(plan(matmul).dst(), Tensor::dense(f32, {2, 3, 5}));
    matmul = product({2, 3, 4}, {4, 5});
    matmul.src.layout = Layout::ordered({2, 3, 4}, {2, 1, 0});
    EXPECT_EQ(plan(matmul).dst(), Tensor::dense(f32, {2, 3, 5}));
}

}  // namespace
}  // namespace lanewise::test
