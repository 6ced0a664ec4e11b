#include "support/executor.hpp"

#include <gtest/gtest.h>

#include <algorithm>
#include <latch>
#include <thread>
#include <vector>

namespace lanewise::test {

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
        std::latch start(workers);
        std::vector<std::thread> pool(workers);
        for (int worker = 0; worker < workers; ++worker) {
            pool[worker] = std::thread([&start, job, worker] {
                start.arrive_and_wait();
                job(worker);
            });
        }
        for (std::thread& thread : pool) thread.join();
    }
}

}  // namespace lanewise::test
