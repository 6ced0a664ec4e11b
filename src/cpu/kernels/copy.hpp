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

// From the lanes that Builder::load gives for one type to those that Builder::store takes for
// another, with one rounding. Not for s64.
jit::Vec convert(jit::Builder& b, jit::Vec x, DataType from, DataType to);

// Copies planes of rows of columns, of 8 to 32 bits. It takes any sizes, and is fastest for those
// with its tails.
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
    int column_tail = 0;     // Past whole vectors of per_lane() columns in each lane.
    bool narrow = false;     // Whether rows are so short that the inner loop should go down them.

    // How many columns share a lane.
    [[nodiscard]] int per_lane() const;

    [[nodiscard]] std::string name() const;
    void generate(jit::Builder& b) const;
};

}  // namespace lanewise::cpu
