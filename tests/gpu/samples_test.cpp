#include <gtest/gtest.h>

#include "gpu/driver.hpp"
#include "support/products.hpp"

// One product of each kind, for the OpenCL devices that take seconds to compile a kernel.
namespace lanewise::test {
namespace {

Convolution convolution(DataType type) {
    return {.src = Tensor::channels_last(type, {2, 16, 7, 6}),
            .weights = Tensor::channels_last(type, {24, 16, 3, 3}),
            .stride = {2, 1},
            .padding = {1}};
}

Array values_of(Random& random, const Tensor& tensor) {
    return Array::random(random, tensor.shape(), tensor.type);
}

TEST(SampleProducts, MatmulWithAnEpilogue) {
    Random random(1);
    const Matmul matmul{.src = Tensor::dense(f32, {37, 72}),
                        .weights = Tensor::dense(f32, {72, 128}),
                        .epilogue = {bias(), relu()}};
    check_on_gpus(
        {matmul, make_trial(matmul, random, {random_input(random, Tensor::dense(f32, {128}))})});
}

TEST(SampleProducts, Convolution) {
    Random random(2);
    check_on_gpus({convolution(bf16), make_trial(convolution(bf16), random)});
}

TEST(SampleProducts, SrcGradient) {
    Random random(3);
    const SrcGradient<Convolution> gradient{convolution(f16)};
    const Array dst_gradient = Array::random(random, result_shape(gradient.forward), f16);
    check_on_gpus({gradient, make_trial(gradient, dst_gradient,
                                        values_of(random, gradient.forward.weights))});
}

TEST(SampleProducts, WeightsGradient) {
    Random random(4);
    const WeightsGradient<Convolution> gradient{.forward = convolution(f32), .bias_gradient = true};
    const Array dst_gradient = Array::random(random, result_shape(gradient.forward), f32);
    check_on_gpus(
        {gradient, make_trial(gradient, values_of(random, gradient.forward.src), dst_gradient)});
}

}  // namespace
}  // namespace lanewise::test
