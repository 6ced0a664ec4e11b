#pragma once

#include "lanewise/executor.hpp"

namespace lanewise::test {

// An executor that counts the workers it is asked for, and fails the test if they are too many.
class CountingExecutor final : public Executor {
public:
    enum class Mode {
        openmp,     // Through an OpenMpExecutor.
        threads,    // On new threads, which start together.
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
