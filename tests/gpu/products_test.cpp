#include "support/products.hpp"

#include <gtest/gtest.h>

#include <cmath>

#include "gpu/driver.hpp"
#include "support/epilogue.hpp"
#include "support/errors.hpp"
#include "support/random_layout.hpp"
#include "support/random_products.hpp"

namespace lanewise::test {
namespace {

constexpr Budget budget{.work = 30'000, .elements = 4000};

// Mostly those that a matrix instruction takes.
void draw_types(Random& random, Tensor& src, Tensor& weights) {
    src.type = random.pick({f32, bf16, bf16, f16});
    weights.type = random.chance(0.9) ? src.type : random.pick({f32, bf16, f16});
}

Array values_of(Random& random, const Tensor& tensor) {
    return Array::random(random, tensor.shape(), tensor.type);
}

GpuTrial matmul_trial(Random& random) {
    const auto [src, weights] = random_matrix_shapes(random, budget);
    Matmul matmul{.src = {f32, random_matrix_layout(random, src, true)},
                  .weights = {f32, random_matrix_layout(random, weights, true)},
                  .independent_rows = random.chance(0.1)};
    draw_types(random, matmul.src, matmul.weights);
    const Dims shape = result_shape(matmul);
    if (random.chance(0.7)) matmul.dst = random_matrix_layout(random, shape, false);
    matmul.dst.type = random.pick({f32, matmul.src.type});
    const EpilogueInputs epilogue =
        random_epilogue(random, shape, static_cast<int>(shape.size()) - 1, matmul.dst);
    matmul.epilogue = epilogue.steps;
    return {matmul, make_trial(matmul, random, epilogue.operands)};
}

template <class Operator>
Operator with_inputs(Random& random, Operator convolution) {
    convolution.src.layout = random_image_layout(random, convolution.src.shape(), true);
    convolution.weights.layout =
        random_layout(random, convolution.weights.shape(), {.broadcast = true});
    draw_types(random, convolution.src, convolution.weights);
    return convolution;
}

Output random_result(Random& random, const Dims& shape, DataType type) {
    Output output = random.pick({f32, type});
    if (random.chance(0.7)) output.layout = random_image_layout(random, shape, false);
    return output;
}

template <class Operator>
GpuTrial forward_trial(Random& random, const Operator& shapes) {
    Operator forward = with_inputs(random, shapes);
    const Dims shape = result_shape(forward);
    forward.dst = random_result(random, shape, forward.src.type);
    const EpilogueInputs epilogue = random_epilogue(random, shape, 1, forward.dst);
    forward.epilogue = epilogue.steps;
    return {forward, make_trial(forward, random, epilogue.operands)};
}

template <class Operator>
Tensor random_dst_gradient(Random& random, const Operator& forward) {
    return {forward.src.type, random_image_layout(random, result_shape(forward), true)};
}

template <class Operator>
GpuTrial src_gradient_trial(Random& random, const Operator& shapes) {
    SrcGradient<Operator> gradient{.forward = with_inputs(random, shapes)};
    const Tensor& src = gradient.forward.src;
    const Tensor dst_gradient = random_dst_gradient(random, gradient.forward);
    gradient.dst_gradient = dst_gradient;
    gradient.src_gradient = random_result(random, src.shape(), src.type);
    const EpilogueInputs epilogue = random_epilogue(random, src.shape(), 1, gradient.src_gradient);
    gradient.epilogue = epilogue.steps;
    const Array values = values_of(random, dst_gradient);
    return {gradient, make_trial(gradient, values, values_of(random, gradient.forward.weights),
                                 epilogue.operands)};
}

template <class Operator>
GpuTrial weights_gradient_trial(Random& random, const Operator& shapes) {
    WeightsGradient<Operator> gradient{.forward = with_inputs(random, shapes),
                                       .bias_gradient = random.chance(0.7)};
    const Tensor dst_gradient = random_dst_gradient(random, gradient.forward);
    gradient.dst_gradient = dst_gradient;
    if (random.chance(0.5))
        gradient.weights_gradient = Tensor{f32, random_layout(random, shapes.weights.shape())};
    const Array src = values_of(random, gradient.forward.src);
    return {gradient, make_trial(gradient, src, values_of(random, dst_gradient))};
}

TEST(GpuProducts, RandomMatmuls) { check_random_on_gpus(24, matmul_trial); }

TEST(GpuProducts, RandomConvolutions) {
    check_random_on_gpus(20, [](Random& random) {
        if (random.chance(0.7)) return forward_trial(random, random_shapes(random, budget));
        return forward_trial(random, random_transposed_shapes(random, budget));
    });
}

TEST(GpuProducts, RandomSrcGradients) {
    check_random_on_gpus(16, [](Random& random) {
        if (random.chance(0.8)) return src_gradient_trial(random, random_shapes(random, budget));
        return src_gradient_trial(random, random_transposed_shapes(random, budget));
    });
}

TEST(GpuProducts, RandomWeightsGradients) {
    check_random_on_gpus(16, [](Random& random) {
        if (random.chance(0.7))
            return weights_gradient_trial(random, random_shapes(random, budget));
        return weights_gradient_trial(random, random_transposed_shapes(random, budget));
    });
}

template <class Operator>
void check_operator(const Operator& operation, const Array& first, const Array& second) {
    check_on_gpus({operation, make_trial(operation, first, second)});
}

template <class Operator>
void check_operator(const Operator& operation) {
    Random random(1);
    check_on_gpus({operation, make_trial(operation, random)});
}

TEST(GpuProducts, EmptySumsAreZero) {
    check_operator(
        Matmul{.src = Tensor::dense(bf16, {16, 0}), .weights = Tensor::dense(bf16, {0, 16})});
    const Convolution forward{.src = Tensor::dense(f32, {0, 4, 5}),
                              .weights = Tensor::dense(f32, {6, 4, 3})};
    check_operator(WeightsGradient<Convolution>{.forward = forward, .bias_gradient = true},
                   Array::filled({0, 4, 5}, 0), Array::filled({0, 6, 3}, 0));
}

TEST(GpuProducts, NothingIsReadPastTheEndOfARow) {
    Array src = Array::filled({16, 33}, NAN);
    std::fill_n(src.values.begin(), 33, 1);
    check_operator(
        Matmul{.src = Tensor::dense(bf16, {16, 33}), .weights = Tensor::dense(bf16, {33, 64})}, src,
        Array::filled({33, 64}, 1));
}

TEST(GpuProducts, OddWindows) {
    check_operator(Convolution{.src = Tensor::dense(f32, {2, 8, 1, 1}),
                               .weights = Tensor::dense(f32, {1, 8, 125, 1}),
                               .stride = {2},
                               .padding = {63}});
    const Convolution vast{.src = Tensor::dense(bf16, {4, 16, 9}),
                           .weights = Tensor::dense(bf16, {33, 16, 3}),
                           .stride = {Index{1} << 32}};
    check_operator(vast);
    Random random(1);
    const Array dst_gradient = Array::random(random, {4, 33, 1}, bf16);
    check_operator(SrcGradient<Convolution>{.forward = vast}, dst_gradient,
                   values_of(random, vast.weights));
}

// Equal terms are the worst case, as their roundings all err the same way.
TEST(HeavyGpuProducts, LongSumsKeepTheBound) {
    for (const auto& [size, k] : {std::pair<Index, Index>{1, 100'000}, {3, 2000}}) {
        check_operator(Matmul{.src = Tensor::dense(f32, {size, k}),
                              .weights = Tensor::dense(f32, {k, size}),
                              .independent_rows = true},
                       Array::filled({size, k}, 0.1F), Array::filled({k, size}, 0.7F));
    }
}

}  // namespace
}  // namespace lanewise::test
