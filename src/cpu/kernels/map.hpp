#pragma once

#include <array>
#include <string>
#include <vector>

#include "cpu/jit/builder.hpp"
#include "ops/elementwise.hpp"

namespace lanewise::cpu {

// What a map computes for each element. Its tensors are dst, the inputs of the value, the operands
// of the steps, and the sums if it has any.
struct Formula {
    using Value = ops::ElementwiseProblem::Value;

    // The inputs are: src; src, other and the mask; one for each scale, so that none gives zeros;
    // dst_gradient, then src or forward_dst, and the slopes of a prelu.
    Value value = Value::src;
    std::vector<float> scales{};
    Step step{};

    Epilogue steps{};  // Their tensors are ignored.

    // Whether it adds to its last tensor, which is f32 and may be broadcast: the gradient of a
    // prelu's slopes, or else the value.
    bool sums = false;

    [[nodiscard]] bool is_copy() const { return value == Value::src && steps.empty() && !sums; }

    // About how many simple vector operations it takes.
    [[nodiscard]] int operations() const;
};

inline constexpr std::size_t max_map_tensors = 48;

// Computes a formula over planes of rows of columns, with vectors along the columns.
struct MapKernel {
    // It has no initialisers, so that an array of them costs nothing to declare.
    struct View {
        std::byte* data;
        Index column_stride;  // In bytes.
        Index row_stride;
        Index plane_stride;
    };

    struct Arguments {
        const View* views = nullptr;
        Index planes = 0;
        Index rows = 0;
        Index columns = 0;  // Whole vectors, and perhaps the tail.
    };

    enum class Lanes : std::uint8_t { adjacent, repeated, strided };

    // Which part of each byte holds an element. Elements of 4 bits that use both are adjacent.
    enum class Half : std::uint8_t { both, low, high };

    struct Access {
        DataType type = f32;
        Lanes lanes = Lanes::adjacent;
        Half half = Half::both;
        bool streams = false;  // For a dst of f32 whose rows start cache lines.
    };

    Formula formula;
    std::vector<Access> accesses{};
    int tail = 0;
    bool one_vector = false;  // Whether that, or the tail, is all of each row, as in a block.
    int block = 0;            // If set, zeros follow the tail in dst, up to so many lanes.

    [[nodiscard]] std::string name() const;
    void generate(jit::Builder& b) const;
};

}  // namespace lanewise::cpu
