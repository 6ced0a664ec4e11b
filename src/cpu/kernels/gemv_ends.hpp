#pragma once

#include "cpu/kernels/epilogue.hpp"
#include "cpu/kernels/gemv.hpp"

// What comes before and after Gemv: src on its way into a RowLayout, and the totals on theirs out.
namespace lanewise::cpu {

// What quantize_rows multiplies a row by, and its results.
struct RowScale {
    float reciprocal;
    float scale;
};

// Reads some runs of each of several rows of src.
struct ReadRows {
    enum class Result : std::uint8_t {
        scales,  // Each row's RowScale.
        floats,
        bytes,
        halved_bytes,  // For 4-bit weights.
    };

    struct Arguments {
        const std::byte* src = nullptr;
        Index rows = 0;
        Index row_stride = 0;
        Index element_stride = 0;
        const Run* runs = nullptr;
        const Run* runs_end = nullptr;
        RowScale* scales = nullptr;
        std::byte* dst = nullptr;
    };

    DataType type = f32;
    bool adjacent = true;
    Result result = Result::floats;
    bool quantizes = false;
    bool sums = false;
    RowLayout dst{};

    // Each run is a multiple of granule() long, but that the last of K has `tail` elements more.
    // Zeros then fill the granule.
    int tail = 0;
    static int granule(int lanes) { return std::max(lanes, 8); }

    [[nodiscard]] std::string name() const;
    void generate(jit::Builder& b) const;
};

// Packs a panel's columns, which are adjacent along K, for so many vectors' worth of whole lanes
// each. Unlike PackPanel it reads few columns at a time, and keeps the memory busy meanwhile.
struct TransposeLanes {
    struct Arguments {
        const std::byte* src = nullptr;
        Index column_stride = 0;
        Index squares = 0;
        std::byte* dst = nullptr;
        Lookahead::State ahead{};
    };

    int columns = 0;
    Lookahead lookahead{};  // A turn is a square.

    [[nodiscard]] std::string name() const;
    void generate(jit::Builder& b) const;
};

// Adds to rows of totals the `addends` that follow them. The result passes through the epilogue or,
// if `views` is null, replaces the totals.
struct FinishTotals {
    struct Arguments {
        std::byte* totals = nullptr;
        Index rows = 0;
        Index row_stride = 0;
        Index addends = 0;
        Index addend_stride = 0;
        const RowScale* scales = nullptr;
        const View* views = nullptr;
        Index first_column = 0;
    };

    int columns = 0;
    DataType sum = f32;
    bool scaled = false;  // Whether each row's scale comes before the epilogue.
    EpilogueSpec epilogue;

    [[nodiscard]] std::string name() const;
    void generate(jit::Builder& b) const;
};

}  // namespace lanewise::cpu
