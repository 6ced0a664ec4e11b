#include <gtest/gtest.h>
#include <sys/mman.h>

#include <algorithm>
#include <cmath>
#include <cstring>
#include <memory>

#include "lanewise/lanewise.hpp"
#include "problems.hpp"
#include "support/numbers.hpp"
#include "support/settings.hpp"
#include "support/vast_memory.hpp"

// Tensors past 2^32 elements, in little memory. An input is zeros but for its two ends, and the
// middle of a result is folded onto itself. An offset that wraps misses the far end.
namespace lanewise::test {
namespace {

constexpr Index two_to_32 = Index{1} << 32;

class Vast {
public:
    explicit Vast(const Tensor& tensor, bool written = false)
        : type_(tensor.type), memory_(tensor.bytes()) {
        // Reading then takes one fault for each 2 MiB, and still no memory.
        written ? memory_.fold()
                : static_cast<void>(madvise(data(), tensor.bytes(), MADV_HUGEPAGE));
    }

    [[nodiscard]] char* data() const { return reinterpret_cast<char*>(memory_.floats()); }
    [[nodiscard]] double get(Index at) const { return read_element(data(), at, type_); }
    void set(Index at, double value) const { write_element(data(), at, type_, value); }

private:
    DataType type_;
    VastMemory memory_;
};

template <class Operator>
Plan plan_of(const Operator& operation) {
    return plan(operation, {.target = test_targets().front()});
}

Array values_in(const char* bytes, const Tensor& tensor) {
    Array values = Array::filled({tensor.layout.reach().end}, 0);
    for (Index i = 0; i < values.size(); ++i) values[i] = read_element(bytes, i, tensor.type);
    return values;
}

struct BatchCase {
    const char* name;
    Size size{.batch = 2, .height = 16, .width = 16, .channels = 16};

