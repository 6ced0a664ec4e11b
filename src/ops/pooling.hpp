#pragma once

#include "lanewise/pooling.hpp"
#include "ops/problem.hpp"
#include "ops/window.hpp"

namespace lanewise::ops {

struct PoolingProblem final : Problem {
    Pooling::Kind kind = Pooling::Kind::max;
    Window window;

    [[nodiscard]] std::string attributes() const override;
};

PoolingProblem check(const Pooling& pooling);

}  // namespace lanewise::ops
