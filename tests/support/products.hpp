#pragma once

#include "lanewise/convolution.hpp"
#include "lanewise/matmul.hpp"
#include "support/trial.hpp"

// The float64 references of the operators that sum products, straight from their definitions.
namespace lanewise::test {

Dims result_shape(const Convolution& convolution);
Dims result_shape(const TransposedConvolution& convolution);
Dims result_shape(const Matmul& matmul);

// The trial of an operator on these values. `operands` are those of its epilogue.
Trial make_trial(const Convolution& convolution, const Array& src, const Array& weights,
                 const std::vector<Input>& operands = {});
Trial make_trial(const TransposedConvolution& convolution, const Array& src, const Array& weights,
                 const std::vector<Input>& operands = {});
Trial make_trial(const Matmul& matmul, const Array& src, const Array& weights,
                 const std::vector<Input>& operands = {});

// Those of the gradients of a Convolution or a TransposedConvolution.
template <class Operator>
Trial make_trial(const SrcGradient<Operator>& gradient, const Array& dst_gradient,
                 const Array& weights, const std::vector<Input>& operands = {});
template <class Operator>
Trial make_trial(const WeightsGradient<Operator>& gradient, const Array& src,
                 const Array& dst_gradient);

// That of a forward operator on the values of Array::random.
template <class Operator>
Trial make_trial(const Operator& operation, Random& random,
                 const std::vector<Input>& operands = {}) {
    const Array src = Array::random(random, operation.src.shape(), operation.src.type);
    const Array weights = Array::random(random, operation.weights.shape(), operation.weights.type);
    return make_trial(operation, src, weights, operands);
}

// How large a random problem is.
struct Budget {
    double work = 0;     // In multiply-adds.
    Index elements = 0;  // Of any one tensor, roughly.
    Index widening = 1;  // What multiplies the usual numbers of channels.

    // Half are enough to be split over threads, and some are tiny.
    static Budget usual(Random& random);

    // With tensors that outgrow the L2 cache, so that they are cut into blocks.
    static Budget large(Random& random);

    // A size at or next to a multiple of some vector or panel, or a tiny one; at most `limit`.
    Index edge_size(Random& random, Index limit) const;
};

}  // namespace lanewise::test
