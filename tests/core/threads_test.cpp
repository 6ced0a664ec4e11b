#include <gtest/gtest.h>
#include <omp.h>
#include <sys/wait.h>
#include <unistd.h>

#include <atomic>
#include <functional>
#include <numeric>
#include <set>
#include <stdexcept>
#include <thread>

#include "lanewise/machine.hpp"
#include "sample.hpp"
#include "support/errors.hpp"
#include "support/executor.hpp"
#include "support/settings.hpp"

namespace lanewise::test {
namespace {

class CustomExecutor final : public Executor {
public:
    CustomExecutor(int threads, std::function<void(int, Job)> run)
        : threads_(threads), run_(std::move(run)) {}

    [[nodiscard]] int threads() const override { return threads_; }

    void run(int workers, Job job) override {
        ++jobs;
        run_(workers, job);
    }

    int jobs = 0;

private:
    int threads_;
    std::function<void(int, Job)> run_;
};

// The thread that each worker of a job was called on. None may be called twice.
std::vector<std::thread::id> threads_of_workers(Executor&& executor, int workers) {
    std::vector<std::thread::id> threads(workers);
    const auto record = [](void* context, int worker) noexcept {
        std::thread::id& thread = static_cast<std::thread::id*>(context)[worker];
        EXPECT_EQ(thread, std::thread::id());
        thread = std::this_thread::get_id();
    };
    executor.run(workers, {record, threads.data()});
    return threads;
}

// Whether `action` returns true in a forked child, and does so before an alarm ends a hang.
bool succeeds_in_a_child(const std::function<bool()>& action) {
    const pid_t child = fork();
    if (child == 0) {
        alarm(120);
        _exit(action() ? 0 : 1);
    }
    int status = -1;
    return child > 0 && waitpid(child, &status, 0) == child && status == 0;
}

TEST(Executors, SerialStaysOnTheCallingThread) {
    EXPECT_EQ(SerialExecutor().threads(), 1);
    EXPECT_EQ(threads_of_workers(SerialExecutor(), 3), std::vector(3, std::this_thread::get_id()));
}

TEST(Executors, OpenMpCallsEachWorkerOnceOnAtMostItsThreads) {
    EXPECT_EQ(OpenMpExecutor().threads(), omp_get_max_threads());
    EXPECT_EQ(OpenMpExecutor(3).threads(), 3);
    for (const int workers : {1, 2, 3, 7}) {
        const auto threads = threads_of_workers(OpenMpExecutor(3), workers);
        const std::set distinct(threads.begin(), threads.end());
        EXPECT_FALSE(distinct.contains(std::thread::id()));
        EXPECT_EQ(std::ssize(distinct), std::min(workers, 3));
    }
}

TEST(Executors, NeedAThread) {
    expect_error([] { return OpenMpExecutor(0); }, "executor: threads is 0, but must be 1 or more");
    const Sample given = sample();
    CustomExecutor none(0, {});
    const char* message = "convolution: threads is 0, but must be 1 or more";
    expect_error([&] { return given.run(&none); }, message);
    expect_error([&] { return given.plan.pack(given.weights.data(), &none); }, message);
    expect_error([&] { return given.plan.workspace_size(0); }, message);
}

TEST(Executors, WorkersMayRunInAnyOrder) {
    Random random(1);
    CustomExecutor shuffled(64, [&](int workers, Executor::Job job) {
        std::vector<int> order(workers);
        std::iota(order.begin(), order.end(), 0);
        random.shuffle(order);
        for (const int worker : order) job(worker);
    });
    for (const Sample& each : samples(test_targets().front())) {
        shuffled.jobs = 0;
        EXPECT_EQ(each.run(&shuffled), each.run_serially()) << each.plan.explain();
        EXPECT_GT(shuffled.jobs, 0) << each.plan.explain();
    }
}

TEST(Executors, SmallProblemsStayOnTheCallingThread) {
    CountingExecutor executor(8, CountingExecutor::Mode::backwards);
    const Sample small(plan(Convolution{.src = Tensor::channels_last(f32, {1, 8, 4, 4}),
                                        .weights = Tensor::dense(f32, {8, 8, 1, 1}),
                                        .epilogue = {bias()}}),
                       true);
    EXPECT_EQ(small.run(&executor), small.run_serially());
    EXPECT_EQ(executor.most_workers(), 0);
}

TEST(Executors, AnExceptionReachesTheCallerAndHarmsNoLaterRun) {
    const Sample given = sample();
    const Bits expected = given.run_serially();
    CustomExecutor full(4,
                        [](int, Executor::Job) { throw std::length_error("the queue is full"); });
    EXPECT_THROW(static_cast<void>(given.run(&full)), std::length_error);
    EXPECT_EQ(given.run(), expected);
}

// So do pools whose threads take up other work while they wait.
TEST(Executors, MayStartAnotherRunOnTheWaitingThread) {
    const Sample inner = sample(30);
    const Bits expected = inner.run_serially();
    CustomExecutor busy(3, [&](int workers, Executor::Job job) {
        EXPECT_EQ(inner.run_serially(), expected);
        SerialExecutor().run(workers, job);
    });
    for (const Sample& outer : samples(test_targets().front())) {
        EXPECT_EQ(outer.run(&busy), outer.run_serially()) << outer.plan.explain();
    }
    EXPECT_GT(busy.jobs, 0);
}

TEST(Threads, ARunInsideAParallelRegionStaysOnItsThread) {
    const Sample given = sample();
    const Bits expected = given.run_serially();
    std::atomic<int> right = 0;
#pragma omp parallel num_threads(3)
    if (OpenMpExecutor(2).threads() == 1 && given.run() == expected) ++right;
    EXPECT_EQ(right, 3);
}

TEST(Threads, ManyRunOnePlanAtOnce) {
    for (const Sample& each : samples(test_targets().front())) {
        const Bits expected = each.run_serially();
        const Packed packed = each.weights.empty() ? Packed() : each.plan.pack(each.weights.data());
        std::atomic<int> right = 0;
        on_threads(6, [&](int thread) {
            OpenMpExecutor executor(1 + thread % 2);
            Bits dst;
            Arguments arguments = each.arguments(dst, &executor);
            if (packed.format() && thread < 3) arguments.weights = packed;
            each.plan.run(arguments);
            if (dst == expected) ++right;
        });
        EXPECT_EQ(right, 6) << each.plan.explain();
    }
}

TEST(Threads, APlanOutlivesTheThreadThatMadeIt) {
    std::optional<Sample> made;
    on_threads(1, [&](int) { made = sample(); });
    EXPECT_EQ(made->run(), sample().run());
}

TEST(Fork, AChildRunsAndPlansAfterItsParentUsedOpenMp) {
    const Sample given = sample();
    OpenMpExecutor two(2);
    const Bits expected = given.run(&two);
    EXPECT_TRUE(succeeds_in_a_child([&] {
        set_code_cache_capacity(0);
        return two.threads() == 1 && given.run(&two) == expected && sample().run() == expected;
    }));
    EXPECT_EQ(two.threads(), 2);
    EXPECT_EQ(given.run(&two), expected) << "the child has harmed its parent's kernels";
}

TEST(Fork, AChildNeverInheritsALockedCache) {
    const Sample given = sample(4);
    std::atomic<bool> done = false;
    std::thread rival([&] {
        while (!done) code_cache_statistics();
    });
    for (int i = 0; i < 10; ++i) {
        EXPECT_TRUE(succeeds_in_a_child([] { return code_cache_statistics().kernels > 0; }));
    }
    done = true;
    rival.join();
}

}  // namespace
}  // namespace lanewise::test
