#include <gtest/gtest.h>

#include <atomic>
#include <cstddef>

#include "lanewise/lanewise.h"
#include "lanewise/local_response_norm.hpp"
#include "lanewise/matmul.hpp"
#include "sample.hpp"
#include "support/errors.hpp"
#include "support/executor.hpp"
#include "support/settings.hpp"

namespace {

std::atomic<std::size_t> allocated_bytes = 0;

}  // namespace

// NOLINTBEGIN(readability-identifier-naming, readability-inconsistent-declaration-parameter-name)
extern "C" {
#ifdef LANEWISE_SANITIZED
void __sanitizer_malloc_hook(const volatile void*, std::size_t size) { allocated_bytes += size; }
const char* __asan_default_options() { return "allocator_may_return_null=1"; }
const char* __tsan_default_options() { return "allocator_may_return_null=1"; }
#else
// These take the place of the C library's own, for `new` and the shared library too.
void* __libc_malloc(std::size_t size);
void* __libc_memalign(std::size_t alignment, std::size_t size);

void* malloc(std::size_t size) noexcept {
    allocated_bytes += size;
    return __libc_malloc(size);
}

void* aligned_alloc(std::size_t alignment, std::size_t size) noexcept {
    allocated_bytes += size;
    return __libc_memalign(alignment, size);
}
#endif
}
// NOLINTEND(readability-identifier-naming, readability-inconsistent-declaration-parameter-name)

namespace lanewise::test {
namespace {

// The bytes that `action` allocates on a new thread, which has no buffer of the library's yet.
// If it is rehearsed, only its second call counts.
std::size_t bytes_allocated_by(const std::function<void()>& action, bool rehearsed = false) {
    std::size_t bytes = 0;
    on_threads(1, [&](int) {
        if (rehearsed) action();
        const std::size_t before = allocated_bytes;
        action();
        bytes = allocated_bytes - before;
    });
    return bytes;
}

TEST(Allocation, ARunWithAWorkspaceAllocatesNothing) {
    CountingExecutor executor(3, CountingExecutor::Mode::backwards);
    for (const std::string& target : test_targets()) {
        for (const Sample& each : samples(target)) {
            Bits dst;
            std::vector<std::byte> workspace(each.plan.workspace_size(3));
            Arguments arguments = each.arguments(dst, &executor);
            arguments.workspace = workspace;
            const auto run = [&] { each.plan.run(arguments); };
            EXPECT_EQ(bytes_allocated_by(run), 0U) << each.plan.explain();
            if (each.weights.empty()) continue;

            const Packed packed = each.plan.pack(each.weights.data());
            arguments.weights = packed;
            EXPECT_EQ(bytes_allocated_by(run), 0U) << each.plan.explain();
        }
    }
}

TEST(Allocation, ARunWithoutOneReusesItsThreadsBuffer) {
    const Sample given = sample();
    SerialExecutor serial;
    Bits dst;
    const Arguments arguments = given.arguments(dst, &serial);
    const auto run = [&] { given.plan.run(arguments); };
    EXPECT_GE(bytes_allocated_by(run), given.plan.workspace_size(1));
    EXPECT_EQ(bytes_allocated_by(run, true), 0U);
}

TEST(Allocation, ARunThroughTheCApiAddsNothing) {
    const std::int64_t shape[] = {4};
    lanewise_tensor* tensor = nullptr;
    ASSERT_EQ(lanewise_tensor_dense(LANEWISE_F32, 1, shape, &tensor), LANEWISE_OK);
    const lanewise_tensor* const tensors[] = {tensor, tensor};
    const lanewise_sum sum{sizeof sum, tensors, 2, nullptr, {}, nullptr};
    lanewise_plan* plan = nullptr;
    ASSERT_EQ(lanewise_plan_sum(&sum, nullptr, nullptr, &plan), LANEWISE_OK);

    float values[] = {1, 2, 3, 4};
    const void* const sources[] = {values, values};
    lanewise_arguments arguments{};
    arguments.struct_size = sizeof arguments;
    arguments.data[LANEWISE_DST] = values;
    arguments.sources = sources;
    arguments.source_count = 2;
    EXPECT_EQ(bytes_allocated_by([&] { lanewise_plan_run(plan, &arguments); }, true), 0U);
    EXPECT_EQ(values[3], 16);
    lanewise_plan_destroy(plan);
    lanewise_tensor_destroy(tensor);
}

TEST(Allocation, PlanningDoesNotGrowWithTheProblem) {
    const auto planning_bytes = [](Index size) {
        const auto plan_all = [&] {
            every_plan(planner(sample_convolution(size, size)), test_targets().front());
            plan(Matmul{.src = Tensor::dense(f32, {size, size, size}),
                        .weights = Tensor::dense(f32, {size, size})});
        };
        return bytes_allocated_by(plan_all, true);
    };
    EXPECT_LT(planning_bytes(100'000), 2 * planning_bytes(100));
}

// Broadcast weights are of any size for the price of one element.
Matmul deep_product(Index k, Index n) {
    return {.src = Tensor::dense(f32, {k}), .weights = {f32, Layout().broadcast_to({k, n})}};
}

// Packing pads a single column to a whole vector.
TEST(Allocation, WeightsTooLargeToPackAreAnError) {
    constexpr Index limit = Index{1} << 48;
    const float one = 1;
    const Plan largest = plan(deep_product(limit - 1, 1));
    expect_error([&] { return largest.pack(&one); }, "lanewise: cannot allocate ",
                 Error::Kind::out_of_memory);
    expect_refusal(deep_product(limit, 1),
                   "matmul: weights (281474976710656, 1) overflow: they must have fewer than 2^48 "
                   "elements");
}

TEST(Allocation, AWorkspaceWhoseSizeOverflowsIsAnError) {
    constexpr Index channels = Index{1} << 40;
    const Plan deep = plan(Convolution{.src = Tensor::channels_last(f32, {1, channels, 3, 3}),
                                       .weights = Tensor::dense(f32, {1, channels, 3, 3}),
                                       .algorithm = Algorithm::winograd});
    EXPECT_GT(deep.workspace_size(1), 4U * channels);
    expect_error([&] { return deep.workspace_size(1 << 30); },
                 "workspace: its size for 1073741824 threads overflows");

    const Tensor rows = Tensor::strided(f32, {Index{1} << 55, 4}, {2, 3});
    const Matmul product{.src = rows, .weights = Tensor::dense(f32, {4})};
    expect_error([&] { return plan(product, {.strategy = "brgemm"}); },
                 "workspace: a copy of f32 (36028797018963968, 4) overflows it");

    const Tensor tall = Tensor::dense(f32, {3, 1, (Index{1} << 53) + 1, 1, 6});
    const LocalResponseNorm norm{
        .src = tall, .kind = LocalResponseNorm::Kind::within_channel, .size = 3};
    expect_refusal(norm, "workspace: its size for 1 threads overflows");
}

}  // namespace
}  // namespace lanewise::test
