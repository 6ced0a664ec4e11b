#pragma once

#include "lanewise/export.hpp"

namespace lanewise {

/// Lends threads to a run. Derive from it to use a pool of your own.
///
/// Results have the same bits on every executor and for every number of threads.
class LANEWISE_API Executor {
public:
    /// Work to be called once for each worker. It never throws.
    struct Job {
        void (*function)(void* context, int worker) noexcept;
        void* context;

        void operator()(int worker) const noexcept { function(context, worker); }
    };

    Executor() = default;
    Executor(const Executor&) = default;
    Executor& operator=(const Executor&) = default;
    virtual ~Executor();

    /// The most workers that a run may ask for.
    [[nodiscard]] virtual int threads() const = 0;

    /// Calls job(0) to job(workers - 1), and returns when all have returned. The calls never wait
    /// for each other, so they may run in any order, on any threads, or one after another.
    /// An exception thrown here reaches the caller of Plan::run.
    virtual void run(int workers, Job job) = 0;
};

/// Runs everything on the calling thread.
class LANEWISE_API SerialExecutor final : public Executor {
public:
    [[nodiscard]] int threads() const override;
    void run(int workers, Job job) override;
};

/// Runs on OpenMP's threads, which PyTorch shares. This is the default. It stays on the calling
/// thread inside a parallel region, and in a forked child, where OpenMP would hang.
class LANEWISE_API OpenMpExecutor final : public Executor {
public:
    /// Follows omp_get_max_threads().
    OpenMpExecutor() = default;

    /// Uses at most `threads` threads, which must be 1 or more.
    explicit OpenMpExecutor(int threads);

    [[nodiscard]] int threads() const override;
    void run(int workers, Job job) override;

private:
    int threads_ = 0;
};

}  // namespace lanewise
