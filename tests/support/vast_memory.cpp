#include "support/vast_memory.hpp"

#include <sys/mman.h>
#include <unistd.h>

#include "support/system.hpp"

namespace lanewise::test {

VastMemory::VastMemory(std::size_t size) {
    void* mapping = mmap(nullptr, size, PROT_READ | PROT_WRITE,
                         MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    require(mapping != MAP_FAILED, "mmap");
    bytes_ = {static_cast<std::byte*>(mapping), size};
}

VastMemory::~VastMemory() { munmap(bytes_.data(), bytes_.size()); }

void VastMemory::fold() {
    const int file = memfd_create("fold", 0);
    require(file >= 0 && ftruncate(file, period) == 0, "memfd_create");
    for (std::size_t at = period; at + 2 * period <= bytes_.size(); at += period) {
        require(mmap(&bytes_[at], period, PROT_READ | PROT_WRITE,
                     MAP_SHARED | MAP_FIXED | MAP_POPULATE, file, 0) != MAP_FAILED,
                "mmap");
    }
    close(file);
}

}  // namespace lanewise::test
