#include <gtest/gtest.h>

#include <bit>
#include <cmath>

#include "gpu/driver.hpp"
#include "support/epilogue.hpp"
#include "support/errors.hpp"
#include "support/random_layout.hpp"

namespace lanewise::test {
namespace {

GpuTrial trial_of(const Tensor& src, const Array& values, const Output& dst,
                  const EpilogueInputs& epilogue) {
    Trial trial{.src = make_input(src, values), .operands = epilogue.operands};
    trial.expected = {trial.src.values};
    apply_epilogue(epilogue.steps, epilogue.operands, src.rank() > 1 ? 1 : 0, trial.expected);
    return {Elementwise{.src = src, .dst = dst, .epilogue = epilogue.steps}, trial};
}

// Special values, a stride through all bit patterns, and a finer one where functions bend.
Array whole_range() {
    std::vector<double> x = {HUGE_VAL, -HUGE_VAL, std::nan(""), 0,   0x1p-149, 0.5,
                             1,        -1,        1.5,          2.5, 65520};
    for (std::uint64_t bits = 0; bits >> 32U == 0; bits += 7'158'271) {
        x.push_back(std::bit_cast<float>(static_cast<std::uint32_t>(bits)));
    }
    for (int i = -200; i < 200; ++i) x.push_back(static_cast<float>(i * std::abs(i) * 0.00271));
    return {{std::ssize(x)}, x};
}

TEST(GpuElementwise, RandomEpilogues) {
    check_random_on_gpus(60, [](Random& random) {
        Dims shape(random.between(1, 4));
        for (Index& size : shape) size = random.pick({1, 2, 3, 5, 8, shape.size() > 2 ? 4 : 64});
        const auto tensor = [&](bool input) {
            const DataType type = random.pick({f32, f32, bf16, f16});
            return Tensor{type, random_layout(random, shape, {.broadcast = input})};
        };
        const Tensor src = tensor(true);
        const Tensor dst = tensor(false);
        const Array values = Array::uniform(random, shape, -3, 3);
        return trial_of(src, values, dst,
                        random_epilogue(random, shape, shape.size() > 1 ? 1 : 0, dst, 0.8));
    });
}

// A GPU records the CPU's own operations, so it must give the CPU's values.
void expect_like_cpu(const Epilogue& steps, DataType type = f32) {
    const Array x = whole_range();
    const Elementwise operation{.src = Tensor::dense(f32, x.shape), .epilogue = steps};
    const std::vector<float> src(x.values.begin(), x.values.end());
    std::vector<float> dst(src.size());
    plan(operation).run({.src = src.data(), .dst = dst.data()});

    Elementwise converting = operation;
    converting.dst = type;
    check_on_gpus(
        {converting,
         {.src = make_input(operation.src, x), .expected = {{x.shape, {dst.begin(), dst.end()}}}}});
}

TEST(GpuElementwise, EachFunctionGivesTheValuesOfTheCpu) {
    for (const Step& step :
         {relu(), leaky_relu(), clip(0, 6),     linear(0.3F, -7), elu(),  gelu(),     gelu_tanh(),
          silu(), sigmoid(),    hard_sigmoid(), hard_swish(),     mish(), softplus(), tanh(),
          exp(),  log(),        sqrt(),         square(),         abs(),  pow(0),     pow(-0.5F),
          pow(5), pow(1.7F),    round()}) {
        expect_like_cpu({step});
    }
}

// The first two lie just beyond a tie between two bf16, and f32 would round them onto it.
TEST(GpuElementwise, IntegersReachBf16WithOneRounding) {
    const Array values{{5}, {0x1.01p24 + 1, -0x1.01p30 - 1, 0x1.01p24, 257, -3}};
    const Tensor src = Tensor::dense(s32, values.shape);
    check_on_gpus({Reorder{src, bf16}, {.src = make_input(src, values), .expected = {values}}});
}

TEST(GpuElementwise, RefusesWhatItCannotDo) {
    const gpu::Device device("sm_80");
    const auto refuses = [&](const auto& operation, std::string_view text) {
        expect_error([&] { return gpu::plan(operation, device); }, text, Error::Kind::unsupported);
    };
    const Tensor tensor = Tensor::dense(f32, {4, 4});
    const Quantization scaled{.scales = Tensor::dense(f32, {})};
    refuses(Reorder{tensor, s4}, "on a GPU, dst is s4, but must be");
    refuses(Reorder{.src = tensor, .dst = s8, .dst_quantization = scaled},
            "a GPU takes no dst_scales");
    refuses(Softmax{.src = tensor, .src_quantization = scaled}, "a GPU takes no src_scales");
    refuses(Matmul{Tensor::dense(s8, {4, 4}), Tensor::dense(s8, {4, 4})}, "s8");
    refuses(Reorder{Tensor::dense(f32, {Index{1} << 50})}, "work-groups");
}

// Between them they have every f32 instruction and every conversion that an emitter prints.
TEST(SampleElementwise, ArithmeticAndConversions) {
    expect_like_cpu({pow(1.7F), gelu(), sqrt()});
    expect_like_cpu({}, f16);
    expect_like_cpu({}, bf16);
    expect_like_cpu({linear(100), round()}, s8);
}

}  // namespace
}  // namespace lanewise::test
