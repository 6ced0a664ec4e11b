#pragma once

#include <cstddef>
#include <span>

namespace lanewise::test {

// Which end of some memory touches its guard page.
enum class Edge { start, end };

// Poisoned memory between two pages that fault when touched. As f32 the poison is a signalling
// NaN, which no arithmetic gives; as integers it is far from zero.
class GuardedMemory {
public:
    // `inset` bytes of slack lie between the memory and the guard page at `edge`.
    GuardedMemory(std::size_t size, Edge edge, std::size_t inset = 0);
    GuardedMemory(const GuardedMemory&) = delete;
    GuardedMemory& operator=(const GuardedMemory&) = delete;
    ~GuardedMemory();

    [[nodiscard]] std::span<std::byte> bytes() const { return bytes_; }

    void poison();

    // From now on a write faults too.
    void make_read_only();

    // Whether nothing was written between the memory and the guard pages.
    [[nodiscard]] bool slack_is_poisoned() const;

    static std::byte poison_at(const std::byte* address);
    static bool is_poisoned(std::span<const std::byte> bytes);

private:
    std::span<std::byte> pages_;  // Between the guards.
    std::span<std::byte> bytes_;
};

}  // namespace lanewise::test
