#pragma once

#include "lanewise/softmax.hpp"
#include "support/expected.hpp"

// Softmax and its gradient in float64, with the errors that the library allows itself.
namespace lanewise::test {

// Before the epilogue. It reads the operator's axis and modes alone; `x` is dequantised.
Expected expected_softmax(const Softmax& softmax, const Array& x);

// `y` is the forward result.
Expected expected_softmax_gradient(const Softmax& softmax, const Array& y,
                                   const Array& dst_gradient);

}  // namespace lanewise::test
