#pragma once

#include <array>
#include <string>

#include "core/integers.hpp"
#include "lanewise/layout.hpp"

namespace lanewise::ops {

// How a window slides along one axis. Tap t of output o reads input `input_at(o, t)`.
struct WindowAxis {
    Index input = 1;
    Index output = 1;
    Index taps = 1;
    Index stride = 1;
    Index dilation = 1;
    Index padding = 0;
    Index padding_end = 0;

    [[nodiscard]] Index input_at(Index out, Index tap) const {
        return out * stride + tap * dilation - padding;
    }

    // The taps of an output that fall inside the input; {0, 0} if none does.
    [[nodiscard]] Interval taps_inside(Index out) const;

    // The end of the run of outputs, from `out` on, that have the same taps_inside.
    [[nodiscard]] Index same_taps_until(Index out) const;
};

// Depth, height and width. A problem with fewer axes has leading ones of size 1.
struct Window {
    int rank = 0;
    std::array<WindowAxis, 3> axes;

    [[nodiscard]] Index taps() const { return axes[0].taps * axes[1].taps * axes[2].taps; }
    [[nodiscard]] Index outputs() const { return axes[0].output * axes[1].output * axes[2].output; }

    // (batch, channels, inputs...) and (batch, channels, outputs...)
    [[nodiscard]] Dims input_shape(Index batch, Index channels) const;
    [[nodiscard]] Dims output_shape(Index batch, Index channels) const;

    [[nodiscard]] std::string describe() const;
};

// The attributes as an operator gives them: one value per axis, one for all, or none.
struct WindowAttributes {
    const Dims& taps;
    const Dims& stride;
    const Dims& padding;
    const Dims& padding_end;
    const Dims& dilation;
    bool ceil_mode = false;
};

// Checks the attributes against src's shape (N, C, space...) and infers the output sizes.
Window check_window(const char* name, const Dims& src_shape, const WindowAttributes& attributes);

// For a transposed convolution: src's sizes are the window's outputs, and the inputs are inferred.
Window check_transposed_window(const char* name, const Dims& src_shape,
                               const WindowAttributes& attributes, const Dims& output_padding);

// The strides in bytes of a strided (N, C, space...) tensor, with space widened to three axes. Of
// blocked channels it gives the stride inside a block.
struct ImageStrides {
    Index batch = 0;
    Index channel = 0;
    std::array<Index, 3> space{};
};

ImageStrides image_strides(const Layout& layout, DataType type);

}  // namespace lanewise::ops