    friend void PrintTo(const BatchCase& given, std::ostream* out) { *out << given.name; }
};

class LargeBatch : public testing::TestWithParam<BatchCase> {};

// The first and the last item of a vast batch give what they give as a batch of two. The zeros
// between them add nothing to a sum over the batch.
TEST_P(LargeBatch, AgreesWithABatchOfItsEnds) {
    const Problem& problem = problem_named(GetParam().name);
    Size size = GetParam().size;
    const Plan pair = problem.at(size)({.target = test_targets().front()});
    const Results expected = Inputs(pair).run_serially(pair);
    size.batch = two_to_32 / (size.height * size.width * size.channels) + 2;
    const Plan vast = problem.at(size)({.target = test_targets().front()});

    // Calls visit(place in the pair, place in the vast tensor, bytes) for both ends.
    const auto for_ends = [&](std::size_t parameter, const auto& visit) {
        const std::size_t few = pair.parameters()[parameter].tensor.bytes();
        const std::size_t many = vast.parameters()[parameter].tensor.bytes();
        visit(0, 0, few / 2);
        visit(few / 2, many - (few - few / 2), few - few / 2);
    };
    std::vector<std::unique_ptr<Vast>> memory;
    std::vector<const void*> sources;
    Arguments arguments;
    for (const Parameter& parameter : vast.parameters()) {
        char* const data =
            memory.emplace_back(std::make_unique<Vast>(parameter.tensor, parameter.written))
                ->data();
        parameter.role == Role::sources ? sources.push_back(data)
                                        : arguments.set(parameter.role, data);
        if (parameter.written) continue;
        const std::string ends = seeded_bytes(pair.parameters()[memory.size() - 1]);
        for_ends(memory.size() - 1, [&](std::size_t from, std::size_t to, std::size_t bytes) {
            std::memcpy(data + to, &ends[from], bytes);
        });
    }
    arguments.sources = sources;
    vast.run(arguments);

    for (std::size_t i = 0; i < memory.size(); ++i) {
        const Parameter& parameter = pair.parameters()[i];
        if (!parameter.written) continue;
        std::string ends = expected[i];
        for_ends(i, [&](std::size_t to, std::size_t from, std::size_t bytes) {
            std::memcpy(&ends[to], memory[i]->data() + from, bytes);
        });
        // Each of the two may err, by Winograd's bound.
        const Array right = values_in(expected[i].data(), parameter.tensor);
        EXPECT_GT(right.largest_magnitude(), 0);
        EXPECT_EQ(
            mismatch(values_in(ends.data(), parameter.tensor), {right, error_bound(right)}, 4), "")
            << name_of(parameter.role) << " of " << vast.explain();
    }
}

INSTANTIATE_TEST_SUITE_P(Families, LargeBatch,
                         testing::ValuesIn(std::vector<BatchCase>{
                             {"convolution"},
                             {"depthwise"},
                             {"convolution weights gradient"},
                             {"transposed"},
                             {"int8 matmul"},
                             {"attention", {.batch = 2, .height = 2, .width = 4, .channels = 64}},
                             {"softmax gradient"},
                             {"max pooling"},
                             {"max pooling gradient"},
                             {"resampling gradient"},
                             {"response norm"},
                             {"layer norm gradients"},
                             {"group norm"},
                             {"reduction"},
                             {"prelu gradients"},
                             {"reorder"},
                             {"concat"},
                             {"shuffle"}}));

// In the tests below, one dimension or one image is past 2^32 by itself.
constexpr Index length = two_to_32 + 1000;

TEST(LargeRow, Elementwise) {
    const Tensor row = Tensor::dense(s8, {length});
    const Vast src(row);
    const Vast dst(row, true);
    src.set(length - 1, -7);
    plan_of(Elementwise{.src = row, .epilogue = {linear(2, 1)}})
        .run({.src = src.data(), .dst = dst.data()});
    EXPECT_EQ(dst.get(999), 1);
    EXPECT_EQ(dst.get(length - 2), 1);
    EXPECT_EQ(dst.get(length - 1), -13);
}

TEST(LargeRow, Mean) {
    const Tensor row = Tensor::dense(u8, {length});
    const Vast src(row);
    src.set(0, 3);
    src.set(length - 1, 200);
    float mean = 0;
    plan_of(Reduction{.src = row, .kind = Reduction::Kind::mean})
        .run({.src = src.data(), .dst = &mean});
    EXPECT_NEAR(mean * static_cast<double>(length), 203, 203e-5);
}

TEST(LargeRow, Softmax) {
    const Tensor row = Tensor::dense(bf16, {length});
    const Vast src(row);
    const Vast dst(Tensor::dense(f32, {length}), true);
    src.set(length - 1, 22);
    plan_of(Softmax{.src = row, .dst = f32}).run({.src = src.data(), .dst = dst.data()});
    const double sum = length - 1 + std::exp(22);
    EXPECT_NEAR(dst.get(999) * sum, 1, 1e-5);
    EXPECT_NEAR(dst.get(length - 1) * sum / std::exp(22), 1, 1e-5);
}

TEST(LargeRow, BatchNormalization) {
    const Tensor row = Tensor::dense(bf16, {1, 1, length});
    const Vast src(row);
    const Vast dst(row, true);
    src.set(length - 1, 0x1p16);
    float mean = 0;
    float variance = 0;
    plan_of(BatchNormalization{.src = row, .statistics = Statistics::written})
        .run({.src = src.data(), .dst = dst.data(), .mean = &mean, .variance = &variance});
    EXPECT_NEAR(mean * 0x1p16, 1, 1e-5);
    EXPECT_NEAR(variance, 1, 1e-5);
    EXPECT_EQ(dst.get(999), -0x1p-16);
    EXPECT_EQ(dst.get(length - 1), 0x1p16);
}

TEST(LargeRow, MatmulWeights) {
    constexpr Index k = 4096;
    constexpr Index n = two_to_32 / k + 64;
    const Tensor matrix = Tensor::dense(s8, {n, k}).transposed();
    const Vast weights(matrix);
    weights.set(n * k - 1, -5);
    const std::vector<float> src(k, 3);
    std::vector<float> dst(n, 1);
    plan_of(Matmul{.src = Tensor::dense(f32, {1, k}), .weights = matrix})
        .run({.src = src.data(), .weights = weights.data(), .dst = dst.data()});
    EXPECT_EQ(dst.back(), -15);
    EXPECT_EQ(std::ranges::count(dst, 0), n - 1);
}

TEST(LargeImage, PoolingAndResampling) {
    constexpr Index side = 8200;
    const Tensor large = Tensor::channels_last(u8, {1, 64, side, side});
    const Tensor small = Tensor::channels_last(u8, {1, 64, side / 2, side / 2});
    static_assert(64 * side * side > two_to_32);
    const Vast src(large);
    const Vast pooled(small, true);
    src.set(large.elements() - 1, 9);
    plan_of(Pooling{.src = large, .window = {2}}).run({.src = src.data(), .dst = pooled.data()});
    EXPECT_EQ(pooled.get(small.elements() - 1), 9);

    const Vast dst(large, true);
    plan_of(Resampling{.src = small, .scale_factors = {2}})
        .run({.src = pooled.data(), .dst = dst.data()});
    for (const Index pixel : {0, 1, 2}) {
        EXPECT_EQ(dst.get(large.elements() - 1 - 64 * pixel), pixel < 2 ? 9 : 0);
    }
}

}  // namespace
}  // namespace lanewise::test
