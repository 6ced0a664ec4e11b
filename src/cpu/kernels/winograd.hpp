#pragma once

#include <string>

#include "cpu/kernels/epilogue.hpp"

// The three transforms of Winograd's algorithm, with vectors along the channels. A transformed tile
// has as many positions as its patch has pixels. They lie `position_stride` bytes apart.
namespace lanewise::cpu {

// F(outputs, taps), whose patch has 4, 6 or 8 pixels. F(1, 1) leaves an axis as it is.
struct WinogradAxis {
    int outputs = 1;
    int taps = 1;

    [[nodiscard]] int size() const { return outputs + taps - 1; }
};

struct WinogradTile {
    static constexpr int max_positions = 48;

    WinogradAxis height;
    WinogradAxis width;

    [[nodiscard]] int positions() const { return height.size() * width.size(); }
    [[nodiscard]] std::string name() const;
};

// B^T d B, for one patch of src.
struct WinogradInput {
    struct Arguments {
        const std::byte* src = nullptr;
        const Index* offsets = nullptr;  // From `src` to each pixel of the patch, row by row.
        Index vectors = 0;               // The whole vectors of channels; `tail` channels follow.
        std::byte* dst = nullptr;
        Index position_stride = 0;
    };

    WinogradTile tile;
    int tail = 0;
    DataType type = f32;  // Of src.

    [[nodiscard]] std::string name() const;
    void generate(jit::Builder& b) const;
};

// G g G^T, for consecutive vectors of each tap.
struct WinogradFilter {
    using Arguments = WinogradInput::Arguments;  // With the taps for pixels.

    WinogradTile tile;

    [[nodiscard]] std::string name() const;
    void generate(jit::Builder& b) const;
};

// A^T M A and the epilogue, for one tile.
struct WinogradOutput {
    struct Arguments {
        const std::byte* src = nullptr;
        Index position_stride = 0;
        Index vectors = 0;            // The whole vectors of channels; `tail` channels follow.
        const View* views = nullptr;  // At the tile's first pixel and channel.
        Index height = 0;             // If `cut`: the pixels from there to the edges of dst.
        Index width = 0;
    };

    WinogradTile tile;
    bool cut = false;  // Whether an edge of dst may run through the tile.
    int tail = 0;
    EpilogueSpec epilogue;

    [[nodiscard]] std::string name() const;
    void generate(jit::Builder& b) const;
};

// The filters' gradient is G^T [(A y A^T) . (B^T d B)] G, for the gradient y of a tile's outputs.

// A y A^T, for one tile.
struct WinogradOutputGradient {
    using Arguments = WinogradInput::Arguments;

    WinogradTile tile;
    int tail = 0;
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

    WinogradTile tile;
    int vectors = 0;

    [[nodiscard]] std::string name() const;
    void generate(jit::Builder& b) const;
};

}  // namespace lanewise::cpu
