#pragma once

#include "lanewise/normalization.hpp"
#include "ops/reduction.hpp"

namespace lanewise::ops {

// Any of the four, or its gradients. A *cell* is the elements that differ only along the reduced
// dimensions. Each cell has its own statistics, unless channels are grouped.
struct NormalizationProblem final : ReducingProblem {
    bool centred = true;      // Whether there is a mean.
    bool by_channel = false;  // Whether the weights run along dimension 1, or the reduced ones.
    Index group = 1;          // So many neighbouring channels share their statistics.
    float epsilon = 0;
    Statistics statistics{};

    [[nodiscard]] bool is_gradient() const { return roles.dst == Role::src_gradient; }
    [[nodiscard]] bool weights_vary(int dim) const { return by_channel ? dim == 1 : reduced[dim]; }

    [[nodiscard]] Dims weights_shape() const;
    [[nodiscard]] Dims statistics_shape() const;

    [[nodiscard]] std::string attributes() const override;
};

NormalizationProblem check(const LayerNormalization& normalization);
NormalizationProblem check(const RmsNormalization& normalization);
NormalizationProblem check(const GroupNormalization& normalization);
NormalizationProblem check(const BatchNormalization& normalization);

// What the Gradients of all four have.
struct GradientResults {
    const Output& dst_gradient;
    const Output& src_gradient;
    bool weights_gradient;
    bool bias_gradient;
};

NormalizationProblem differentiate(NormalizationProblem forward, const GradientResults& results);

template <class Operator>
NormalizationProblem check(const Gradients<Operator>& gradients)
    requires std::same_as<decltype(Operator::statistics), Statistics>
{
    return differentiate(check(gradients.forward),
                         {gradients.dst_gradient, gradients.src_gradient,
                          gradients.weights_gradient, gradients.bias_gradient});
}

}  // namespace lanewise::ops
