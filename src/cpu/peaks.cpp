#include "cpu/peaks.hpp"

#include <algorithm>
#include <chrono>
#include <cstring>
#include <limits>
#include <vector>

#include "core/fail.hpp"
#include "core/memory.hpp"
#include "cpu/host.hpp"
#include "cpu/jit/builder.hpp"
#include "cpu/jit/kernel.hpp"

namespace lanewise::cpu {
namespace {

using jit::Builder;
using jit::Int;
using jit::IntVariable;
using jit::Vec;
using jit::VecVariable;

constexpr double seconds_per_peak = 0.15;
constexpr double shortest_round = 2e-3;
constexpr Index mebibyte = Index{1} << 20;

// The hardware prefetches several streams further ahead than one.
constexpr int streams = 4;
constexpr int vectors_per_stream = 2;

struct Arguments {
    std::byte* memory = nullptr;
    Index stream_bytes = 0;
    Index passes = 0;
};

// Enough independent sums to fill every pipe, with registers left for the factors.
int sums_for(const jit::Target& target) { return std::min(target.vector_registers - 4, 24); }

std::vector<VecVariable> make_sums(Builder& b, int count) {
    std::vector<VecVariable> sums;
    sums.reserve(count);
    for (int i = 0; i < count; ++i) sums.push_back(b.vector_variable(0.0F));
    return sums;
}

void generate_multiply_adds(Builder& b) {
    const Int memory = b.argument(&Arguments::memory);
    const Vec x = b.load(memory);
    const Vec y = b.load({memory, b.vector_bytes()});
    const std::vector<VecVariable> sums = make_sums(b, sums_for(b.target()));
    b.repeat(b.argument(&Arguments::passes), [&] {
        for (const VecVariable& sum : sums) b.dot(*b.target().atom(f32, f32), sum, x, y);
    });
    for (const VecVariable& sum : sums) b.store({memory, 2 * b.vector_bytes()}, sum);
}

// The sums are there because the builder drops a load that nothing uses.
void generate_reads(Builder& b) {
    const Int memory = b.argument(&Arguments::memory);
    const Int stream_bytes = b.argument(&Arguments::stream_bytes);
    const Int end = memory + stream_bytes;
    const std::vector<VecVariable> sums = make_sums(b, streams * vectors_per_stream);
    b.repeat(b.argument(&Arguments::passes), [&] {
        std::vector<IntVariable> cursors;
        cursors.reserve(streams);
        for (int i = 0; i < streams; ++i) cursors.push_back(b.variable(memory + stream_bytes * i));
        b.loop(cursors.front() < end, [&] {
            auto sum = sums.begin();
            for (const IntVariable& cursor : cursors) {
                for (int i = 0; i < vectors_per_stream; ++i, ++sum) {
                    sum->set(b.bit_or(*sum, b.load({cursor, i * b.vector_bytes()})));
                }
                cursor += vectors_per_stream * b.vector_bytes();
            }
        });
    });
    for (const VecVariable& sum : sums) b.store(memory, sum);
}

template <class Body>
double seconds_of(const Body& body) {
    const auto start = std::chrono::steady_clock::now();
    body();
    return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
}

// Runs kernels on every thread at once, each on its own part of one block of memory.
class Rig {
public:
    Rig(Executor& executor, Index bytes_per_worker)
        : executor_(executor),
          workers_(executor.threads()),
          bytes_per_worker_(bytes_per_worker),
          memory_(allocate(static_cast<std::size_t>(workers_ * bytes_per_worker))) {
        // Each worker touches its own pages first, so that they lie on its node. The bytes make
        // floats near 0.7, which keep the multipliers as busy as real data does.
        on_each_worker([&](std::byte* memory) { std::memset(memory, 0x3f, bytes_per_worker_); });
    }

    // The best rate over all workers.
    double passes_per_second(const jit::Kernel& kernel, Index stream_bytes = 0) {
        Index passes = 1;
        const auto run = [&](std::byte* memory) {
            const Arguments arguments{memory, stream_bytes, passes};
            kernel(&arguments);
        };

        // One thread sizes the rounds, as a slow start of the others would pass for work. It
        // times each size twice, for the same reason: it may be interrupted.
        const auto alone = [&] { return seconds_of([&] { run(memory_.get()); }); };
        while (std::min(alone(), alone()) < shortest_round) passes *= 2;

        double best = std::numeric_limits<double>::infinity();
        double spent = 0;
        for (int round = 0; round < 3 || spent < seconds_per_peak; ++round) {
            const double seconds = seconds_of([&] { on_each_worker(run); });
            best = std::min(best, seconds);
            spent += seconds;
        }
        return static_cast<double>(passes * workers_) / best;
    }

private:
    template <class Body>
    void on_each_worker(const Body& body) {
        auto call = [&](int worker) { body(memory_.get() + worker * bytes_per_worker_); };
        executor_.run(workers_, {[](void* context, int worker) noexcept {
                                     (*static_cast<decltype(call)*>(context))(worker);
                                 },
                                 &call});
    }

    Executor& executor_;
    int workers_;
    Index bytes_per_worker_;
    Memory memory_;
};

}  // namespace

Peaks measure_peaks(const jit::Target& target, Executor& executor) {
    const Index threads = executor.threads();
    if (threads < 1) reject("measure_peaks", "the executor has {} threads, but needs 1", threads);

    const Caches& caches = host_caches();
    const Index beyond_caches = std::clamp(4 * caches.l3, 128 * mebibyte, 1024 * mebibyte);
    const Index in_memory = round_up(std::max(beyond_caches / threads, 4 * caches.l2), mebibyte);
    const Index in_l3 = std::clamp(caches.l3 / 2 / threads, 2 * caches.l2, 4 * caches.l2);
    Rig rig(executor, in_memory);

    const jit::Kernel multiply_adds(target, "peak_multiply_adds", generate_multiply_adds);
    const jit::Kernel reads(target, "peak_reads", generate_reads);
    const auto bandwidth = [&](Index bytes) {
        const Index step = vectors_per_stream * target.vector_bytes();
        const Index stream_bytes = bytes / streams / step * step;
        return static_cast<double>(streams * stream_bytes) *
               rig.passes_per_second(reads, stream_bytes);
    };

    Peaks peaks;
    peaks.f32_flops = 2.0 * target.lanes * sums_for(target) * rig.passes_per_second(multiply_adds);
    peaks.l1_bandwidth = bandwidth(caches.l1 / 2);
    peaks.l2_bandwidth = bandwidth(caches.l2 / 2);
    peaks.memory_bandwidth = bandwidth(in_memory);
    peaks.l3_bandwidth = caches.l3 > 0 ? bandwidth(in_l3) : peaks.memory_bandwidth;
    return peaks;
}

}  // namespace lanewise::cpu
