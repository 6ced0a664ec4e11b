#pragma once

#include "lanewise/convolution.hpp"
#include "lanewise/matmul.hpp"
#include "support/trial.hpp"

// The float64 references of the operators that sum products, straight from their definitions.
namespace lanewise::test {

// While this is false, a problem may be refused as unsupported if it has a blocked tensor, or if
// src is not adjacent along the dimension that is summed; and epilogues get no blocked operands.
inline constexpr bool every_layout_is_supported = false;

Dims result_shape(const Convolution& convolution);
Dims result_shape(const Matmul& matmul);

// The trial of an operator on these values. `operands` are those of its epilogue.
Trial make_trial(const Convolution& convolution, const Array& src, const Array& weights,
                 const std::vector<Input>& operands = {});
Trial make_trial(const Matmul& matmul, const Array& src, const Array& weights,
                 const std::vector<Input>& operands = {});

// The same on the values of Array::random.
template <class Operator>
Trial make_trial(const Operator& operation, Random& random,
                 const std::vector<Input>& operands = {}) {
    const Array src = Array::random(random, operation.src.shape(), operation.src.type);
    const Array weights = Array::random(random, operation.weights.shape(), operation.weights.type);
    return make_trial(operation, src, weights, operands);
}

// A size at or next to a multiple of some vector or panel, or a tiny one; at most `limit`.
Index random_edge_size(Random& random, Index limit);

// A number of multiply-adds: half are enough to be split over threads, and some are tiny.
double random_work(Random& random);

}  // namespace lanewise::test
