#include "core/thread_workspace.hpp"

#include <pthread.h>

#include <cstdlib>
#include <optional>

#include "core/integers.hpp"

namespace lanewise {
namespace {

// In front of a buffer's bytes.
struct alignas(cache_line) Header {
    std::size_t bytes;
    int small_runs;
};

Header& header_of(const Memory& memory) { return *reinterpret_cast<Header*>(memory.get()); }

// A key, since the C library ends the process if it lacks the memory to register the destructor of
// a thread_local. This one's is `free`, which a thread can call even if we have been unloaded.
std::optional<pthread_key_t> make_key() {
    pthread_key_t key{};
    if (pthread_key_create(&key, std::free) != 0) return std::nullopt;
    return key;
}

// Leaves `memory` with this thread, if the system has room to note it, and returns what it had.
Memory exchange_kept(Memory memory) {
    static const std::optional<pthread_key_t> key = make_key();
    if (!key) return nullptr;
    Memory kept(static_cast<std::byte*>(pthread_getspecific(*key)));
    std::byte* const given = memory.release();
    if (pthread_setspecific(*key, given) != 0) std::free(given);  // Only a thread's first can fail.
    return kept;
}

}  // namespace

ThreadWorkspace::ThreadWorkspace(std::size_t bytes) {
    if (bytes == 0) return;
    memory_ = exchange_kept(nullptr);
    if (memory_ && header_of(memory_).bytes >= bytes) {
        Header& header = header_of(memory_);
        header.small_runs = bytes < header.bytes / 4 ? header.small_runs + 1 : 0;
        return;
    }
    memory_.reset();
    memory_ = allocate(sizeof(Header) + bytes);
    new (memory_.get()) Header{.bytes = bytes, .small_runs = 0};
}

ThreadWorkspace::~ThreadWorkspace() {
    if (!memory_) return;
    const Header& header = header_of(memory_);
    if (header.bytes <= most_kept && header.small_runs < patience) {
        exchange_kept(std::move(memory_));
    }
}

std::byte* ThreadWorkspace::data() const { return memory_.get() + sizeof(Header); }

}  // namespace lanewise
