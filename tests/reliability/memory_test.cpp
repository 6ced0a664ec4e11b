#include <gtest/gtest.h>
#include <malloc.h>
#include <unistd.h>

#include <algorithm>
#include <fstream>

#include "heap.hpp"
#include "lanewise/convolution.hpp"
#include "lanewise/machine.hpp"
#include "problems.hpp"
#include "support/executor.hpp"
#include "support/settings.hpp"

namespace lanewise::test {
namespace {

constexpr std::size_t mebibyte = std::size_t{1} << 20U;

std::size_t resident_bytes() {
    malloc_trim(0);  // The tests' heap would keep the pages of their own largest tensors.
    std::size_t size = 0;
    std::size_t resident = 0;
    std::ifstream("/proc/self/statm") >> size >> resident;
    return resident * getpagesize();
}

// Plans, runs and drops the shapes from `first` up to `end`, all of which differ.
void go_through_shapes(Index first, Index end) {
    const auto kinds = static_cast<Index>(problems().size());
    for (Index shape = first; shape < end; ++shape) {
        const Index turn = shape / kinds;
        const Size size{.batch = 2,
                        .height = 3,
                        .width = 3 + turn % 8 + turn / 48 * 8,
                        .channels = 8 + turn / 8 % 6 * 8};
        const Plan made = problems()[shape % kinds].at(size)({.target = test_targets().front()});
        if (turn % 8 != 0) continue;
        SerialExecutor serial;
        const Inputs inputs(made);
        Results results;
        Arguments arguments = inputs.arguments(results, &serial);
        std::string workspace(made.workspace_size(1), '\0');
        arguments.workspace = std::as_writable_bytes(std::span(workspace));
        made.run(arguments);
    }
}

// The large suite makes them 100,000.
TEST(HeavyMemory, StaysFlatOverManyShapes) {
    constexpr std::size_t capacity = 2 * mebibyte;
    const Index warm = 1000;
    const Index count = warm + static_cast<Index>(test_seeds(2000).end);
    const CacheCap cap(capacity);
    go_through_shapes(0, warm);
    const std::size_t live = live_bytes() - code_cache_statistics().bytes;
    const std::size_t resident = resident_bytes();
    go_through_shapes(warm, count);
    EXPECT_LE(code_cache_statistics().bytes, capacity);
    EXPECT_LE(live_bytes(), live + capacity + mebibyte / 2);
    EXPECT_LE(resident_bytes(), resident + capacity);
    RecordProperty("resident_growth", static_cast<int>(resident_bytes() - resident));
}

// Below a mebibyte for each thread, a tile is still growing to the size of a cache.
void expect_linear_workspace(const MakePlan& make_plan, const MakePlan& make_tenfold) {
    const std::vector<Plan> before = every_plan(make_plan, test_targets().front());
    for (const Plan& after : every_plan(make_tenfold, test_targets().front())) {
        const auto same = std::ranges::find(before, after.strategy(), &Plan::strategy);
        const Plan& base = same != before.end() ? *same : before.front();
        for (const int threads : {1, 64}) {
            EXPECT_LE(after.workspace_size(threads),
                      10 * base.workspace_size(threads) + threads * mebibyte)
                << after.explain();
        }
    }
}

TEST(HeavyMemory, TheWorkspaceGrowsNoFasterThanTheProblem) {
    for (const Problem& problem : problems()) {
        for (Index Size::* const axis : {&Size::batch, &Size::height, &Size::width}) {
            Size size{.batch = 8, .height = 56, .width = 56, .channels = 64};
            for (int step = 0; step < 2; ++step) {
                const MakePlan make_plan = problem.at(size);
                size.*axis *= 10;
                expect_linear_workspace(make_plan, problem.at(size));
            }
        }
    }
}

TEST(HeavyMemory, NoRunWithAWorkspaceAllocatesEvenOnANewThread) {
    CountingExecutor executor(3, CountingExecutor::Mode::backwards);
    for (const std::string& target : test_targets()) {
        for (const Problem& problem : problems()) {
            const Plan given = problem.at(tiny)({.target = target});
            const Inputs inputs(given);
            Results results;
            Arguments arguments = inputs.arguments(results, &executor);
            std::vector<std::byte> workspace(given.workspace_size(3));
            arguments.workspace = workspace;
            on_threads(1, [&](int) {
                const Index before = allocations();
                given.run(arguments);
                EXPECT_EQ(allocations(), before) << given.explain();
            });
        }
    }
}

// Runs a convolution that packs so many bytes of weights into its thread's buffer.
void run_with_workspace_of(std::size_t bytes) {
    const auto channels = static_cast<Index>(bytes / sizeof(float) / 1024 / 2);
    const Layout filters = Layout().broadcast_to({1024, channels, 2});
    const Plan wide = plan(
        Convolution{.src = Tensor::channels_last(f32, {1, channels, 2}), .weights = {f32, filters}},
        {.target = test_targets().front(), .strategy = "direct"});
    ASSERT_GE(wide.workspace_size(1), bytes);
    static_cast<void>(Inputs(wide).run_serially(wide));
}

TEST(HeavyMemory, AThreadKeepsNoHugeBuffer) {
    if (test_targets().front() == "interpreter") GTEST_SKIP() << "it would take too long";
    on_threads(1, [](int) {
        const std::size_t before = live_bytes();
        run_with_workspace_of(129 * mebibyte);
        EXPECT_LT(live_bytes(), before + mebibyte);
    });
}

TEST(HeavyMemory, AThreadKeepsItsBufferOnlyWhileItNeedsIt) {
    const Plan small = problem_named("shuffle").at(tiny)({.target = test_targets().front()});
    const Inputs inputs(small);
    const std::size_t before = live_bytes();
    const auto is_kept_after = [&](int small_runs) {
        run_with_workspace_of(4 * mebibyte);
        for (int run = 0; run < small_runs; ++run) static_cast<void>(inputs.run_serially(small));
        return live_bytes() > before + 4 * mebibyte;
    };
    on_threads(1, [&](int) {
        EXPECT_TRUE(is_kept_after(999));
        EXPECT_TRUE(is_kept_after(999));
        EXPECT_FALSE(is_kept_after(1000));
        EXPECT_TRUE(is_kept_after(0));
    });
    EXPECT_LT(live_bytes(), before + mebibyte);
}

}  // namespace
}  // namespace lanewise::test
