#pragma once

#include <array>
#include <optional>

#include "cpu/kernels/epilogue.hpp"
#include "cpu/kernels/rows.hpp"

namespace lanewise::cpu {

// What the chunks of one long row tell each other.
struct ChunkStatistics {
    static constexpr int capacity = 64;
    std::array<float, capacity> maxima;  // The lowest f32 where there is no chunk.

    // Of exp(x - the chunk's maximum), or of a gradient's terms; 0 where there is no chunk.
    std::array<float, capacity> sums;
};

struct SoftmaxKernel {
    enum class Stage : std::uint8_t {
        whole,    // Whole rows, from src to dst.
        measure,  // One chunk of a row: fills in its statistics.
        finish,   // The same chunk, after all have been measured.
    };

    struct Arguments {
        Rows rows{};
        Index forward = 0;  // The bytes from src to a gradient's forward_dst, which is like it.
        const std::byte* scale = nullptr;
        ChunkStatistics* statistics = nullptr;
        Index chunk = 0;
    };

    RowForm form;
    Stage stage = Stage::whole;
    bool gradient = false;
    bool log = false;
    bool masked = false;
    bool relaxed = false;

    // Whether dst, which is then f32, holds the exponentials between passes. If not, the last pass
    // computes them again.
    bool keeps_exponentials = false;

    std::optional<DataType> scale{};  // The type of src's, if it has one.

    [[nodiscard]] std::string name() const;
    void generate(jit::Builder& b) const;
};

// Takes rows of f32 through an epilogue.
struct RowEpilogueKernel {
    struct Arguments {
        const std::byte* src = nullptr;
        Index row_stride = 0;
        Index rows = 0;
        Index columns = 0;
        const View* views = nullptr;
    };

    EpilogueSpec epilogue;
    int tail = 0;  // The columns beyond whole vectors are none, or so many.

    [[nodiscard]] std::string name() const;
    void generate(jit::Builder& b) const;
};

}  // namespace lanewise::cpu
