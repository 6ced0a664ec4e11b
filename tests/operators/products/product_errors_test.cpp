#include <gtest/gtest.h>

#include <limits>

#include "support/errors.hpp"
#include "support/products.hpp"

namespace lanewise::test {
namespace {

constexpr Error::Kind unsupported = Error::Kind::unsupported;
constexpr Index limit = Index{1} << 58;

Convolution convolution_of(const Dims& src, const Dims& weights, Index groups = 1) {
    return {.src = {f32, src.size() < 2 ? Layout::dense(src) : Layout::channels_last(src)},
            .weights = Tensor::dense(f32, weights),
            .groups = groups};
}

// Its result is (1, 6, 3, 5).
Convolution valid() { return convolution_of({1, 4, 5, 7}, {6, 4, 3, 3}); }

// The valid convolution with one field changed.
template <class Field>
Convolution with(Field Convolution::* field, const std::type_identity_t<Field>& value) {
    Convolution convolution = valid();
    convolution.*field = value;
    return convolution;
}

Matmul product(const Dims& src, const Dims& weights) {
    return {.src = Tensor::dense(f32, src), .weights = Tensor::dense(f32, weights)};
}

Matmul typed_product(DataType src, DataType weights, const Output& dst = {}) {
    return {
        .src = Tensor::dense(src, {2, 3}), .weights = Tensor::dense(weights, {3, 4}), .dst = dst};
}

TEST(ConvolutionErrors, Shapes) {
    expect_refusal(convolution_of({1, 4}, {6, 4}),
                   "convolution: src has shape (1, 4), but must be (N, C) and 1 to 3 spatial axes");
    expect_refusal(convolution_of(Dims(6, 1), Dims(6, 1)), "1 to 3 spatial axes");
    expect_refusal(convolution_of({1, 4, 5, 7}, {6, 4, 3}),
                   "convolution: weights (6, 4, 3) have rank 3, but src (1, 4, 5, 7) has rank 4");
    expect_refusal(convolution_of({1, 4, 5}, {6, 4, 0}),
                   "convolution: weights (6, 4, 0) have an empty filter: each of its sizes must be "
                   "1 or more");
    expect_refusal(convolution_of({1, 4, 5, 2}, {6, 4, 3, 3}),
                   "convolution: the window spans 3 along spatial axis 1, but src has only 2 with "
                   "padding");
}

TEST(ConvolutionErrors, Groups) {
    expect_refusal(with(&Convolution::groups, 0),
                   "convolution: groups is 0, but must be 1 or more");
    expect_refusal(with(&Convolution::groups, 4),
                   "convolution: weights (6, 4, 3, 3) have 6 output channels, which groups=4 does "
                   "not divide");
    expect_refusal(convolution_of({1, 64, 9, 9}, {128, 30, 3, 3}, 2),
                   "convolution: src has 64 channels, but weights (128, 30, 3, 3) with groups=2 "
                   "need 60");
    expect_refusal(convolution_of({1, 0, 9}, {0, 4, 3}, Index{1} << 62), "need more");
}

TEST(ConvolutionErrors, Attributes) {
    for (const auto& [field, name] :
         std::initializer_list<std::pair<Dims Convolution::*, std::string>>{
             {&Convolution::stride, "convolution: stride"},
             {&Convolution::dilation, "convolution: dilation"},
             {&Convolution::padding, "convolution: padding"},
             {&Convolution::padding_end, "convolution: padding_end"}}) {
        expect_refusal(with(field, {1, 1, 1}),
                       name + " (1, 1, 1) has 3 values, but src has 2 spatial axes");
        expect_refusal(with(field, {1, limit}),
                       name + " is (1, 288230376151711744), but each magnitude must be below 2^58");
        expect_refusal(with(field, {std::numeric_limits<Index>::min()}), name + " is (-");
    }
    expect_refusal(with(&Convolution::stride, {1, 0}),
                   "convolution: stride is (1, 0), but each value must be 1 or more");
    expect_refusal(with(&Convolution::dilation, {-1}),
                   "convolution: dilation is (-1), but each value must be 1 or more");
    expect_refusal(with(&Convolution::dilation, {limit / 2}),
                   "convolution: a window of 3 with dilation 144115188075855872 overflows");
    expect_refusal(with(&Convolution::padding, {-2}),
                   "the window spans 3 along spatial axis 0, but src has only 1 with padding");
    expect_refusal(with(&Convolution::padding, {limit / 4}), "overflows");
}

TEST(ConvolutionErrors, Types) {
    expect_refusal(with(&Convolution::src, {u8, valid().src.layout}),
                   "convolution: src is u8 and weights are f32, but both must be floating point",
                   unsupported);
    expect_refusal(with(&Convolution::weights, {s8, valid().weights.layout}),
                   "convolution: src is f32 and weights are s8, but both must be floating point",
                   unsupported);
    expect_refusal(with(&Convolution::dst, s4), "convolution: dst is s4, but must be f32, bf16",
                   unsupported);
}

TEST(ConvolutionErrors, Algorithms) {
    expect_refusal(with(&Convolution::algorithm, static_cast<Algorithm>(7)),
                   "convolution: 7 is no Algorithm");
    for (Convolution convolution :
         {with(&Convolution::stride, {3}), with(&Convolution::dilation, {2}),
          convolution_of({1, 4, 5, 7}, {6, 4, 1, 1})}) {
        convolution.algorithm = Algorithm::winograd;
        expect_refusal(convolution, "convolution: no strategy takes this problem; ", unsupported);
    }
}

TEST(ConvolutionErrors, Destinations) {
    const Dims shape = {1, 6, 3, 5};
    expect_refusal(
        with(&Convolution::dst, Layout::channels_last({1, 6, 5, 7})),
        "convolution: dst has shape (1, 6, 5, 7), but the result has shape (1, 6, 3, 5)");
    expect_refusal(with(&Convolution::dst, Layout::strided(shape, {0, 1, 0, 6})),
                   "convolution: dst (1, 6, 3, 5) strides (0, 1, 0, 6) overlaps itself: each "
                   "stride must step over all the smaller ones");
    expect_refusal(with(&Convolution::dst, Layout::strided(shape, {0, 1, -29, 6})),
                   "overlaps itself");

    // Only its padding, which must be zeroed, meets other elements.
    const Layout padded = Layout::from_pieces(shape, {{}, {{8, 1}}, {{3, 40}}, {{5, 6}}});
    expect_refusal(with(&Convolution::dst, padded), "overlaps itself");
}

TEST(ConvolutionErrors, Epilogues) {
    expect_refusal(with(&Convolution::epilogue, Epilogue(max_epilogue_steps + 1, relu())),
                   "convolution: epilogue has 33 steps, but the limit is 32");
    expect_refusal(with(&Convolution::epilogue, {relu(), add(Tensor::dense(f32, {6}))}),
                   "convolution: epilogue step 1 (add) has shape (6), which does not broadcast to "
                   "dst (1, 6, 3, 5)");
    for (const Dims& larger : {Dims{2, 6, 3, 5}, Dims{1, 1, 6, 3, 5}}) {
        expect_refusal(with(&Convolution::epilogue, {add(Tensor::dense(f32, larger))}),
                       "does not broadcast");
    }
    expect_refusal(with(&Convolution::epilogue, {{.kind = static_cast<Step::Kind>(99)}}),
                   "epilogue: 99 is no Step::Kind");
    expect_refusal(with(&Convolution::epilogue, {bias(static_cast<DataType>(99))}),
                   "99 is no DataType");
}

TEST(MatmulErrors, Shapes) {
    expect_refusal(product({}, {3}), "matmul: src has rank 0, but must be (batch..., M, K) or (K)");
    expect_refusal(product({3}, {}),
                   "matmul: weights have rank 0, but must be (batch..., K, N) or (K)");
    expect_refusal(product({2, 3}, {4, 3}),
                   "matmul: src (2, 3) has K = 3, but weights (4, 3) have K = 4");
    expect_refusal(product({2, 3}, {1}), "but weights (1) have K = 1");
    expect_refusal(
        product({2, 5, 3}, {4, 3, 3, 6}),
        "matmul: the batches of src (2, 5, 3) and weights (4, 3, 3, 6) do not broadcast");
    expect_refusal(product({0, 5, 3}, {2, 3, 6}), "do not broadcast");
    expect_refusal(product({limit / 2, 1}, {1, 2}), "overflows");
    expect_refusal(typed_product(f32, f32, Layout::dense({4, 2})),
                   "matmul: dst has shape (4, 2), but the result has shape (2, 4)");
    expect_refusal(typed_product(f32, f32, Layout::strided({2, 4}, {3, 1})), "overlaps itself");
}

TEST(MatmulErrors, Types) {
    expect_refusal(typed_product(s32, s8), "matmul: src is s32, but must be f32, bf16",
                   unsupported);
    expect_refusal(typed_product(u8, s4),
                   "matmul: weights are s4, but with a src of u8 they must be s8 or u8",
                   unsupported);
    expect_refusal(typed_product(f32, s32),
                   "matmul: weights are s32, but must be floating-point, s8, u8, s4 or u4",
                   unsupported);
    expect_refusal(typed_product(f32, f32, u4), "matmul: dst is u4, but must be f32, bf16",
                   unsupported);
}

}  // namespace
}  // namespace lanewise::test
