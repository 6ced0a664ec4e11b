#pragma once

#include <cstddef>

#include "core/memory.hpp"

namespace lanewise {

// Borrows the buffer that the calling thread keeps from run to run, or makes one. A pool whose
// threads take up other work while they wait may start a second run on this thread; that one finds
// the buffer gone and makes another.
class ThreadWorkspace {
public:
    // A thread keeps no larger buffer. A run that fills so much hardly feels the page faults.
    static constexpr std::size_t most_kept = std::size_t{128} << 20;

    // Nor does it keep one of which so many runs in a row have needed under a quarter.
    static constexpr int patience = 1000;

    // Holds nothing if `bytes` is 0.
    explicit ThreadWorkspace(std::size_t bytes);
    ThreadWorkspace(const ThreadWorkspace&) = delete;
    ThreadWorkspace& operator=(const ThreadWorkspace&) = delete;
    ~ThreadWorkspace();

    [[nodiscard]] std::byte* data() const;

private:
    Memory memory_;
};

}  // namespace lanewise
