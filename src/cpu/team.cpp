#include "cpu/team.hpp"

#include <atomic>
#include <cstdint>
#include <cstring>

#include "core/fail.hpp"
#include "cpu/jit/float_mode.hpp"

// The memory of a team is: the shared scratch, then for each worker a queue and its own scratch.
namespace lanewise::cpu {
namespace {

// About what it costs to wake a thread and wait for it, several times over.
constexpr double cycles_per_worker = 15'000;

// A worker's share of the tasks. Its owner takes from the front, and so do helpers.
struct alignas(cache_line) Queue {
    std::atomic<Index> next;
    Index end;
};

Index worker_bytes(Workspace workspace) {
    return Index{sizeof(Queue)} + round_up(std::max(workspace.per_worker, cache_line), cache_line);
}

}  // namespace

Team::Team(Executor& executor, int threads, Workspace workspace, std::byte* memory)
    : executor_(executor),
      threads_(threads),
      worker_bytes_(worker_bytes(workspace)),
      shared_(memory + (-reinterpret_cast<std::uintptr_t>(memory) & (cache_line - 1))),
      workers_(shared_ + round_up(workspace.shared, cache_line)) {}

Index Team::bytes_needed(Workspace workspace, int threads) {
    const auto bytes = checked_multiply_add(threads, worker_bytes(workspace),
                                            round_up(workspace.shared, cache_line) + cache_line);
    if (!bytes) reject("workspace", "its size for {} threads overflows", threads);
    return *bytes;
}

int Team::workers_for(double cycles) const {
    return static_cast<int>(std::clamp<double>(cycles / cycles_per_worker, 1, threads_));
}

void Team::distribute(Index tasks, int workers, const void* context, Call call) const {
    workers = static_cast<int>(std::min<Index>({workers, threads_, tasks}));
    const auto queue_of = [&](int worker) {
        return reinterpret_cast<Queue*>(workers_ + worker * worker_bytes_);
    };
    const auto fresh_scratch = [&](int worker) {
        return static_cast<std::byte*>(
            std::memset(workers_ + worker * worker_bytes_ + sizeof(Queue), 0, cache_line));
    };

    if (workers <= 1) {
        const jit::StandardFloatMode mode;
        std::byte* scratch = fresh_scratch(0);
        for (Index task = 0; task < tasks; ++task) call(context, task, scratch);
        return;
    }

    for (int worker = 0; worker < workers; ++worker) {
        const Interval own = share(tasks, workers, worker);
        new (queue_of(worker)) Queue{own.begin, own.end};
    }
    auto work = [&](int worker) {
        const jit::StandardFloatMode mode;
        std::byte* scratch = fresh_scratch(worker);
        for (int turn = 0; turn < workers; ++turn) {
            Queue& queue = *queue_of((worker + turn) % workers);
            while (queue.next.load(std::memory_order_relaxed) < queue.end) {
                const Index task = queue.next.fetch_add(1, std::memory_order_relaxed);
                if (task < queue.end) call(context, task, scratch);
            }
        }
    };
    const auto enter = [](void* job, int worker) noexcept {
        (*static_cast<decltype(work)*>(job))(worker);
    };
    executor_.run(workers, {enter, &work});
}

}  // namespace lanewise::cpu
