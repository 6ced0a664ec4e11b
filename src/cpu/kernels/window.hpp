#pragma once

#include <array>

#include "cpu/kernels/rows.hpp"

namespace lanewise::cpu {

// How far ahead of a stream of stores its lines are asked for, in bytes. Left to themselves, stores
// wait for few lines at a time.
inline constexpr Index store_lead = 2048;

// Reduces one window for each lane of each output. A sum is then scaled.
struct WindowKernel {
    struct Arguments {
        const std::byte* src = nullptr;  // At the first tap of the first output.
        std::byte* dst = nullptr;
        std::array<Sweep, 3> outputs{};  // Outermost first; tiles lie along the last.
        Sweep lanes{};
        std::array<Sweep, 3> taps{};  // Innermost first.
        const float* scales = nullptr;
    };

    // How the lanes lie in src.
    enum class Source : std::uint8_t {
        adjacent,
        alternate,  // Every other element. Up to two vectors beyond the last must be readable.
        gathered,
    };

    // Enough independent chains to fill the pipes of any target, and few enough for 16 registers.
    static constexpr int accumulators = 8;

    Reduction reduction = Reduction::maximum;
    DataType src = f32;
    DataType dst = f32;
    int axes = 1;     // How many of `taps` it uses.
    int outputs = 1;  // The most of a tile, a power of two.
    int vectors = 1;  // Likewise, of each output.
    int tail = 0;
    Source source = Source::adjacent;
    bool scattered = false;
    bool blocked = false;
    bool scale_by_lane = false;       // If not, there is one scale.
    std::array<Index, 3> unrolled{};  // The counts of `taps`, if they are built in.

    [[nodiscard]] std::string name() const;
    void generate(jit::Builder& b) const;
};

// Reduces each row to one element. A sum is then scaled.
struct RowReductionKernel {
    struct Arguments {
        Rows rows{};
        float scale = 1;
    };

    Reduction reduction = Reduction::maximum;
    RowForm form;

    [[nodiscard]] std::string name() const;
    void generate(jit::Builder& b) const;
};

}  // namespace lanewise::cpu
