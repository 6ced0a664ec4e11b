#include "gpu/runtime/device_state.hpp"

#include "core/fail.hpp"
#include "gpu/cuda/emitter.hpp"
#include "gpu/opencl/emitter.hpp"

namespace lanewise::gpu {
namespace {

constexpr std::size_t cached_source_limit = std::size_t{16} << 20;

}  // namespace

std::string source_of(const Kernel& kernel, const Table& table) {
    return table.language == Table::Language::cuda ? cuda::emit(kernel)
                                                   : opencl::emit(kernel, table);
}

std::shared_ptr<const Function> Device::State::fetch(const Kernel& kernel) {
    if (info_.runtime == Runtime::simulator) return compile(kernel, {});
    std::string source = source_of(kernel, table_);
    {
        const std::scoped_lock lock(mutex_);
        if (const auto found = by_source_.find(source); found != by_source_.end()) {
            cached_.splice(cached_.begin(), cached_, found->second);
            return found->second->second;
        }
    }
    // Compiled outside the lock. Threads that race for one kernel each keep their own copy.
    auto function = compile(kernel, source);
    std::list<Cached> fresh{{std::move(source), function}};

    const std::scoped_lock lock(mutex_);
    if (!by_source_.emplace(fresh.front().first, fresh.begin()).second) return function;
    cached_bytes_ += fresh.front().first.size();
    cached_.splice(cached_.begin(), fresh);
    while (cached_bytes_ > cached_source_limit) {
        cached_bytes_ -= cached_.back().first.size();
        by_source_.erase(cached_.back().first);
        fresh.splice(fresh.end(), cached_, std::prev(cached_.end()));  // Freed after the lock.
    }
    return function;
}

void Device::State::forget_functions() {
    by_source_.clear();
    cached_.clear();
}

Placement Device::State::locate(const char* subject, std::string_view name, Memory memory,
                                Interval needed) const {
    if (!memory) reject(subject, "{} is null", name);
    if (const bool is_buffer = memory.buffer() != nullptr;
        is_buffer != (info_.runtime == Runtime::opencl)) {
        reject(subject, "{} is {}, but {} takes {}", name, is_buffer ? "a cl_mem" : "a pointer",
               info_.name, is_buffer ? "pointers" : "cl_mem");
    }
    if (memory.address() >= index_limit) {
        reject(subject, "{} lies at {:#x}, which is outside all memory", name, memory.address());
    }
    std::optional<Placement> placed;
    if (memory.bytes() < index_limit) {
        placed = {.address = static_cast<Index>(memory.address()),
                  .usable = {-index_limit, static_cast<Index>(memory.bytes())}};
    } else {
        placed = place(memory);
    }
    if (!placed) reject(subject, "{} is no memory of the context of {}", name, info_.name);
    if (needed.end > placed->usable.end) {
        reject(subject, "{} needs {} bytes, but its memory has only {} from there on", name,
               needed.end, placed->usable.end);
    }
    if (needed.begin < placed->usable.begin) {
        reject(subject, "{} reaches {} bytes back, but its memory has only {} before it", name,
               -needed.begin, -placed->usable.begin);
    }
    return *placed;
}

}  // namespace lanewise::gpu
