#pragma once

#include <functional>

#include "lanewise/executor.hpp"

namespace lanewise::test {

// Calls body(0) to body(count - 1), each on a new thread. The threads start together.
void on_threads(int count, const std::function<void(int)>& body);

// An executor that counts the workers it is asked for, and fails the test if they are too many.
class CountingExecutor final : public Executor {
public:
    enum class Mode {
        openmp,     // Through an OpenMpExecutor.
        threads,    // Through on_threads.
        backwards,  // On the calling thread, the last worker first.
    };

    CountingExecutor(int threads, Mode mode) : threads_(threads), mode_(mode) {}

    [[nodiscard]] int threads() const override { return threads_; }
    void run(int workers, Job job) override;

    // The most workers of any job so far; 0 if there was none.
    [[nodiscard]] int most_workers() const { return most_workers_; }

private:
    int threads_;
    Mode mode_;
    int most_workers_ = 0;
};

}  // namespace lanewise::test
