#pragma once

#include "lanewise/concat.hpp"
#include "lanewise/reorder.hpp"
#include "lanewise/shuffle.hpp"
#include "ops/problem.hpp"

namespace lanewise::ops {

// Its scales and zero points are extras, and no steps of its epilogue.
struct ReorderProblem final : Problem {
    // Whether it has neither those nor an epilogue.
    [[nodiscard]] bool is_copy() const { return extras.empty() && epilogue.empty(); }
};

struct ConcatProblem final : Problem {
    int axis = 0;

    [[nodiscard]] std::string attributes() const override;
};

// A gradient is the shuffle with the other number of groups.
struct ShuffleProblem final : Problem {
    int axis = 0;
    Index groups = 1;

    [[nodiscard]] std::string attributes() const override;
};

ReorderProblem check(const Reorder& reorder);
ConcatProblem check(const Concat& concat);
ShuffleProblem check(const Shuffle& shuffle);
ShuffleProblem check(const SrcGradient<Shuffle>& gradient);

// Scales or zero points, repeated over their groups to fill the shape of the quantised tensor.
Tensor spread(const Tensor& part, const Dims& shape);

}  // namespace lanewise::ops
