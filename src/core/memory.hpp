#pragma once

#include <cstddef>
#include <memory>

namespace lanewise {

struct FreeMemory {
    void operator()(std::byte* memory) const;
};

using Memory = std::unique_ptr<std::byte, FreeMemory>;

// Uninitialised and aligned to a cache line. Large blocks ask for huge pages, which spare TLB
// misses and spread evenly over the sets of the L2 cache. Throws Error if there is no memory.
Memory allocate(std::size_t bytes);

}  // namespace lanewise
