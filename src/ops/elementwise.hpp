#pragma once

#include "lanewise/elementwise.hpp"
#include "ops/problem.hpp"

namespace lanewise::ops {

// dst = epilogue(value), element by element. src, the sources and the extras that make the value
// are broadcast to dst's shape, but for Role::weights.
struct ElementwiseProblem final : Problem {
    enum class Value : std::uint8_t {
        src,
        selection,  // Of src or Role::other, by Role::mask.
        sum,        // Of the sources, times `scales`.

        // src is dst_gradient, and the value is that times the derivative of `step`: at Role::src,
        // or where the step gave Role::forward_dst. A prelu has its slopes in Role::weights, and
        // may have Role::weights_gradient to write.
        gradient,
        gradient_from_dst,
    };

    Value value = Value::src;
    std::vector<float> scales;
    Step step;

    [[nodiscard]] std::string attributes() const override;
};

ElementwiseProblem check(const Elementwise& elementwise);
ElementwiseProblem check(const SrcGradient<Elementwise>& gradient);
ElementwiseProblem check(const Select& select);
ElementwiseProblem check(const Sum& sum);
ElementwiseProblem check(const Prelu& prelu);
ElementwiseProblem check(const Gradients<Prelu>& gradients);

}  // namespace lanewise::ops
