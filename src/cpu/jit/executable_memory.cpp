#include "cpu/jit/executable_memory.hpp"

#include <sys/mman.h>
#include <unistd.h>

#include <cstring>

#include "core/fail.hpp"
#include "core/integers.hpp"

namespace lanewise::jit {

ExecutableMemory::ExecutableMemory(std::span<const std::uint8_t> code) {
    const auto bytes = static_cast<std::size_t>(round_up(std::ssize(code), getpagesize()));
    void* pages = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (pages == MAP_FAILED) {
        throw Error(Error::Kind::out_of_memory, text("lanewise: cannot map {} bytes", bytes));
    }
    pages_ = {pages, Unmap{bytes}};
    std::memcpy(pages, code.data(), code.size());
    if (mprotect(pages, bytes, PROT_READ | PROT_EXEC) != 0) {
        pages_.reset();
        return;
    }
    __builtin___clear_cache(static_cast<char*>(pages), static_cast<char*>(pages) + code.size());
}

void ExecutableMemory::Unmap::operator()(void* pages) const { munmap(pages, bytes); }

}  // namespace lanewise::jit
