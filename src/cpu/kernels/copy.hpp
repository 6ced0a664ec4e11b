#pragma once

#include <optional>
#include <string>

#include "cpu/jit/builder.hpp"
#include "cpu/sweep.hpp"

namespace lanewise::cpu {

struct Conversion {
    std::optional<DataType> from;  // Without it nothing is read, and zeros are written.
    DataType to = f32;
};

// Copies planes of rows of columns. It takes any sizes, and is fastest for those with its tails.
struct CopyKernel {
    struct Arguments {
        const std::byte* src = nullptr;
        std::byte* dst = nullptr;
        Sweep planes{};
        Sweep rows{};
        Sweep columns{};
    };

    // Vectors lie along the columns, unless src is transposed.
    enum class Source : std::uint8_t {
        adjacent,
        gathered,
        transposed,  // Its rows are adjacent, and so are dst's columns.
    };

    Conversion conversion;
    Source source = Source::adjacent;
    bool scattered = false;  // Whether dst's columns are not adjacent.
    int row_tail = 0;        // Only if transposed.
    int column_tail = 0;
    bool narrow = false;  // Whether rows are so short that the inner loop should go down them.

    [[nodiscard]] std::string name() const;
    void generate(jit::Builder& b) const;
};

}  // namespace lanewise::cpu
