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
    [[nodiscard]] double position(Index out) const {
        using enum Resampling::Kind;
        const auto inputs = static_cast<double>(input);
        const auto outputs = static_cast<double>(output);
        const auto place = static_cast<double>(out);
        if (input == output) return place;
        if (align_corners) return output == 1 ? 0 : place * (inputs - 1) / (outputs - 1);

        const auto scaled = [&](double x) {
            return factor > 0 ? x / factor : x * inputs / outputs;
        };
        if (kind == linear) return std::clamp(scaled(place + 0.5) - 0.5, 0.0, inputs - 1);

        // Up to 2^23, f32 holds each index and each half between two.
        const bool rounded = (kind == nearest || factor > 0) && std::max(input, output) <= 1 << 23;
        const double x = kind == nearest ? place : place + 0.5;
        const double y =
            rounded ? static_cast<float>(x) * static_cast<float>(scaled(1)) : scaled(x);
        return static_cast<double>(static_cast<Index>(std::min(y, inputs - 1)));
    }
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
