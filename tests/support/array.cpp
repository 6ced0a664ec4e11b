#include "support/array.hpp"

#include <malloc.h>

#include <algorithm>
#include <cmath>

#include "support/numbers.hpp"

namespace lanewise::test {
namespace {

// A heap that keeps what is freed spares each large array its page faults.
[[maybe_unused]] const int heap_settings =
    mallopt(M_MMAP_THRESHOLD, 32 << 20) + mallopt(M_TRIM_THRESHOLD, 256 << 20);

// Every sum of `first` and one term of each list, the last list varying fastest.
std::vector<Index> all_sums(Index first, const std::vector<std::vector<Index>>& lists) {
    std::vector<Index> sums = {first};
    for (const std::vector<Index>& terms : lists) {
        std::vector<Index> longer(sums.size() * terms.size());
        Index* next = longer.data();
        for (const Index sum : sums) {
            for (const Index term : terms) *next++ = sum + term;
        }
        sums = std::move(longer);
    }
    return sums;
}

std::vector<Index> multiples(Index count, Index stride) {
    std::vector<Index> terms(count);
    for (Index i = 0; i < count; ++i) terms[i] = i * stride;
    return terms;
}

std::vector<Index> offsets(const Layout& layout, bool padded) {
    if (layout.elements() == 0) return {};
    std::vector<std::vector<Index>> dimensions;
    for (int dim = 0; dim < layout.rank(); ++dim) {
        std::vector<std::vector<Index>> digits;
        for (const Layout::Piece& piece : layout.pieces(dim)) {
            digits.push_back(multiples(piece.extent, piece.stride));
        }
        dimensions.push_back(all_sums(0, digits));
        if (!padded) dimensions.back().resize(layout.size(dim));
    }
    return all_sums(layout.offset(), dimensions);
}

// Zero for a dimension of size 1, which makes it broadcast.
Dims row_major_strides(const Dims& shape) {
    Dims strides(shape.size());
    Index stride = 1;
    for (std::size_t dim = shape.size(); dim-- > 0; stride *= shape[dim]) {
        strides[dim] = shape[dim] == 1 ? 0 : stride;
    }
    return strides;
}

Array gather(const Array& source, const Dims& shape, const Dims& strides) {
    Array result = Array::filled(shape, 0);
    if (result.size() == 0) return result;
    std::vector<std::vector<Index>> dimensions(shape.size());
    std::transform(shape.begin(), shape.end(), strides.begin(), dimensions.begin(), multiples);
    const std::vector<Index> positions = all_sums(0, dimensions);
    for (Index i = 0; i < result.size(); ++i) result[i] = source[positions[i]];
    return result;
}

}  // namespace

Index element_count(const Dims& shape) {
    if (std::find(shape.begin(), shape.end(), 0) != shape.end()) return 0;
    Index count = 1;
    for (const Index size : shape) count *= size;
    return count;
}

Dims index_at(const Dims& shape, Index position) {
    Dims index(shape.size());
    for (std::size_t dim = shape.size(); dim-- > 0; position /= shape[dim]) {
        index[dim] = position % shape[dim];
    }
    return index;
}

std::string to_string(const Dims& dims) {
    std::string text = "(";
    for (const Index value : dims) text += (text.size() > 1 ? ", " : "") + std::to_string(value);
    return text + ")";
}

std::vector<Index> element_offsets(const Layout& layout) { return offsets(layout, false); }
std::vector<Index> padded_offsets(const Layout& layout) { return offsets(layout, true); }

Array Array::filled(const Dims& shape, double value) {
    return {shape, std::vector<double>(element_count(shape), value)};
}

Array Array::uniform(Random& random, const Dims& shape, double low, double high) {
    Array array = filled(shape, 0);
    for (double& value : array.values) value = static_cast<float>(random.uniform(low, high));
    return array;
}

Array Array::random(Random& random, const Dims& shape, DataType type) {
    if (is_floating(type)) return uniform(random, shape, -1, 1).rounded_to(type);
    const auto low = static_cast<Index>(rounded(-1000, type));
    const auto high = static_cast<Index>(rounded(1000, type));
    Array array = filled(shape, 0);
    for (double& value : array.values) value = static_cast<double>(random.between(low, high));
    return array;
}

Array Array::rounded_to(DataType type) const {
    Array result = *this;
    for (double& value : result.values) value = rounded(value, type);
    return result;
}

double& Array::at(const Dims& index) {
    Index position = 0;
    for (std::size_t dim = 0; dim < shape.size(); ++dim) {
        position = position * shape[dim] + index.at(dim);
    }
    return values.at(position);
}

Array Array::permuted(const Dims& order) const {
    const Dims strides = row_major_strides(shape);
    Dims new_shape;
    Dims new_strides;
    for (const Index dim : order) {
        new_shape.push_back(shape[dim]);
        new_strides.push_back(strides[dim]);
    }
    return gather(*this, new_shape, new_strides);
}

Array Array::broadcast_to(const Dims& larger) const {
    Dims strides = row_major_strides(shape);
    strides.insert(strides.begin(), larger.size() - shape.size(), 0);
    return gather(*this, larger, strides);
}

double Array::largest_magnitude() const {
    double largest = 0;
    for (const double value : values) {
        if (std::isfinite(value)) largest = std::max(largest, std::abs(value));
    }
    return largest;
}

}  // namespace lanewise::test
