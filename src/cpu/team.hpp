#pragma once

#include <cstddef>

#include "core/integers.hpp"
#include "lanewise/executor.hpp"

namespace lanewise::cpu {

// The scratch memory of a run, in bytes. It does not depend on the number of threads.
struct Workspace {
    Index shared = 0;
    Index per_worker = 0;
};

// What serves two pieces of work that take turns.
inline Workspace larger(Workspace a, Workspace b) {
    return {std::max(a.shared, b.shared), std::max(a.per_worker, b.per_worker)};
}

// The threads and the scratch memory of one run. All scratch is aligned to a cache line.
class Team {
public:
    // `memory` holds at least bytes_needed(workspace, threads).
    Team(Executor& executor, int threads, Workspace workspace, std::byte* memory);

    static Index bytes_needed(Workspace workspace, int threads);

    [[nodiscard]] std::byte* shared() const { return shared_; }

    // How many threads are worth waking for so much work.
    [[nodiscard]] int workers_for(double cycles) const;

    // Calls body(task, scratch) for each task below `tasks`, under the standard floating-point
    // mode, on at most `workers` threads. The body must not throw. `scratch` is the worker's own
    // memory, which keeps its contents from one task to the next; its first cache line starts as
    // zeros. Each worker takes a consecutive share of the tasks in order, then helps the others.
    template <class Body>
    void for_each(Index tasks, int workers, const Body& body) const {
        distribute(tasks, workers, &body, [](const void* context, Index task, std::byte* scratch) {
            (*static_cast<const Body*>(context))(task, scratch);
        });
    }

private:
    using Call = void (*)(const void* context, Index task, std::byte* scratch);

    void distribute(Index tasks, int workers, const void* context, Call call) const;

    Executor& executor_;
    int threads_;
    Index worker_bytes_;
    std::byte* shared_ = nullptr;
    std::byte* workers_ = nullptr;
};

}  // namespace lanewise::cpu
