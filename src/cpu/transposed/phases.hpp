#pragma once

#include <array>
#include <vector>

#include "ops/convolution.hpp"

namespace lanewise::cpu {

// A transposed convolution as forward ones. Positions of dst that lie a stride apart meet the same
// taps, and form a phase. A phase is a convolution of src with stride 1, whose filter is those taps
// in reverse, with the input and output channels exchanged. So no zero is ever multiplied.
//
// Only phases that have taps are listed, so there are at most as many as taps. Those that a small
// dst lacks are listed too, so that packed weights serve every size.
struct Phases {
    struct Phase {
        std::size_t kind = 0;
        std::array<Index, 3> first{};  // Its first position in dst.
        std::array<Index, 3> tap{};    // The first of its filter's taps in the weights.
        bool occurs = true;
    };

    // The weights must be strided, and so must dst and the operands unless the stride is 1.
    explicit Phases(const ops::TransposedProblem& problem);

    // Taps this far apart reach the same phase.
    static Index period(const ops::WindowAxis& axis);

    static Index count(const ops::Window& window);

    // Whether every position belongs to the one phase.
    static bool is_single(const ops::Window& window);

    // Phases that differ only in where their tensors start share a problem. Its weights may have
    // blocks.
    std::vector<ops::ConvolutionProblem> kinds;
    std::vector<Phase> list;

    // For each axis, in order, the first positions of the phases that occur.
    std::array<std::vector<Index>, 3> reached;
};

// The bytes from the start of an image or a filter to a position in it.
inline Index offset_of(const std::array<Index, 3>& position, const ops::ImageStrides& strides) {
    return position[0] * strides.space[0] + position[1] * strides.space[1] +
           position[2] * strides.space[2];
}

}  // namespace lanewise::cpu
