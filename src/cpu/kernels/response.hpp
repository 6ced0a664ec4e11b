#pragma once

#include <array>
#include <string>

#include "cpu/jit/builder.hpp"
#include "cpu/sweep.hpp"

namespace lanewise::cpu {

// A stage of local response normalisation, on flat arrays of f32 that are arranged alike and hold
// zeros where a window leaves the tensor. Below, s = k + scale (the window's sum of x^2).
struct ResponseKernel {
    struct Arguments {
        const std::byte* x = nullptr;
        std::byte* values = nullptr;
        std::byte* shares = nullptr;
        Index bytes = 0;              // It goes on to the end of a tile.
        Index first_tap = 0;          // From an element, in bytes.
        std::array<Sweep, 3> taps{};  // Innermost first.

        // As many bytes are prefetched from these meanwhile. Stage::gradient takes only the first.
        const std::byte* first_stream = nullptr;
        const std::byte* second_stream = nullptr;
    };

    enum class Stage : std::uint8_t {
        forward,   // values = x s^-beta
        shares,    // values *= s^-beta; shares = values x / s, or 0 where x is
        gradient,  // values -= 2 scale beta x (the window's sum of shares)
    };

    // Of vectors.
    static int tile(const jit::Target& target) { return target.vector_registers / 16 * 2 + 2; }

    Stage stage = Stage::forward;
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
