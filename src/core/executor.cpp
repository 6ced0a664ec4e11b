#include "lanewise/executor.hpp"

#include <dlfcn.h>
#include <link.h>
#include <omp.h>
#include <pthread.h>

#include <atomic>
#include <cstdio>

#include "core/fail.hpp"
#include "core/first_line.hpp"

namespace lanewise {
namespace {

// Whether this process is a fork that has started no new program, as Linux notes in its flags.
bool is_forked() {
    constexpr unsigned forked_without_exec = 0x40;
    const std::string status = first_line("/proc/self/stat");
    const std::size_t name_end = status.rfind(')');
    unsigned flags = 0;
    return name_end != std::string::npos &&
           std::sscanf(&status[name_end], ") %*c %*d %*d %*d %*d %*d %u", &flags) == 1 &&
           (flags & forked_without_exec) != 0;
}

// The loaded file that holds a function, in the loader's list of them; null if it is unknown.
template <class Function>
const link_map* file_of(Function* function) {
    Dl_info unused;
    void* file = nullptr;
    dladdr1(reinterpret_cast<void*>(function), &unused, &file, RTLD_DL_LINKMAP);
    return static_cast<const link_map*>(file);
}

bool openmp_was_loaded_first() {
    const link_map* const openmp = file_of(omp_get_max_threads);
    for (const link_map* file = file_of(is_forked); file != nullptr; file = file->l_prev) {
        if (file->l_prev == openmp) return true;
    }
    return false;
}

// OpenMP's threads do not survive a fork, and libgomp would wait for them for ever. Any library in
// the process may have started them, even before a fork that came before this one was loaded.
std::atomic<bool> in_forked_child{is_forked() && openmp_was_loaded_first()};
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
