#pragma once

#include <array>
#include <string>

#include "cpu/jit/builder.hpp"
#include "cpu/sweep.hpp"

namespace lanewise::cpu {

// The arithmetic of local response normalisation, given a window's sum. Below, s = k + scale (the
// window's sum of x^2).
struct ResponseFormula {
    struct Terms {
        jit::Vec value;  // dst_gradient s^-beta
        jit::Vec share;  // value x / s, or 0 where x is
    };

    // x s^-beta. These load their inputs as late as they can, to spare registers.
    jit::Vec forward(jit::Builder& b, jit::Vec squares, const std::function<jit::Vec()>& x) const;

    Terms terms(jit::Builder& b, jit::Vec squares, const std::function<jit::Vec()>& x,
                const std::function<jit::Vec()>& dst_gradient) const;

    // value - 2 scale beta x (the window's sum of shares)
    jit::Vec gradient(jit::Builder& b, jit::Vec shares, jit::Vec x, jit::Vec value) const;

    [[nodiscard]] std::string name() const;

    float scale = 0;
    float beta = 0;
    float k = 0;
};

// A stage of local response normalisation. Its arrays are of f32, are arranged alike, hold zeros
// where a window leaves the tensor, and have room for whole vectors. `tensor` has strides and a
// type of its own.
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
        forward,   // From x to the tensor.
        shares,    // From x and the tensor to the values and the shares.
        gradient,  // From x and those to the tensor.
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
    ResponseFormula formula{};

    [[nodiscard]] std::string name() const;
    void generate(jit::Builder& b) const;
};

// All stages in one pass, for tensors of one type and layout whose channels are adjacent. It goes
// along lines of vectors, and keeps the sums of their windows in registers. Across channels a line
// is a pixel. Within a channel it is a row of an image, and the window is 3x3. It has read an
// element for the last time when it writes it, so either input may be dst.
struct SlidingResponseKernel {
    struct Arguments {
        const std::byte* x = nullptr;
        const std::byte* dst_gradient = nullptr;
        std::byte* dst = nullptr;
        std::byte* columns = nullptr;  // Within a channel: column_vectors for each step.
        Index lines = 0;               // Within a channel: two or more.
        Index line_stride = 0;
        Index steps = 0;  // The vectors of a line.
        Index step_stride = 0;
        Index ahead = 0;  // From an element to what is prefetched.
    };

    static constexpr Index column_vectors = 5;

    // For lines of so many steps.
    static int last_steps_of(const jit::Target& target, Index steps);

    bool is_gradient = false;
    bool across_channels = true;
    DataType type = f32;
    int before = 0;  // A window's elements on each side of its own; at most a vector's.
    int after = 0;
    int last_steps = 0;  // Those that follow the loop along a line.
    int lanes = 0;       // Across channels, of the last step. Otherwise of all.
    ResponseFormula formula{};

    [[nodiscard]] std::string name() const;
    void generate(jit::Builder& b) const;
};

}  // namespace lanewise::cpu
