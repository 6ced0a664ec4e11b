#include <gtest/gtest.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <utility>

#include "lanewise/lanewise.hpp"
#include "support/settings.hpp"
#include "support/trial.hpp"
#include "support/vast_memory.hpp"

// Reorder, softmax and pooling past 2^31 and 2^32 elements.
namespace lanewise::test {
namespace {

constexpr Index length = 1000;
constexpr Index rows = (Index{1} << 32) / length + 10;

TEST(HeavyVast, ReorderOfMoreThan2To32Elements) {
    const Tensor tensor = Tensor::dense(u8, {rows, length});
    const Plan vast = plan(Reorder{tensor, s8}, {.target = test_targets().front()});
    if (vast.target() == "interpreter") GTEST_SKIP() << "it would take minutes";

    VastMemory src(tensor.bytes());
    VastMemory dst(tensor.bytes());
    src.fold();
    dst.fold();
    auto* from = reinterpret_cast<std::uint8_t*>(src.floats());
    const auto* to = reinterpret_cast<const std::int8_t*>(dst.floats());
    const Index last = (rows - 1) * length;
    for (Index i = 0; i < length; ++i) {
        from[i] = static_cast<std::uint8_t>(i);
        from[last + i] = static_cast<std::uint8_t>(3 * i);
    }
    vast.run({.src = from, .dst = dst.floats()});
    for (const Index first : {Index{0}, last}) {
        for (Index i = first; i < first + length; ++i)
            ASSERT_EQ(to[i], std::min<int>(from[i], 127));
    }
}

TEST(HeavyVast, SoftmaxOfMoreThan2To32Elements) {
    const Plan vast = plan(Softmax{.src = Tensor::dense(f32, {rows, length})},
                           {.target = test_targets().front()});
    if (vast.target() == "interpreter") GTEST_SKIP() << "it would take minutes";

    VastMemory memory(vast.dst().bytes());
    memory.fold();
    const std::array ends{memory.floats(), memory.floats() + (rows - 1) * length};
    for (float* row : ends) row[length - 1] = std::log(float{length - 1});
    vast.run({.src = memory.floats(), .dst = memory.floats()});
    for (const float* row : ends) {
        EXPECT_NEAR(row[0] * (length - 1), 0.5, 5e-6);
        EXPECT_NEAR(row[length - 1], 0.5, 5e-6);
    }
}

TEST(HeavyVast, PoolingWithFarStrides) {
    for (const int dim : {0, 1, 2, 3}) {
        Dims strides{27, 9, 3, 1};
        strides[dim] = (Index{1} << 31) + 1000;
        const Tensor src = Tensor::strided(f32, {3, 3, 3, 3}, strides);
        const Tensor dst = Tensor::strided(f32, {3, 3, 2, 2}, strides);
        const VastMemory from(src.bytes());
        const VastMemory to(dst.bytes());

        // The values fall along each axis, so the maximum of a window is its first element.
        float value = 0;
        for (const Index offset : element_offsets(src.layout)) from.floats()[offset] = --value;
        const Pooling pooling{.src = src, .dst = dst, .window = {2}, .stride = {1}};
        for (const std::string& target : test_targets()) {
            for (const Plan& forced : every_plan(planner(pooling), target)) {
                forced.run({.src = from.floats(), .dst = to.floats()});
                for (const Index offset : element_offsets(dst.layout)) {
                    ASSERT_EQ(std::exchange(to.floats()[offset], 0), from.floats()[offset])
                        << forced.explain();
                }
            }
        }
    }
}

TEST(Vast, PlansForPetabytesNeedLittleWorkspace) {
    const Dims shape{Index{1} << 25, 1000, 300, 300};
    for (const Tensor& src : {Tensor::dense(f32, shape), Tensor::channels_last(f32, shape),
                              Tensor::channels_blocked(f32, shape, 16)}) {
        for (const Plan& vast : {plan(Reorder{.src = src}), plan(Softmax{.src = src}),
                                 plan(Pooling{.src = src, .window = {5}, .stride = {1}})}) {
            EXPECT_LT(vast.workspace_size(1), 1U << 20U) << vast.explain();
        }
    }
}

}  // namespace
}  // namespace lanewise::test
