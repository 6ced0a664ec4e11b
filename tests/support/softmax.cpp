#include "support/softmax.hpp"

#include <algorithm>
#include <cmath>

namespace lanewise::test {
namespace {

// Calls visit(positions) for each row along the axis.
template <class Visit>
void for_each_row(const Array& array, int axis, const Visit& visit) {
    if (axis < 0) axis += static_cast<int>(array.shape.size());
    const Index step = element_count({array.shape.begin() + axis + 1, array.shape.end()});
    std::vector<Index> row(array.shape[axis]);
    for (Index first = 0; first < array.size(); ++first) {
        if (first / step % std::ssize(row) != 0) continue;
        for (Index i = 0; i < std::ssize(row); ++i) row[i] = first + i * step;
        visit(row);
    }
}

}  // namespace

Expected expected_softmax(const Softmax& softmax, const Array& x) {
    Array y = x;
    for_each_row(x, softmax.axis, [&](const std::vector<Index>& row) {
        if (softmax.masked &&
            std::ranges::all_of(row, [&](Index i) { return x[i] == -HUGE_VAL; })) {
            for (const Index i : row) y[i] = softmax.log ? -HUGE_VAL : 0;
            return;
        }
        double maximum = -HUGE_VAL;
        double sum = 0;
        for (const Index i : row) maximum = std::max(maximum, x[i]);
        for (const Index i : row) sum += std::exp(x[i] - maximum);
        for (const Index i : row) {
            y[i] = softmax.log ? x[i] - maximum - std::log(sum) : std::exp(x[i] - maximum) / sum;
        }
    });
    Expected expected{y, error_bound(y)};
    if (!softmax.relaxed) return expected;
    for (const double value : y.values) {
        const double allowed = softmax.log ? expected.bound + 1.25e-4 : 2.5e-4 * value + 1e-37;
        expected.carried.push_back({allowed, allowed});
    }
    return expected;
}

Expected expected_softmax_gradient(const Softmax& softmax, const Array& y,
                                   const Array& dst_gradient) {
    Array result = y;
    Array squares = y;
    const auto term = [&](Index i) { return dst_gradient[i] * (softmax.log ? 1 : y[i]); };
    for_each_row(y, softmax.axis, [&](const std::vector<Index>& row) {
        double sum = 0;
        double sum_of_squares = 0;
        for (const Index i : row) {
            sum += term(i);
            sum_of_squares += term(i) * term(i);
        }
        for (const Index i : row) {
            const double share = softmax.log ? std::exp(y[i]) : y[i];
            result[i] = softmax.log ? term(i) - share * sum : share * (dst_gradient[i] - sum);
            squares[i] = term(i) * term(i) + share * share * sum_of_squares;
        }
    });
    return {result, error_bound(result, squares)};
}

}  // namespace lanewise::test
