#pragma once

#include <bitset>

#include "lanewise/reduction.hpp"
#include "ops/problem.hpp"

namespace lanewise::ops {

// An operator that combines the elements of src along some of its dimensions.
struct ReducingProblem : Problem {
    std::bitset<max_rank> reduced;

    // The product of their sizes.
    [[nodiscard]] Index terms() const;

    // A shape of src's rank, with 1 along them.
    [[nodiscard]] Dims collapsed(Dims shape) const;
};

struct ReductionProblem final : ReducingProblem {
    Reduction::Kind kind{};
    float p = 2;
    float epsilon = 0;
    float at_least = 0;

    // A view of dst or of an operand that has the reduced dimensions, with size 1.
    [[nodiscard]] Tensor with_axes(const Tensor& tensor) const;

    [[nodiscard]] std::string attributes() const override;
};

ReductionProblem check(const Reduction& reduction);

// What a reduction or a normalisation reads.
inline constexpr Types reducible_types = {f32, bf16, f16, s8, u8};

}  // namespace lanewise::ops
