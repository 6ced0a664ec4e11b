#pragma once

#include "lanewise/pooling.hpp"
#include "ops/problem.hpp"
#include "ops/window.hpp"

namespace lanewise::ops {

// Forward, or the gradient: then src is dst_gradient and dst is src_gradient, while the window is
// still the forward one. Indices are the extra of that role.
struct PoolingProblem final : Problem {
    Pooling::Kind kind = Pooling::Kind::max;
    Pooling::Indices indices = Pooling::Indices::none;
    Window window;

    // Whether the windows are those of adaptive_window, and `taps` only the largest size. Adaptive
    // windows that are all alike are given as sliding ones.
    bool adaptive = false;

    [[nodiscard]] std::string attributes() const override;
};

// The inputs of one output.
Interval adaptive_window(Index inputs, Index outputs, Index out);

PoolingProblem check(const Pooling& pooling);
PoolingProblem check(const SrcGradient<Pooling>& gradient);

}  // namespace lanewise::ops
