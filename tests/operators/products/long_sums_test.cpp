#include <gtest/gtest.h>

#include "support/products.hpp"

// Summed in sequence, these miss the error bound by far.
namespace lanewise::test {
namespace {

constexpr Index million = 1'000'000;

// Equal terms are the worst case, as their roundings all err the same way.
template <class Operator>
void check_positive_terms(const Operator& operation) {
    Random random(1);
    const Dims& src = operation.src.shape();
    const Dims& weights = operation.weights.shape();
    const Array random_src = Array::uniform(random, src, 0, 1);
    check(make_trial(operation, random_src, Array::uniform(random, weights, 0, 1)));
    check(make_trial(operation, Array::filled(src, 0.1), Array::filled(weights, 0.7)));
}

Convolution direct(const Dims& src, const Dims& weights) {
    return {.src = Tensor::channels_last(f32, src),
            .weights = Tensor::dense(f32, weights),
            .algorithm = Algorithm::direct};
}

TEST(HeavyLongSums, Matmul) {
    check_positive_terms(Matmul{.src = Tensor::dense(f32, {2, million}),
                                .weights = Tensor::dense(f32, {million, 2})});
}

TEST(HeavyLongSums, ConvolutionOverChannels) {
    check_positive_terms(direct({1, million, 1, 2}, {1, million, 1, 1}));
}

TEST(HeavyLongSums, ConvolutionOverTaps) {
    check_positive_terms(direct({1, 1, million + 1}, {1, 1, million}));
}

TEST(HeavyLongSums, ConvolutionOverChannelsAndTaps) {
    check_positive_terms(direct({1, 8, 50, 50, 51}, {1, 8, 50, 50, 50}));
}

TEST(HeavyLongSums, NarrowConvolutions) {
    check_positive_terms(direct({1, 14'000, 3, 4}, {3, 14'000, 3, 3}));
    Convolution depthwise = direct({1, 2, 180, 181}, {2, 1, 180, 180});
    depthwise.groups = 2;
    check_positive_terms(depthwise);
    depthwise.src = Tensor::dense(f32, depthwise.src.shape());
    check_positive_terms(depthwise);
}

TEST(HeavyLongSums, WinogradOver2048Channels) {
    const Convolution convolution{.src = Tensor::channels_last(f32, {1, 2048, 12, 12}),
                                  .weights = Tensor::dense(f32, {32, 2048, 3, 3}),
                                  .padding = {1},
                                  .constant_weights = true,
                                  .algorithm = Algorithm::winograd};
    Random random(1);
    check(make_trial(convolution, random));
    check_positive_terms(convolution);
}

}  // namespace
}  // namespace lanewise::test
