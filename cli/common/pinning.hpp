#pragma once

#include <sched.h>

namespace lanewise::cli {

// While it lives, each of OpenMP's first `threads` threads stays on a CPU of its own. Left alone,
// Linux may put two on one CPU, where they spin for a time slice at every barrier.
//
// It does nothing for one thread, for more threads than CPUs, or if the environment tells OpenMP
// where to put them.
class Pinning {
public:
    explicit Pinning(int threads);
    Pinning(const Pinning&) = delete;
    Pinning& operator=(const Pinning&) = delete;
    ~Pinning();

private:
    int pinned_ = 0;
    cpu_set_t allowed_{};
};

}  // namespace lanewise::cli
