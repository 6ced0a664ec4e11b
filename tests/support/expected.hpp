#pragma once

#include <array>
#include <string>
#include <vector>

#include "support/array.hpp"

namespace lanewise::test {

// A float64 result, and how far from it a right one may be. By default it must be exact. Where it
// is NaN or infinite, a right one is the same.
struct Expected {
    Array values{};

    // The error that any element may have. Winograd's strategies are allowed twice as much.
    double bound = 0;

    // What `bound` and its double have become at each element, in the order of `values`, once an
    // epilogue has carried them along; or empty. Where that is infinite, any result is right.
    std::vector<std::array<double, 2>> carried{};
};

// The library's promise for f32: 1e-5 of the larger of the result's largest magnitude and the
// largest root sum of squares of an output's products. `squares` holds those sums of squares.
double error_bound(const Array& result, const Array& squares = {});

// Describes the first element that is out of bounds. Empty if none is. A result of another type
// than f32 must be what some value within the bounds converts to.
std::string mismatch(const Array& actual, const Expected& expected, double bound_factor = 1,
                     DataType type = f32);

}  // namespace lanewise::test
