#pragma once

#include "lanewise/softmax.hpp"
#include "ops/problem.hpp"

namespace lanewise::ops {

// The extra Role::src_scales, if there is one, has one value. A zero point of src changes nothing,
// and dst's quantisation is in the epilogue.
struct SoftmaxProblem final : Problem {
    int axis = 0;  // Counted from the front.
    bool log = false;
    bool masked = false;
    bool relaxed = false;

    // If so, src is dst_gradient, dst is src_gradient, and Role::forward_dst is an extra.
    bool gradient = false;

    [[nodiscard]] std::string attributes() const override;
};

SoftmaxProblem check(const Softmax& softmax);
SoftmaxProblem check(const SrcGradient<Softmax>& gradient);

}  // namespace lanewise::ops
