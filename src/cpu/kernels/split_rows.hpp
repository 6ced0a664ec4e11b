#pragma once

#include <string>

#include "cpu/jit/builder.hpp"
#include "cpu/sweep.hpp"

namespace lanewise::cpu {

// Swaps one bit of the lane number with the choice between the two vectors.
void exchange(jit::Builder& b, jit::Vec& first, jit::Vec& second, int bit);

// Converts rows to f32, each as `phases` rows: element i goes to place i / phases of row i %
// phases. It stores whole vectors, filled up with zeros.
struct SplitRows {
    struct Arguments {
        const std::byte* src = nullptr;
        std::byte* dst = nullptr;
        Sweep planes{};
        Sweep rows{};
        Sweep runs{};  // Of `phases` whole vectors.
        Index phase_stride = 0;
    };

    int phases = 1;
    int tail = 0;  // The elements after the runs.
    DataType type = f32;

    [[nodiscard]] std::string name() const;
    void generate(jit::Builder& b) const;
};

}  // namespace lanewise::cpu
