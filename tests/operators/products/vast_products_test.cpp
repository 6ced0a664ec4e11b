#include <gtest/gtest.h>

#include "support/products.hpp"
#include "support/settings.hpp"
#include "support/vast_memory.hpp"

// Offsets and counts past 2^31 and 2^32.
namespace lanewise::test {
namespace {

constexpr Index far = (Index{1} << 31) + 1000;

// A tensor with few elements that lie far apart.
class Sparse {
public:
    explicit Sparse(const Tensor& tensor)
        : shape_(tensor.shape()),
          offsets_(element_offsets(tensor.layout)),
          memory_(tensor.bytes()) {}

    [[nodiscard]] float* data() const { return memory_.floats(); }

    void write(const Array& values) const {
        for (Index i = 0; i < values.size(); ++i)
            data()[offsets_[i]] = static_cast<float>(values[i]);
    }

    [[nodiscard]] Array read() const {
        Array values = Array::filled(shape_, 0);
        for (Index i = 0; i < values.size(); ++i) values[i] = data()[offsets_[i]];
        return values;
    }

private:
    Dims shape_;
    std::vector<Index> offsets_;
    VastMemory memory_;
};

Layout with_far_dimension(const Layout& layout, int far_dim) {
    Dims strides(layout.rank());
    for (int dim = 0; dim < layout.rank(); ++dim) strides[dim] = layout.stride(dim);
    strides[far_dim] = far;
    return Layout::strided(layout.shape(), strides);
}

// Moves one dimension of each tensor far apart. The epilogue adds dst in place.
template <class Operator>
void check_far_strides(Operator operation, int far_dim) {
    Random random(1);
    const Tensor near_dst = plan(operation).dst();
    const Input old_dst = random_input(random, near_dst);
    operation.epilogue = {add(near_dst)};
    const Trial trial = make_trial(operation, random, {old_dst});

    const Tensor far_dst{f32, with_far_dimension(near_dst.layout, far_dim)};
    operation.src.layout = with_far_dimension(operation.src.layout, far_dim);
    operation.weights.layout = with_far_dimension(operation.weights.layout, far_dim);
    operation.dst = far_dst;
    operation.epilogue = {add(far_dst)};
    const Sparse src(operation.src);
    const Sparse weights(operation.weights);
    const Sparse dst(far_dst);
    src.write(trial.src.values);
    weights.write(trial.weights->values);
    for (const std::string& target : test_targets()) {
        for (const Plan& forced : every_plan(planner(operation), target)) {
            dst.write(old_dst.values);
            forced.run({.src = src.data(),
                        .weights = weights.data(),
                        .dst = dst.data(),
                        .operands = {dst.data()}});
            EXPECT_EQ(mismatch(dst.read(), trial.expected, bound_factor(forced)), "")
                << forced.explain();
        }
    }
}

TEST(HeavyVast, ConvolutionWithFarStrides) {
    for (const Index taps : {1, 3}) {
        for (const int dim : {0, 2, 3}) {
            check_far_strides(Convolution{.src = Tensor::channels_last(f32, {3, 5, 4, 4}),
                                          .weights = Tensor::dense(f32, {3, 5, taps, taps}),
                                          .padding = {taps / 2}},
                              dim);
        }
    }
}

TEST(HeavyVast, MatmulWithFarStrides) {
    for (const int dim : {0, 1, 2}) {
        check_far_strides(
            Matmul{.src = Tensor::dense(f32, {3, 4, 3}), .weights = Tensor::dense(f32, {3, 3, 4})},
            dim);
    }
}

TEST(HeavyVast, ConvolutionWithMoreThan2To32Outputs) {
    constexpr Index channels = 64;
    constexpr Index depth = 1025;
    constexpr Index side = 256;
    constexpr Index pixels = depth * side * side;
    constexpr Index checked = 1000;
    static_assert((pixels - checked) * channels > Index{1} << 32);
    const Plan vast = plan(Convolution{.src = Tensor::channels_last(f32, {1, 1, depth, side, side}),
                                       .weights = Tensor::dense(f32, {channels, 1, 1, 1, 1})},
                           {.target = test_targets().front()});
    if (vast.target() == "interpreter") GTEST_SKIP() << "it would take minutes";

    const VastMemory src(pixels * sizeof(float));
    VastMemory dst(vast.dst().bytes());
    dst.fold();
    std::vector<float> weights(channels);
    for (Index channel = 0; channel < channels; ++channel) {
        weights[channel] = static_cast<float>(channel + 1);
    }
    const auto pixel_at = [](Index i) { return i < checked ? i : pixels - 2 * checked + i; };
    for (Index i = 0; i < 2 * checked; ++i) src.floats()[pixel_at(i)] = static_cast<float>(i + 1);

    vast.run({.src = src.floats(), .weights = weights.data(), .dst = dst.floats()});
    for (Index i = 0; i < 2 * checked; ++i) {
        for (Index channel = 0; channel < channels; ++channel) {
            ASSERT_EQ(dst.floats()[pixel_at(i) * channels + channel],
                      static_cast<float>((i + 1) * (channel + 1)));
        }
    }
}

}  // namespace
}  // namespace lanewise::test
