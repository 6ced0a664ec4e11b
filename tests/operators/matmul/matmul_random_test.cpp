#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>

#include "support/epilogue.hpp"
#include "support/products.hpp"
#include "support/random_layout.hpp"

namespace lanewise::test {
namespace {

Dims random_batch(Random& random) {
    Dims batch(random.pick({0, 0, 0, 0, 1, 1, 2, 3}));
    for (Index& size : batch) size = random.pick({1, 2, 2, 3, 5});
    if (random.chance(0.02)) {
        batch.resize(max_rank - 2, 1);
        batch[random.between(3, max_rank - 3)] = 2;
    }
    if (!batch.empty() && random.chance(0.02)) batch[0] = 0;
    return batch;
}

// The shapes of src and weights.
std::pair<Dims, Dims> random_shapes(Random& random, const Budget& budget) {
    const Dims batch = random_batch(random);
    const Index matrices = std::max<Index>(element_count(batch), 1);
    const Index work = std::lround(budget.work) / matrices + 1;
    const Index limit = std::min(budget.elements / matrices, work);
    Index k = budget.edge_size(random, limit / 2);
    if (random.chance(0.25)) k = random.between(300, 2000);  // Several K blocks.
    Index n = budget.edge_size(random, std::max<Index>(limit / k, 3));
    if (random.chance(0.15)) n = random.between(1, std::max<Index>(limit / k, 3));
    Index m = std::max<Index>(1, std::min(work / (k * n), limit / std::max(k, n)));
    if (random.chance(0.25)) m = random.pick({1, 1, 2, 3, 4, 7, 13});
    if (random.chance(0.04)) *random.pick({&m, &n, &k, &k}) = 0;

    Dims src = random.chance(0.6) ? batch : random_broadcast_shape(random, batch);
    Dims weights = random.chance(0.4) ? batch : random_broadcast_shape(random, batch);
    src.insert(src.end(), {m, k});
    weights.insert(weights.end(), {k, n});
    if (random.chance(0.06)) src = {k};
    if (random.chance(0.06)) weights = {k};
    return {src, weights};
}

// Row-major and transposed matrices are what most callers have.
Layout random_matrix_layout(Random& random, const Dims& shape, bool input) {
    const int rank = static_cast<int>(shape.size());
    LayoutRules rules{.broadcast = input};
    if (rank >= 1 && random.chance(0.6)) {
        rules.adjacent = rank - 1;
    } else if (rank >= 2 && random.chance(0.4)) {
        rules.adjacent = rank - 2;
    }
    return random_layout(random, shape, rules);
}

Trial random_trial(Random& random, const Budget& budget, DataType src_type) {
    const DataType weights_type = src_type == u8 ? s8 : f32;
    const auto [src, weights] = random_shapes(random, budget);
    Matmul matmul{.src = {src_type, random_matrix_layout(random, src, true)},
                  .weights = {weights_type, random_matrix_layout(random, weights, true)},
                  .constant_weights = random.chance(0.5)};
    const Dims shape = result_shape(matmul);
    if (random.chance(0.7)) matmul.dst = random_matrix_layout(random, shape, false);

    EpilogueInputs epilogue;
    if (src_type == f32 || random.chance(0.6)) {
        epilogue = random_epilogue(random, shape, static_cast<int>(shape.size()) - 1, matmul.dst);
        matmul.epilogue = epilogue.steps;
        if (random.chance(0.5)) matmul.dst.type = f32;
    }
    return make_trial(matmul, random, epilogue.operands);
}

TEST(Matmul, RandomProblems) {
    check_random(400,
                 [](Random& random) { return random_trial(random, Budget::usual(random), f32); },
                 {.split_share = 0.15});
}

TEST(Matmul, RandomIntegerProblemsAreExact) {
    check_random(200,
                 [](Random& random) { return random_trial(random, Budget::usual(random), u8); },
                 {.every_strategy = false});
}

TEST(HeavyMatmul, RandomLargeProblems) {
    const auto large_trial = [](Random& random) {
        const Budget budget = Budget::large(random);
        return random_trial(random, budget, random.pick({f32, f32, u8}));
    };
    check_random(16, large_trial, {.split_share = 0.5});
}

}  // namespace
}  // namespace lanewise::test
