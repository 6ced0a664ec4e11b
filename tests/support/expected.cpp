#include "support/expected.hpp"

#include <algorithm>
#include <cmath>
#include <sstream>

namespace lanewise::test {

double error_bound(const Array& result, const Array& squares) {
    return 1e-5 * std::max(result.largest_magnitude(), std::sqrt(squares.largest_magnitude()));
}

std::string mismatch(const Array& actual, const Expected& expected, double bound_factor) {
    if (actual.shape != expected.values.shape || actual.size() != expected.values.size()) {
        return "dst has the shape " + to_string(actual.shape) + ", not " +
               to_string(expected.values.shape);
    }
    std::ostringstream first;
    Index wrong = 0;
    for (Index i = 0; i < actual.size(); ++i) {
        const double want = expected.values[i];
        const double allowed = expected.carried.empty()
                                   ? expected.bound * bound_factor
                                   : expected.carried[i][bound_factor > 1 ? 1 : 0];
        if (std::isinf(allowed)) continue;
        const bool right = std::isfinite(want) ? std::abs(actual[i] - want) <= allowed
                           : std::isnan(want)  ? std::isnan(actual[i])
                                               : actual[i] == want;
        if (right || wrong++ > 0) continue;
        first.precision(10);
        first << "dst" << to_string(index_at(actual.shape, i)) << " is " << actual[i] << ", not "
              << want << " within " << allowed;
    }
    if (wrong == 0) return {};
    first << "; " << wrong << " of " << actual.size() << " are wrong";
    return first.str();
}

}  // namespace lanewise::test
