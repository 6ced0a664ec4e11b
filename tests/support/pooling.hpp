#pragma once

#include <vector>

#include "lanewise/pooling.hpp"
#include "support/expected.hpp"

// float64 references for pooling, and for other sums over windows. None applies an epilogue.
namespace lanewise::test {

// What one output reads along one axis.
struct Tap {
    Index input = 0;
    double weight = 1;
    Index place = 0;  // In its window.
};

// For each spatial axis, the taps of each output.
using Windows = std::vector<std::vector<std::vector<Tap>>>;

// Each tap counts with the product of its weights along the axes.
Expected sum_windows(const Windows& windows, const Array& src);
Expected sum_windows_gradient(const Windows& windows, const Dims& src_shape,
                              const Array& dst_gradient);

struct Pooled {
    Expected dst;
    Expected indices;  // As Pooling::indices asks. Those of empty windows are 0, and may be any.
    double work = 0;   // For Trial::work.
};

Pooled pool(const Pooling& pooling, const Array& src);

// The winners of max pooling are those of `src`.
Expected pool_gradient(const Pooling& pooling, const Array& src, const Array& dst_gradient);

// The kind and the windows of a problem of up to about so many elements. src is dense f32.
Pooling random_pooling(Random& random, double elements);

}  // namespace lanewise::test
