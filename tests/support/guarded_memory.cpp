#include "support/guarded_memory.hpp"

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cstdint>
#include <cstring>
#include <vector>

#include "support/system.hpp"

namespace lanewise::test {
namespace {

std::size_t page_size() {
    static const auto size = static_cast<std::size_t>(sysconf(_SC_PAGESIZE));
    return size;
}

// A page's worth of poison, in step with the words around `address`.
const std::byte* poison_for(const std::byte* address) {
    static const std::vector<std::uint32_t> words(page_size() / 4 + 1, 0x7FA5B6C7);
    return reinterpret_cast<const std::byte*>(words.data()) +
           reinterpret_cast<std::uintptr_t>(address) % 4;
}

// QEMU refuses an empty range.
void protect(std::span<std::byte> pages, int access) {
    require(pages.empty() || mprotect(pages.data(), pages.size(), access) == 0, "mprotect");
}

}  // namespace

GuardedMemory::GuardedMemory(std::size_t size, Edge edge, std::size_t inset) {
    const std::size_t page = page_size();
    const std::size_t usable = (size + inset + page - 1) / page * page;
    void* mapping = mmap(nullptr, usable + 2 * page, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    require(mapping != MAP_FAILED, "mmap");
    pages_ = {static_cast<std::byte*>(mapping) + page, usable};
    bytes_ = pages_.subspan(edge == Edge::start ? inset : usable - inset - size, size);
    require(usable == 0 ||
                mmap(pages_.data(), usable, PROT_READ | PROT_WRITE,
                     MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED | MAP_POPULATE, -1, 0) != MAP_FAILED,
            "mmap");
    poison();
}

GuardedMemory::~GuardedMemory() {
    munmap(pages_.data() - page_size(), pages_.size() + 2 * page_size());
}

void GuardedMemory::poison() {
    for (std::size_t done = 0; done < pages_.size(); done += page_size()) {
        std::memcpy(&pages_[done], poison_for(pages_.data()), page_size());
    }
}

void GuardedMemory::make_read_only() { protect(pages_, PROT_READ); }

bool GuardedMemory::slack_is_poisoned() const {
    const auto before = static_cast<std::size_t>(bytes_.data() - pages_.data());
    return is_poisoned(pages_.first(before)) && is_poisoned(pages_.subspan(before + bytes_.size()));
}

std::byte GuardedMemory::poison_at(const std::byte* address) { return *poison_for(address); }

bool GuardedMemory::is_poisoned(std::span<const std::byte> bytes) {
    for (std::size_t done = 0; done < bytes.size(); done += page_size()) {
        const std::size_t count = std::min(page_size(), bytes.size() - done);
        if (std::memcmp(&bytes[done], poison_for(bytes.data()), count) != 0) return false;
    }
    return true;
}

}  // namespace lanewise::test
