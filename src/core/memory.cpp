#include "core/memory.hpp"

#include <sys/mman.h>

#include <cstdlib>

#include "core/fail.hpp"
#include "core/integers.hpp"

namespace lanewise {
namespace {

// Copies share its message. Never destroyed: plans may be made while the process exits.
const Error& out_of_memory() {
    static const auto* const error =
        new Error(Error::Kind::out_of_memory, "lanewise: out of memory");
    return *error;
}

[[maybe_unused]] const Error& made_on_loading = out_of_memory();

}  // namespace

void throw_out_of_memory() { throw Error(out_of_memory()); }

void FreeMemory::operator()(std::byte* memory) const { std::free(memory); }

Memory allocate(std::size_t bytes) {
    constexpr std::size_t huge_page = std::size_t{2} << 20;
    const bool large = bytes >= huge_page / 2;
    const std::size_t alignment = large ? huge_page : cache_line;
    const std::size_t size = (std::max(bytes, std::size_t{1}) + alignment - 1) & ~(alignment - 1);
    void* memory = size >= bytes ? std::aligned_alloc(alignment, size) : nullptr;
    if (memory == nullptr) {
        throw reporting_bad_alloc([&] {
            return Error(Error::Kind::out_of_memory,
                         text("lanewise: cannot allocate {} bytes", bytes));
        });
    }
    if (large) madvise(memory, size, MADV_HUGEPAGE);
    return Memory(static_cast<std::byte*>(memory));
}

}  // namespace lanewise
