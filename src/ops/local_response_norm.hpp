#pragma once

#include "lanewise/local_response_norm.hpp"
#include "ops/problem.hpp"

namespace lanewise::ops {

// Forward, or the gradient: then src is dst_gradient, dst is src_gradient, and the forward src is
// the one extra.
struct ResponseProblem final : Problem {
    bool across_channels = true;
    Index before = 0;  // A window's elements on each side of its own.
    Index after = 0;
    float scale = 0;  // alpha over the number of elements of a window.
    float beta = 0;
    float k = 0;

    [[nodiscard]] std::string attributes() const override;
};

ResponseProblem check(const LocalResponseNorm& norm);
ResponseProblem check(const SrcGradient<LocalResponseNorm>& gradient);

}  // namespace lanewise::ops
