#include "cpu/jit/executable_memory.hpp"

#include <sys/mman.h>
#include <unistd.h>

#include <cerrno>
#include <cstring>

#include "core/integers.hpp"
#include "core/memory.hpp"

namespace lanewise::jit {

ExecutableMemory::ExecutableMemory(std::span<const std::uint8_t> code) {
    const auto bytes = static_cast<std::size_t>(round_up(std::ssize(code), getpagesize()));
    void* pages = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (pages == MAP_FAILED) throw_out_of_memory();
    pages_ = {pages, Unmap{bytes}};
    std::memcpy(pages, code.data(), code.size());
    if (mprotect(pages, bytes, PROT_READ | PROT_EXEC) != 0) {
        if (errno == ENOMEM) throw_out_of_memory();  // Such as too many mappings: no refusal.
        pages_.reset();
        return;
    }
    __builtin___clear_cache(static_cast<char*>(pages), static_cast<char*>(pages) + code.size());
}

void ExecutableMemory::Unmap::operator()(void* pages) const { munmap(pages, bytes); }

}  // namespace lanewise::jit
