#pragma once

#include <optional>
#include <string>

#include "cpu/kernels/lookahead.hpp"

// Kernels that multiply a few rows by weights as they lie in memory, unpacking them in registers.
namespace lanewise::cpu {

// Consecutive terms along K that are summed from zero, and share a scale and a zero point.
struct Run {
    Index count = 0;
    Index scales = 0;  // In bytes, from the first group's.
    Index zero_points = 0;
};

// Where the kernels find up to `capacity` elements of each row of src: as f32, or as bytes with the
// s32 sum of each run behind them. Bytes that meet 4-bit weights lie in two halves, the even
// elements and the odd ones, since that is how a mask parts the nibbles of a word.
struct RowLayout {
    Index capacity = 0;

    [[nodiscard]] Index stride() const { return 4 * capacity + cache_line; }
    [[nodiscard]] Index odd_bytes() const { return capacity / 2; }
    [[nodiscard]] Index sums() const { return capacity; }
};

// How weights are multiplied as integers: by this atom, once `bias` has been added to each.
struct IntegerProduct {
    jit::DotAtom atom;
    int bias = 0;
    bool swapped = false;  // Whether the weights are the atom's A.

    static IntegerProduct choose(const jit::Target& target, DataType src, DataType weights);
};

// With vectors along the columns: totals += the sum over runs of scale * src (weights - zero
// point).
//
// The differences are exact, and a run's products are added in the order of K, or dealt in turn to
// `sets` sums that are then added in pairs. Nothing else here changes a bit of the result.
struct Gemv {
    // The scales or the zero points.
    struct Part {
        DataType type = f32;
        bool repeated = false;  // Whether all columns have the same. If not, they are adjacent.
    };

    struct Arguments {
        const std::byte* src = nullptr;
        const std::byte* weights = nullptr;
        Index weights_stride = 0;  // From one row of lanes to the next.
        const Run* runs = nullptr;
        const Run* runs_end = nullptr;
        const std::byte* scales = nullptr;
        const std::byte* zero_points = nullptr;
        std::byte* totals = nullptr;  // Rows of whole vectors.
        Index totals_stride = 0;
        mutable Lookahead::State ahead{};
    };

    // With no rows it multiplies nothing, but writes the weights, less their zero points and
    // times their scales, as the rows of `totals`.
    int rows = 0;
    int columns = 0;
    int sets = 1;
    RowLayout src{};

    DataType type = f32;
    int depth = 1;  // The elements along K that fill a 32-bit lane, or 1 if a row has only one.
    std::optional<Part> scales{};
    std::optional<Part> zero_points{};

    // With it, totals are s32 if `exact`. Without it, src is f32.
    std::optional<IntegerProduct> integers{};
    bool exact = false;

    // Each run is a multiple of `turn` long, but that the last of K has `tail` elements more.
    int turn = 1;
    int tail = 0;

    Lookahead lookahead{};
    Index lead = 0;  // If not 0, it fetches into L1 what lies so many bytes past each row of lanes.

    [[nodiscard]] bool needs_row_sums() const {
        return integers && (zero_points || integers->bias != 0);
    }

    // The vector registers that it needs, and an estimate for one element along K.
    [[nodiscard]] int registers(const jit::Target& target) const;
    [[nodiscard]] double cycles(const jit::Target& target) const;

    [[nodiscard]] std::string name() const;
    void generate(jit::Builder& b) const;
};

// The same for one run of floating-point weights that are adjacent along K, `weights_stride` apart
// from column to column. Vectors lie along K, and the bits are those of a Gemv with a set for each
// lane. It also takes bytes without zero points, if K is a multiple of four.
struct Dots {
    using Arguments = Gemv::Arguments;

    static constexpr int together = 4;  // The columns of one pass over K.

    int rows = 0;
    int columns = 0;  // At most a vector's.
    RowLayout src{};
    DataType type = f32;
    std::optional<jit::DotAtom> bytes{};  // It must flip no sign.
    int tail = 0;                         // The lanes of K's last vector, unless that is full.

    // It fetches into L1 the columns that lie so many further on, or with 0 more of its own.
    int columns_ahead = 0;

    // The best `columns_ahead` for whole columns of so many bytes.
    static int best_ahead(Index column_bytes);

    [[nodiscard]] std::string name() const;
    void generate(jit::Builder& b) const;
};

}  // namespace lanewise::cpu
