#pragma once

#include <cstddef>
#include <cstdint>

// This executable stands in for malloc and mmap. Under AddressSanitizer it stands in for `new`
// alone, and under ThreadSanitizer for nothing.
namespace lanewise::test {

// What the process has allocated and mapped, and not yet given back.
std::size_t live_bytes();

// How often it has asked for memory.
std::int64_t allocations();

// While it lives, `count` allocations in a row fail, after `granted` that succeed.
class Shortage {
public:
    Shortage(std::int64_t granted, std::int64_t count);
    Shortage(const Shortage&) = delete;
    Shortage& operator=(const Shortage&) = delete;
    ~Shortage();
};

}  // namespace lanewise::test
