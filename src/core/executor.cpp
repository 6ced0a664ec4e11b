#include "lanewise/executor.hpp"

#include <omp.h>
#include <pthread.h>

#include <atomic>

#include "core/fail.hpp"

namespace lanewise {
namespace {

// OpenMP's threads do not survive a fork, and libgomp would wait for them for ever. Any library in
// the process may have started them, so the handler is in place from the moment this one loads.
std::atomic<bool> in_forked_child{false};
[[maybe_unused]] const int fork_handler =
    pthread_atfork(nullptr, nullptr, [] { in_forked_child = true; });

}  // namespace

Executor::~Executor() = default;

int SerialExecutor::threads() const { return 1; }

void SerialExecutor::run(int workers, Job job) {
    for (int worker = 0; worker < workers; ++worker) job(worker);
}

OpenMpExecutor::OpenMpExecutor(int threads) : threads_(threads) {
    if (threads < 1) reject("executor", "threads is {}, but must be 1 or more", threads);
}

int OpenMpExecutor::threads() const {
    if (in_forked_child || omp_in_parallel() != 0) return 1;
    return threads_ > 0 ? threads_ : omp_get_max_threads();
}

void OpenMpExecutor::run(int workers, Job job) {
    const int team = threads();
    if (workers <= 1 || team == 1) {
        SerialExecutor().run(workers, job);
        return;
    }
    // The team keeps its full size however few workers are wanted: libgomp ends the threads that a
    // smaller team leaves out, and would have to start them again for the next run.
#pragma omp parallel num_threads(team)
    for (int worker = omp_get_thread_num(); worker < workers; worker += omp_get_num_threads()) {
        job(worker);
    }
}

}  // namespace lanewise
