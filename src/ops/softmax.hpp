#pragma once

#include "lanewise/softmax.hpp"
#include "ops/problem.hpp"

namespace lanewise::ops {

struct SoftmaxProblem final : Problem {
    int axis = 0;  // Counted from the front.
    bool log = false;

    [[nodiscard]] std::string attributes() const override;
};

SoftmaxProblem check(const Softmax& softmax);

}  // namespace lanewise::ops
