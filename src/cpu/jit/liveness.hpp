#pragma once

#include <vector>

#include "cpu/jit/backend.hpp"

namespace lanewise::jit {

// When a virtual register matters. Positions count instructions.
struct Lifetime {
    Bank bank = Bank::scalar;
    int first = -1;         // Its first write; -1 for a constant.
    int last = -1;          // Its last use, or the end of the outermost loop that it lives around.
    std::vector<int> uses;  // Reads and writes, in order.

    // The first use at or after a position; past every position if there is none.
    [[nodiscard]] int next_use(int position) const;
};

// A loop or a branch, from its opening instruction to its closing one.
struct Region {
    int begin = 0;
    int end = 0;
    bool is_loop = false;
    bool holds_loop = false;
};

struct Liveness {
    explicit Liveness(const Program& program);

    std::vector<Lifetime> values;  // By virtual register.
    std::vector<Region> regions;   // In the order in which they open.
};

}  // namespace lanewise::jit
