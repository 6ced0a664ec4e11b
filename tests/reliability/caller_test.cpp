#include <gtest/gtest.h>
#include <pthread.h>

#include <atomic>
#include <cfenv>

#include "lanewise/convolution.hpp"
#include "lanewise/machine.hpp"
#include "lanewise/resampling.hpp"
#include "problems.hpp"
#include "support/executor.hpp"
#include "support/float_mode.hpp"
#include "support/settings.hpp"

// Whatever the caller's threads are like, and whatever else they do.
namespace lanewise::test {
namespace {

using Mode = CountingExecutor::Mode;

// A problem with the results of a quiet run on one thread.
struct Solved {
    Solved(const Problem& problem, Size size, double scale = 1)
        : make_plan(problem.at(size)),
          plan(make_plan({.target = test_targets().front()})),
          inputs(plan, scale),
          expected(inputs.run_serially(plan)) {}

    // Plans anew, packs if it is asked to and can, and runs.
    [[nodiscard]] bool is_solved_again(Executor* executor, bool packs = false) const {
        const Plan again = make_plan({.target = test_targets().front()});
        Results results;
        Arguments arguments = inputs.arguments(results, executor);
        Packed packed;
        if (packs && again.weights_format()) {
            packed = again.pack(arguments.weights.plain(), executor);
            arguments.weights = packed;
        }
        again.run(arguments);
        return results == expected;
    }

    MakePlan make_plan;
    Plan plan;
    Inputs inputs;
    Results expected;
};

TEST(SixteenThreads, PlanRunAndDropWhileATinyCacheEvicts) {
    std::vector<Solved> all;
    all.reserve(problems().size());
    for (const Problem& problem : problems()) all.emplace_back(problem, Size{});

    constexpr std::size_t capacity = 64 << 10;
    const CacheCap cap(capacity);
    const CodeCacheStatistics before = code_cache_statistics();
    const auto rounds = static_cast<Index>(test_seeds(24).end);
    std::atomic<Index> turns = 0;
    on_threads(16, [&](int thread) {
        CountingExecutor executor(1 + thread % 3, Mode::threads);
        for (Index round = 0; round < rounds; ++round) {
            // Four at a time race for the same kernels.
            const Solved& solved = all[turns++ / 4 % all.size()];
            EXPECT_TRUE(solved.is_solved_again(&executor, thread % 2 == 0))
                << solved.plan.explain();
            EXPECT_LE(code_cache_statistics().bytes, capacity);
            if (thread == 0) set_code_cache_capacity(round % 2 == 0 ? capacity / 4 : capacity);
        }
    });
    const CodeCacheStatistics after = code_cache_statistics();
    EXPECT_GT(after.misses - before.misses, after.kernels) << "nothing was evicted";
}

// Throws from one of its jobs, when half of the workers have run.
class FailingExecutor final : public Executor {
public:
    explicit FailingExecutor(int good_jobs) : good_jobs_(good_jobs) {}

    [[nodiscard]] int threads() const override { return 4; }

    void run(int workers, Job job) override {
        const bool fails = good_jobs_-- == 0;
        SerialExecutor().run(fails ? workers / 2 : workers, job);
        if (fails) throw Full();
    }

