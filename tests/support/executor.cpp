#include "support/executor.hpp"

#include <gtest/gtest.h>

#include <algorithm>
#include <latch>
#include <thread>
#include <vector>

namespace lanewise::test {

void on_threads(int count, const std::function<void(int)>& body) {
    std::latch start(count);
    std::vector<std::thread> threads(count);
    for (int i = 0; i < count; ++i) {
        threads[i] = std::thread([&, i] {
            start.arrive_and_wait();
            body(i);
        });
    }
    for (std::thread& thread : threads) thread.join();
}

void CountingExecutor::run(int workers, Job job) {
    if (workers < 1 || workers > threads_) {
        ADD_FAILURE() << workers << " workers were asked of " << threads_ << " threads";
    }
    most_workers_ = std::max(most_workers_, workers);
    if (mode_ == Mode::openmp) {
        OpenMpExecutor(threads_).run(workers, job);
    } else if (mode_ == Mode::backwards) {
        for (int worker = workers - 1; worker >= 0; --worker) job(worker);
    } else {
        on_threads(workers, job);
    }
}

}  // namespace lanewise::test
