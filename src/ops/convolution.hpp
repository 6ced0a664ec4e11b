#pragma once

#include "lanewise/convolution.hpp"
#include "ops/problem.hpp"
#include "ops/window.hpp"

namespace lanewise::ops {

struct ConvolutionProblem : Problem {
    Index batch = 0;
    Index groups = 1;
    Index group_inputs = 0;  // The channels of one group.
    Index group_outputs = 0;
    Window window;
    bool constant_weights = false;
    Algorithm algorithm = Algorithm::automatic;

    [[nodiscard]] std::string attributes() const override;
};

ConvolutionProblem check(const Convolution& convolution);

}  // namespace lanewise::ops
