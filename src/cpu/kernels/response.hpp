#pragma once

#include <array>
#include <string>

#include "cpu/jit/builder.hpp"
#include "cpu/sweep.hpp"

namespace lanewise::cpu {

// A stage of local response normalisation. Its arrays are of f32, are arranged alike, hold zeros
// where a window leaves the tensor, and have room for whole vectors. `tensor` has strides and a
// type of its own. Below, s = k + scale (the window's sum of x^2).
struct ResponseKernel {
    struct Arguments {
        const std::byte* x = nullptr;
        std::byte* values = nullptr;
        std::byte* shares = nullptr;
        std::byte* tensor = nullptr;
        Sweep lines{};  // Through the arrays as src, and the tensor as dst.
        Sweep rows{};
        Index columns = 0;            // A multiple of `step`, and maybe `rest`.
        Index first_tap = 0;          // From an element, in bytes.
        std::array<Sweep, 3> taps{};  // Innermost first.

        // From the tensor's elements to what is prefetched. Stage::gradient takes only the first.
        Index first_ahead = 0;
        Index second_ahead = 0;
    };

    enum class Stage : std::uint8_t {
        forward,   // tensor = x s^-beta
        shares,    // values = tensor s^-beta; shares = values x / s, or 0 where x is
        gradient,  // tensor = values - 2 scale beta x (the window's sum of shares)
    };

    // Of vectors.
    static int tile(const jit::Target& target) { return target.vector_registers / 16 * 2 + 2; }

    Stage stage = Stage::forward;
    DataType type = f32;
    int step = 0;  // The columns of a tile, and of the last.
    int rest = 0;
    int axes = 1;      // How many of `taps` it uses.
    int unrolled = 0;  // The count of the first, if it is built in.
    bool blocked = false;
    float scale = 0;
    float beta = 0;
    float k = 0;

    [[nodiscard]] std::string name() const;
    void generate(jit::Builder& b) const;
};

}  // namespace lanewise::cpu
