#pragma once

#include <cstddef>
#include <memory>
#include <new>

namespace lanewise {

struct FreeMemory {
    void operator()(std::byte* memory) const;
};

using Memory = std::unique_ptr<std::byte, FreeMemory>;

// Uninitialised and aligned to a cache line. Large blocks ask for huge pages, which spare TLB
// misses and spread evenly over the sets of the L2 cache. Throws Error if there is no memory.
Memory allocate(std::size_t bytes);

// Throws an Error that was made beforehand, since a new message would need memory.
[[noreturn]] void throw_out_of_memory();

// Returns action(), and turns its std::bad_alloc into an Error. The action must not call an
// executor, whose exceptions go back to the caller as they are.
template <class Action>
auto reporting_bad_alloc(const Action& action) {
    try {
        return action();
    } catch (const std::bad_alloc&) {
        throw_out_of_memory();
    }
}

}  // namespace lanewise
