#pragma once

#include <string>
#include <vector>

#include "lanewise/tensor.hpp"
#include "support/random.hpp"

namespace lanewise::test {

Index element_count(const Dims& shape);

// The index of the element that comes at `position` in row-major order.
Dims index_at(const Dims& shape, Index position);

// Such as "(2, 3)".
std::string to_string(const Dims& dims);

// Where each element of a layout lies, in row-major order of the elements.
std::vector<Index> element_offsets(const Layout& layout);

// The same with the padding: in row-major order of the padded shape.
std::vector<Index> padded_offsets(const Layout& layout);

// A row-major array of float64, which holds every value of every DataType exactly.
struct Array {
    Dims shape;
    std::vector<double> values;

    static Array filled(const Dims& shape, double value);

    // f32 values between `low` and `high`.
    static Array uniform(Random& random, const Dims& shape, double low, double high);

    // Floating-point types in [-1, 1]; integers over their whole range, up to 1000 in magnitude.
    static Array random(Random& random, const Dims& shape, DataType type);

    [[nodiscard]] Index size() const { return static_cast<Index>(values.size()); }

    double& operator[](Index position) { return values[position]; }
    double operator[](Index position) const { return values[position]; }
    double& at(const Dims& index);

    [[nodiscard]] Array rounded_to(DataType type) const;

    // Copies that mean what Layout's views of the same names mean.
    [[nodiscard]] Array permuted(const Dims& order) const;
    [[nodiscard]] Array broadcast_to(const Dims& larger) const;

    // Of the finite values; 0 if there are none.
    [[nodiscard]] double largest_magnitude() const;
};

}  // namespace lanewise::test