    // The library must not take it for a shortage of its own.
    struct Full : std::bad_alloc {};

private:
    int good_jobs_;
};

TEST(Callers, AnExecutorsExceptionComesBackFromAnyJob) {
    for (const Problem& problem : problems()) {
        const Solved solved(problem, {.batch = 16});
        int thrown = 0;
        for (bool done = false; !done && thrown < 6;) {
            FailingExecutor executor(thrown);
            try {
                EXPECT_TRUE(solved.is_solved_again(&executor, true)) << problem.name;
                done = true;
            } catch (const FailingExecutor::Full&) {
                ++thrown;
            }
        }
        EXPECT_GT(thrown, 0) << problem.name;
    }
}

TEST(Callers, InsideAnOpenMpRegion) {
    const auto solve = [](void* context, int worker) noexcept {
        const Solved& solved = *static_cast<const Solved*>(context);
        EXPECT_EQ(OpenMpExecutor(3).threads(), 1) << "this is no parallel region";
        EXPECT_TRUE(solved.is_solved_again(nullptr, worker == 0)) << solved.plan.explain();
    };
    for (const Problem& problem : problems()) {
        Solved solved(problem, {});
        OpenMpExecutor(3).run(3, {solve, &solved});
    }
}

void on_stack_of(std::size_t bytes, std::function<void()> action) {
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    ASSERT_EQ(pthread_attr_setstacksize(&attributes, bytes), 0);
    pthread_attr_setguardsize(&attributes, 8 * bytes);  // So that no large frame steps over it.
    const auto enter = [](void* function) -> void* {
        (*static_cast<std::function<void()>*>(function))();
        return nullptr;
    };
    pthread_t thread{};
    ASSERT_EQ(pthread_create(&thread, &attributes, enter, &action), 0);
    pthread_join(thread, nullptr);
    pthread_attr_destroy(&attributes);
}

TEST(HeavyCallers, OnAStackOf128Kilobytes) {
    const CacheCap cap(std::size_t{32} << 20U);
    for (const std::string& target : test_targets()) {
        for (const Problem& problem : problems()) {
            const MakePlan make_plan = problem.at({2, 9, 10, target == "interpreter" ? 16 : 80});
            std::vector<Plan> plans;
            std::vector<Results> results;
            on_stack_of(128 << 10, [&] {
                plans = every_plan(make_plan, target);
                for (const Plan& each : plans) results.push_back(Inputs(each).run_serially(each));
            });
            EXPECT_TRUE(results.front() == Inputs(plans.front()).run_serially(plans.front()))
                << plans.front().explain();
        }
    }
}

TEST(HeavyCallers, ALongDilatedFilterFitsThatStackToo) {
    const Plan made = plan(Convolution{.src = Tensor::channels_last(f32, {1, 40, 4001}),
                                       .weights = Tensor::dense(f32, {16, 40, 63}),
                                       .dilation = {16},
                                       .constant_weights = true},
                           {.strategy = "spread"});
    Results result;
    on_stack_of(128 << 10, [&] { result = Inputs(made).run_serially(made); });
    EXPECT_TRUE(result == Inputs(made).run_serially(made));
}

TEST(Callers, FloatingPointControlsAreNeitherUsedNorChanged) {
    const CacheCap cap(0);
    for (const Problem& problem : problems()) {
        for (const int rounding : {FE_UPWARD, FE_TOWARDZERO}) {
            const bool flushes = rounding == FE_TOWARDZERO;
            const Solved solved(problem, {}, flushes ? 1e-38 : 1);
            CountingExecutor executor(2, Mode::threads);  // Its threads inherit the controls.
            std::fesetround(rounding);
            if (flushes) flush_subnormals();
            feenableexcept(FE_UNDERFLOW | FE_OVERFLOW | FE_INVALID | FE_DIVBYZERO);
            const std::uint64_t before = float_controls();
            const bool right = solved.is_solved_again(&executor, flushes);
            const std::uint64_t after = float_controls();
            std::fesetenv(FE_DFL_ENV);
            EXPECT_TRUE(right) << problem.name;
            EXPECT_EQ(after, before) << problem.name;
        }
    }
}

// Rounded down, 10 times 0.3 is below 3.
TEST(Callers, RoundingChangesNoShape) {
    const Resampling shrunk{.src = Tensor::dense(f32, {1, 1, 10}), .scale_factors = {0.3}};
    std::fesetround(FE_DOWNWARD);
    const Index size = plan(shrunk).dst().size(2);
    std::fesetround(FE_TONEAREST);
    EXPECT_EQ(size, 3);
}

}  // namespace
}  // namespace lanewise::test
