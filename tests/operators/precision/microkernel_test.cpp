#include "lanewise/microkernel.hpp"

#include <gtest/gtest.h>

#include <list>

#include "support/buffer.hpp"
#include "support/epilogue.hpp"
#include "support/errors.hpp"
#include "support/numbers.hpp"
#include "support/products.hpp"
#include "support/settings.hpp"

namespace lanewise::test {
namespace {

using namespace microkernel;
using Batch = Brgemm::Batch;

std::pair<DataType, DataType> random_types(Random& random) {
    if (random.chance(0.35)) return {random.pick({u8, s8}), random.pick({s8, u8})};
    const DataType a = random.pick({f32, f32, f32, bf16, bf16, f16, f8_e4m3});
    return {a, random.chance(0.8) ? a : random.pick({f32, bf16, f16, f8_e5m2})};
}

Index random_size(Random& random) {
    return random.chance(0.03) ? 0 : random.between(1, random.pick({4, 20, 70, 130}));
}

// Matrices (count, K, N) as the API says that B lies, with zeros up to whole groups along K.
class PackedByHand {
public:
    PackedByHand(const Array& values, DataType type, Index group, Index ldb) {
        const Index k = values.shape[1];
        const Index n = values.shape[2];
        const Index groups = (k + group - 1) / group;
        stride_ = groups * ldb * group;
        tensor = Tensor::strided(type, {values.shape[0], groups, group, n},
                                 {stride_, ldb * group, 1, group});
        padded = Array::filled(tensor.shape(), 0);
        for (Index i = 0; i < values.size(); ++i)
            padded[i / (k * n) * groups * group * n + i % (k * n)] = values[i];
    }

    [[nodiscard]] Index stride_bytes() const { return stride_ * bits_of(tensor.type) / 8; }

