#pragma once

#include <cstdint>
#include <memory>
#include <span>

namespace lanewise::jit {

// Private pages that hold one kernel. They are sealed once and never writable again: with a shared
// writable view, a forked child could overwrite its parent's code.
class ExecutableMemory {
public:
    ExecutableMemory() = default;

    // Stays empty if the system refuses executable memory.
    explicit ExecutableMemory(std::span<const std::uint8_t> code);

    [[nodiscard]] void* address() const { return pages_.get(); }
    [[nodiscard]] std::size_t bytes() const { return pages_ ? pages_.get_deleter().bytes : 0; }

private:
    struct Unmap {
        std::size_t bytes;
        void operator()(void* pages) const;
    };

    std::unique_ptr<void, Unmap> pages_{nullptr, Unmap{0}};
};

}  // namespace lanewise::jit
