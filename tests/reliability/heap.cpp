#include "heap.hpp"

#include <malloc.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <atomic>
#include <cerrno>
#include <new>

namespace {

std::atomic<std::int64_t> requests = 0;
std::atomic<std::int64_t> first_refused = 0;
std::atomic<std::int64_t> end_of_refused = 0;

[[maybe_unused]] bool is_refused() {
    const std::int64_t request = requests.fetch_add(1, std::memory_order_relaxed);
    if (request < first_refused || request >= end_of_refused) return false;
    errno = ENOMEM;
    return true;
}

}  // namespace

namespace lanewise::test {

std::int64_t allocations() { return requests; }

Shortage::Shortage(std::int64_t granted, std::int64_t count) {
    first_refused = requests + granted;
    end_of_refused = first_refused + count;
}

Shortage::~Shortage() { end_of_refused = 0; }

}  // namespace lanewise::test

// NOLINTBEGIN(readability-identifier-naming, readability-inconsistent-declaration-parameter-name)
#ifdef LANEWISE_SANITIZED

extern "C" std::size_t __sanitizer_get_current_allocated_bytes();

std::size_t lanewise::test::live_bytes() { return __sanitizer_get_current_allocated_bytes(); }

#if __has_feature(address_sanitizer)
// The sanitizer's own `delete` frees what its other form of `new` gives.
void* operator new(std::size_t size) {
    void* const memory = is_refused() ? nullptr : operator new(size, std::nothrow);
    if (memory == nullptr) throw std::bad_alloc();
    return memory;
}
#endif

#else

namespace {

std::atomic<std::size_t> live = 0;

void* noted(void* memory) {
    live += malloc_usable_size(memory);
    return memory;
}

}  // namespace

std::size_t lanewise::test::live_bytes() { return live; }

extern "C" {

void* __libc_malloc(std::size_t size);
void* __libc_calloc(std::size_t count, std::size_t size);
void* __libc_realloc(void* memory, std::size_t size);
void* __libc_memalign(std::size_t alignment, std::size_t size);
void __libc_free(void* memory);

void* malloc(std::size_t size) noexcept {
    return is_refused() ? nullptr : noted(__libc_malloc(size));
}

void* calloc(std::size_t count, std::size_t size) noexcept {
    return is_refused() ? nullptr : noted(__libc_calloc(count, size));
}

void* realloc(void* memory, std::size_t size) noexcept {
    if (is_refused()) return nullptr;
    live -= malloc_usable_size(memory);
    return noted(__libc_realloc(memory, size));
}

void* aligned_alloc(std::size_t alignment, std::size_t size) noexcept {
    return is_refused() ? nullptr : noted(__libc_memalign(alignment, size));
}

void* memalign(std::size_t alignment, std::size_t size) noexcept {
    return aligned_alloc(alignment, size);
}

int posix_memalign(void** memory, std::size_t alignment, std::size_t size) noexcept {
    *memory = aligned_alloc(alignment, size);
    return *memory != nullptr ? 0 : ENOMEM;
}

void free(void* memory) noexcept {
    live -= malloc_usable_size(memory);
    __libc_free(memory);
}

void* mmap(void* at, std::size_t size, int access, int flags, int file, off_t offset) noexcept {
    if (is_refused()) return MAP_FAILED;
    live += size;
    return reinterpret_cast<void*>(syscall(SYS_mmap, at, size, access, flags, file, offset));
}

int munmap(void* at, std::size_t size) noexcept {
    live -= size;
    return static_cast<int>(syscall(SYS_munmap, at, size));
}
}

#endif
// NOLINTEND(readability-identifier-naming, readability-inconsistent-declaration-parameter-name)
