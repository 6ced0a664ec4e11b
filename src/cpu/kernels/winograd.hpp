#pragma once

#include <string>

#include "cpu/kernels/epilogue.hpp"

// The three transforms of Winograd's F(m x m, 3 x 3), with vectors along the channels. `tile` is m,
// 2 or 4. A transformed tile has (m + 2)^2 positions, which lie `position_stride` bytes apart.
// With `axes` = 1 they are those of F(m, 3), along the width alone.
namespace lanewise::cpu {

// B^T d B, for one patch of src.
struct WinogradInput {
    struct Arguments {
        const std::byte* src = nullptr;
        const Index* offsets = nullptr;  // From `src` to each pixel of the patch, row by row.
        Index vectors = 0;               // The whole vectors of channels; `tail` channels follow.
        std::byte* dst = nullptr;
        Index position_stride = 0;
    };

    int tile = 0;
    int tail = 0;
    int axes = 2;
    DataType type = f32;  // Of src.

    [[nodiscard]] std::string name() const;
    void generate(jit::Builder& b) const;
};

// G g G^T, for consecutive vectors of each tap.
struct WinogradFilter {
    struct Arguments {
        const std::byte* src = nullptr;
        Index tap_stride = 0;
        Index vectors = 0;
        std::byte* dst = nullptr;
        Index position_stride = 0;
    };

    int tile = 0;
    int axes = 2;

    [[nodiscard]] std::string name() const;
    void generate(jit::Builder& b) const;
};

// A^T M A and the epilogue, for one tile of which `height` by `width` pixels lie inside dst.
struct WinogradOutput {
    struct Arguments {
        const std::byte* src = nullptr;
        Index position_stride = 0;
        Index vectors = 0;            // The whole vectors of channels; `tail` channels follow.
        const View* views = nullptr;  // At the tile's first pixel and channel.
    };

    int tile = 0;
    int height = 0;
    int width = 0;
    int tail = 0;
    EpilogueSpec epilogue;
    int axes = 2;

    [[nodiscard]] std::string name() const;
    void generate(jit::Builder& b) const;
};

// The filters' gradient is G^T [(A y A^T) . (B^T d B)] G, for the gradient y of a tile's outputs.

// A y A^T, for one tile.
struct WinogradOutputGradient {
    using Arguments = WinogradInput::Arguments;

    int tile = 0;
    int tail = 0;
    int axes = 2;
    bool sums_pixels = false;  // Whether it adds them to a position behind the last.

    [[nodiscard]] std::string name() const;
    void generate(jit::Builder& b) const;
};

// G^T M G, for `rows` squares with so many adjacent vectors at each position. Their taps replace
// them, without gaps.
struct WinogradFilterGradient {
    struct Arguments {
        std::byte* sums = nullptr;
        Index rows = 0;
    };

    int tile = 0;
    int vectors = 0;
    int axes = 2;

    [[nodiscard]] std::string name() const;
    void generate(jit::Builder& b) const;
};

}  // namespace lanewise::cpu
