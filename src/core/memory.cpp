#include "core/memory.hpp"

#include <sys/mman.h>

#include <cstdlib>

#include "core/fail.hpp"
#include "core/integers.hpp"

namespace lanewise {

void FreeMemory::operator()(std::byte* memory) const { std::free(memory); }

Memory allocate(std::size_t bytes) {
    constexpr std::size_t huge_page = std::size_t{2} << 20;
    const bool large = bytes >= huge_page / 2;
    const std::size_t alignment = large ? huge_page : cache_line;
    const std::size_t size = (std::max(bytes, std::size_t{1}) + alignment - 1) & ~(alignment - 1);
    void* memory = size >= bytes ? std::aligned_alloc(alignment, size) : nullptr;
    if (memory == nullptr) {
        throw Error(Error::Kind::out_of_memory, text("lanewise: cannot allocate {} bytes", bytes));
    }
    if (large) madvise(memory, size, MADV_HUGEPAGE);
    return Memory(static_cast<std::byte*>(memory));
}

}  // namespace lanewise
