#pragma once

#include <array>

#include "lanewise/resampling.hpp"
#include "ops/problem.hpp"

namespace lanewise::ops {

struct ResamplingAxis {
    Index input = 1;
    Index output = 1;
    Resampling::Kind kind = Resampling::Kind::nearest;
    bool align_corners = false;
    double factor = 0;  // 0 if the sizes alone give the scale.

    // The inputs from one output to the next. It is positive.
    [[nodiscard]] double scale() const;

    // Where an output lies among the inputs: from 0 to the last, and whole unless the kind is
    // linear. It never falls as `out` grows.
    [[nodiscard]] double position(Index out) const;
};

// Forward, or the gradient: then src is dst_gradient and dst is src_gradient, while the axes are
// still the forward ones.
struct ResamplingProblem final : Problem {
    std::array<ResamplingAxis, 3> axes;  // With fewer, the leading ones have size 1.

    [[nodiscard]] std::string attributes() const override;
};

ResamplingProblem check(const Resampling& resampling);
ResamplingProblem check(const SrcGradient<Resampling>& gradient);

}  // namespace lanewise::ops