    Tensor tensor;
    Array padded;

private:
    Index stride_;
};

// The reference is one matmul, whose K runs through the batch.
Expected expected_of(const Brgemm& brgemm, const Array& a, const Array& b, const Input& c,
                     const std::vector<Input>& operands) {
    const Index depth = a.shape[0] * brgemm.k;
    const DataType wide = is_floating(brgemm.a_type) ? f32 : s32;
    const Matmul whole{.src = Tensor::dense(wide, {brgemm.m, depth}),
                       .weights = Tensor::dense(wide, {depth, brgemm.n})};
    Expected expected = make_trial(whole, a.permuted({1, 0, 2}), b).expected;
    if (brgemm.accumulate) {
        for (Index i = 0; i < c.values.size(); ++i) expected.values[i] += c.values[i];
        if (wide == f32) expected.bound += error_bound(c.values);
    }
    if (wide == s32 && (!brgemm.epilogue.empty() || (brgemm.dst && brgemm.dst->type != s32))) {
        expected.values = expected.values.rounded_to(f32);
    }
    apply_epilogue(brgemm.epilogue, operands, 1, expected);
    return expected;
}

// Returns the operands.
std::vector<Input> add_epilogue(Random& random, Brgemm& brgemm, const Input& c) {
    const Dims shape{brgemm.m, brgemm.n};
    if (random.chance(0.7)) {
        const Dims strides = random.chance(0.8) ? Dims{brgemm.n + 3, 1} : Dims{1, brgemm.m};
        brgemm.dst = Tensor::strided(random.pick({c.tensor.type, f32, bf16, u8}), shape, strides);
    }
    if (random.chance(0.3)) return {};
    const Tensor residual = Tensor::dense(bf16, random.pick({shape, Dims{brgemm.m, 1}}));
    brgemm.epilogue = {linear(0.25F), bias(), add(residual), relu()};
    return {random_input(random, Tensor::dense(f32, {brgemm.n})), random_input(random, residual)};
}

void check_brgemm(Random& random) {
    const auto [a_type, b_type] = random_types(random);
    const Index count = random.pick({1, 1, 2, 3, 0});
    const Index m = random_size(random);
    const Index n = random_size(random);
    const Index k = random_size(random);
    const auto padded = [&](Index size) { return size + random.pick({0, 0, 1, 16}); };
    Brgemm brgemm{.m = m,
                  .n = n,
                  .k = k,
                  .a_type = a_type,
                  .b_type = b_type,
                  .lda = padded(k),
                  .ldb = padded(n),
                  .ldc = padded(n),
                  .accumulate = random.chance(0.5),
                  .batch = random.pick({Batch::stride, Batch::offsets, Batch::addresses})};
    const Input a = random_input(
        random, Tensor::strided(a_type, {count, m, k}, {m * brgemm.lda, brgemm.lda, 1}));
    const Array b = Array::random(random, {count, k, n}, b_type);
    const PackedByHand packed(b, b_type, interleave(a_type, b_type), brgemm.ldb);
    const Input c = random_input(
        random, Tensor::strided(is_floating(a_type) ? f32 : s32, {m, n}, {brgemm.ldc, 1}));
    const std::vector<Input> operands =
        random.chance(0.4) ? add_epilogue(random, brgemm, c) : std::vector<Input>{};
    const Expected expected = expected_of(brgemm, a.values, b, c, operands);

    const Buffer a_memory(a.tensor, a.values);
    const Buffer b_memory(packed.tensor, packed.padded);
    const Index a_stride = m * brgemm.lda * bits_of(a_type) / 8;
    if (brgemm.batch == Batch::stride) {
        brgemm.a_stride = a_stride;
        brgemm.b_stride = packed.stride_bytes();
    }
    std::vector<BrgemmKernel::Offsets> offsets;
    std::vector<BrgemmKernel::Addresses> addresses;
    for (Index i = count - 1; i >= 0; --i) {
        offsets.push_back({i * a_stride, i * packed.stride_bytes()});
        addresses.push_back({static_cast<std::byte*>(a_memory.data()) + offsets.back().a,
                             static_cast<std::byte*>(b_memory.data()) + offsets.back().b});
    }
    std::list<Buffer> operand_memory;
    std::vector<const void*> pointers;
    for (const Input& operand : operands)
        pointers.push_back(operand_memory.emplace_back(operand.tensor, operand.values).data());

    for (const std::string& target : test_targets()) {
        const BrgemmKernel kernel(brgemm, {.target = target});
        SCOPED_TRACE(kernel.explain());
        Buffer c_memory(c.tensor);
        if (brgemm.accumulate) c_memory.write(c.values);
        const Buffer dst(brgemm.dst.value_or(Tensor{}));
        kernel({a_memory.data(), b_memory.data(), c_memory.data(), count, offsets.data(),
                addresses.data(), dst.data(), pointers});
        const Buffer& result = brgemm.dst ? dst : c_memory;
        ASSERT_EQ(result.destination_fault(), "");
        ASSERT_EQ(mismatch(result.read(), expected, 1, result.tensor().type), "");
        if (!brgemm.dst) continue;
        EXPECT_TRUE(brgemm.accumulate ? c_memory.read().values == c.values.values
                                      : c_memory.is_untouched());
    }
}

// dst has exactly the stated size, with a guard page behind it.
void check_pack(const Pack& pack, Random& random) {
    const Index ld = pack.ld > 0 ? pack.ld : pack.transposed ? pack.k : pack.n;
    const Input src =
        random_input(random, Tensor::strided(pack.src_type, {pack.k, pack.n},
                                             pack.transposed ? Dims{1, ld} : Dims{ld, 1}));
    const Index width = pack.panel_width;
    Array panels = Array::filled({(pack.n + width - 1) / width, pack.k, width}, 0);
    for (Index i = 0; i < src.values.size(); ++i) {
        panels.at({i % pack.n / width, i / pack.n, i % pack.n % width}) =
            rounded(src.values[i], pack.dst_type);
    }
    const PackedByHand expected(panels, pack.dst_type,
                                interleave(pack.a_type.value_or(pack.dst_type), pack.dst_type),
                                width);
    const Buffer src_memory(src.tensor, src.values);
    for (const std::string& target : test_targets()) {
        const PackKernel kernel(pack, {.target = target});
        SCOPED_TRACE(kernel.explain());
        ASSERT_EQ(kernel.bytes(), expected.tensor.bytes());
        ASSERT_EQ(kernel.panel_bytes(), expected.stride_bytes());
        const Buffer dst(expected.tensor);
        kernel(src_memory.data(), dst.data());
        ASSERT_EQ(dst.destination_fault(), "");
        ASSERT_EQ(mismatch(dst.read(), {expected.padded}), "");
    }
}

template <class Check>
void for_each_seed(int count, const Check& check) {
    const Seeds seeds = test_seeds(count);
    for (std::uint64_t seed = seeds.begin; seed < seeds.end && !testing::Test::HasFailure();
         ++seed) {
        SCOPED_TRACE("seed " + std::to_string(seed));
        Random random(seed);
        check(random);
    }
}

TEST(Microkernel, RandomBrgemms) { for_each_seed(300, check_brgemm); }

TEST(Microkernel, RandomPacks) {
    for_each_seed(200, [](Random& random) {
        const auto [a, b] = random_types(random);
        Pack pack{.k = random_size(random),
                  .n = random_size(random),
                  .src_type = random.pick({b, b, f32, bf16, u8}),
                  .dst_type = b,
                  .transposed = random.chance(0.5),
                  .panel_width = random.pick({16, 32, 48, 64}),
                  .a_type = a};
        if (random.chance(0.5))
            pack.ld = (pack.transposed ? pack.k : pack.n) + random.between(1, 40);
        check_pack(pack, random);
    });
}

TEST(Microkernel, ATinyBlockIsPackedWithinItsStatedSize) {
    Random random(0);
    check_pack({.k = 4, .n = 4, .src_type = bf16, .dst_type = bf16, .panel_width = 16}, random);
}

TEST(Microkernel, ASeparateDstWithoutStepsHoldsTheProduct) {
    const std::array a{1.0F, 2.0F};
    const std::array b{3.0F, 4.0F, 5.0F, 6.0F};
    std::array<float, 2> dst{};
    const BrgemmKernel kernel({.m = 1, .n = 2, .k = 2, .dst = Tensor::dense(f32, {1, 2})});
    kernel({.a = a.data(), .b = b.data(), .dst = dst.data()});
    EXPECT_EQ(dst, (std::array{13.0F, 16.0F}));
}

TEST(Microkernel, SaysWhichTypesNeedPacking) {
    EXPECT_FALSE(needs_packing(f32, f32));
    EXPECT_FALSE(needs_packing(f16, f16));
    EXPECT_EQ(interleave(bf16, bf16), 2);
    EXPECT_EQ(interleave(s8, u8), 4);
}

TEST(Microkernel, MistakesAreNamed) {
    const auto refused = [](const Brgemm& brgemm, const char* message) {
        expect_error([&] { return BrgemmKernel(brgemm); }, message);
    };
    refused({.m = -1}, "brgemm: m is -1, but must be from 0");
    refused({.m = 2, .n = 2, .k = 8, .lda = 7},
            "brgemm: lda is 7, but must be at least the 8 elements of a row");
    refused({.batch = Batch::offsets, .a_stride = 4}, "only Batch::stride has them");
    refused({.m = 2, .n = 2, .dst = Tensor::dense(f32, {2, 3})},
            "brgemm: dst has shape (2, 3), but the result has shape (2, 2)");
    expect_error([] { return BrgemmKernel({.a_type = s8}); }, "A is s8 and B is f32",
                 Error::Kind::unsupported);
    expect_error([] { return PackKernel({.panel_width = 24}); },
                 "pack: panel_width is 24, but must be 16, 32, 48 or 64");
    expect_error([] { BrgemmKernel()({}); }, "microkernel: it is empty");

    float value = 7;
    const BrgemmKernel kernel({.m = 1, .n = 1, .k = 1, .batch = Batch::offsets});
    expect_error([&] { kernel({.a = &value, .b = &value, .c = &value}); },
                 "brgemm: offsets is null");
    expect_error([&] { kernel({.c = &value, .count = -1}); },
                 "brgemm: count is -1, but must be 0 or more");
    EXPECT_EQ(value, 7);
}

}  // namespace
}  // namespace lanewise::test
