#include "support/expected.hpp"

#include <algorithm>
#include <cmath>
#include <sstream>

#include "support/numbers.hpp"

namespace lanewise::test {
namespace {

bool is_right(double actual, double want, double allowed, DataType type) {
    const auto convert = [&](double value) { return type == f32 ? value : rounded(value, type); };
    double low = convert(want - allowed);
    double high = convert(want + allowed);
    if (std::isnan(actual)) return std::isnan(low) || std::isnan(high);

    // A type without infinities overflows to NaN.
    if (std::isnan(low) && want < allowed) low = -HUGE_VAL;
    if (std::isnan(high) && want > -allowed) high = HUGE_VAL;
    return low <= actual && actual <= high;
}

}  // namespace

double error_bound(const Array& result, const Array& squares) {
    return 1e-5 * std::max(result.largest_magnitude(), std::sqrt(squares.largest_magnitude()));
}

std::string mismatch(const Array& actual, const Expected& expected, double bound_factor,
                     DataType type) {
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
        if (is_right(actual[i], want, allowed, type) || wrong++ > 0) continue;
        first.precision(10);
        first << "dst" << to_string(index_at(actual.shape, i)) << " is " << actual[i] << ", not "
              << want << " within " << allowed;
    }
    if (wrong == 0) return {};
    first << "; " << wrong << " of " << actual.size() << " are wrong";
    return first.str();
}

}  // namespace lanewise::test
