#pragma once

#include <array>

#include "cpu/kernels/rows.hpp"

namespace lanewise::cpu {

// What the chunks of one long row tell each other.
struct ChunkStatistics {
    static constexpr int capacity = 64;
    std::array<float, capacity> maxima;  // -inf where there is no chunk.
    std::array<float, capacity> sums;    // Of exp(x - the chunk's maximum); 0 where there is none.
};

struct SoftmaxKernel {
    enum class Stage : std::uint8_t {
        whole,    // Whole rows, from src to dst.
        measure,  // One chunk of a row: fills in its statistics.
        finish,   // The same chunk, after all have been measured.
    };

    struct Arguments {
        Rows rows{};
        ChunkStatistics* statistics = nullptr;
        Index chunk = 0;
    };

    RowForm form;
    bool log = false;
    Stage stage = Stage::whole;

    [[nodiscard]] std::string name() const;
    void generate(jit::Builder& b) const;
};

}  // namespace lanewise::cpu
