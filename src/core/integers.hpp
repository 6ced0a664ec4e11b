#pragma once

#include <algorithm>
#include <cstdint>
#include <optional>

#include "lanewise/data_type.hpp"

namespace lanewise {

// Every size, stride and count inside the library.
using Index = std::int64_t;

inline constexpr Index cache_line = 64;

// Divisions by a positive number.
constexpr Index floor_div(Index a, Index b) { return a / b - (a % b < 0 ? 1 : 0); }
constexpr Index ceil_div(Index a, Index b) { return a / b + (a % b > 0 ? 1 : 0); }
constexpr Index round_up(Index a, Index multiple) { return ceil_div(a, multiple) * multiple; }

// The size of the fewest equal parts, of at most `limit`, that cover `total`. It is 1 or more.
constexpr Index even_part(Index total, Index limit) {
    return total <= limit ? std::max<Index>(total, 1) : ceil_div(total, ceil_div(total, limit));
}

// An odd number of cache lines, so that data this far apart uses all the sets of a cache.
constexpr Index odd_lines(Index bytes) { return (ceil_div(bytes, cache_line) | 1) * cache_line; }

// For the arithmetic of cost models.
constexpr double real(Index value) { return static_cast<double>(value); }

// Not for 4-bit types.
inline Index bytes_of(DataType type) { return bits_of(type) / 8; }

// Sizes and offsets stay below this, so that a few can be added, or turned into bytes, unchecked.
inline constexpr Index index_limit = Index{1} << 58;

// a * b + c, or nothing if its magnitude reaches index_limit.
inline std::optional<Index> checked_multiply_add(Index a, Index b, Index c = 0) {
    Index result = 0;
    if (__builtin_mul_overflow(a, b, &result) || __builtin_add_overflow(result, c, &result) ||
        result >= index_limit || result <= -index_limit) {
        return std::nullopt;
    }
    return result;
}

// The indices from `begin` up to, but without, `end`.
struct Interval {
    Index begin = 0;
    Index end = 0;

    [[nodiscard]] constexpr Index size() const { return end - begin; }
    [[nodiscard]] constexpr bool empty() const { return end <= begin; }
    [[nodiscard]] constexpr bool contains(Index i) const { return i >= begin && i < end; }
    bool operator==(const Interval&) const = default;
};

constexpr Interval intersect(Interval a, Interval b) {
    const Index begin = std::max(a.begin, b.begin);
    return {begin, std::max(begin, std::min(a.end, b.end))};
}

// One of `parts` consecutive intervals that cover [0, total) and differ in size by at most one.
constexpr Interval share(Index total, Index parts, Index part) {
    const Index size = total / parts;
    const Index longer = total % parts;
    const Index begin = part * size + std::min(part, longer);
    return {begin, begin + size + (part < longer ? 1 : 0)};
}

}  // namespace lanewise
