#include <gtest/gtest.h>

#include "support/epilogue.hpp"
#include "support/products.hpp"
#include "support/random_products.hpp"

namespace lanewise::test {
namespace {

Trial random_trial(Random& random, const Budget& budget, DataType src_type) {
    const DataType weights_type = src_type == u8 ? s8 : f32;
    const auto [src, weights] = random_matrix_shapes(random, budget);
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
