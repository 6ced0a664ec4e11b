#pragma once

#include <algorithm>
#include <numeric>

#include "support/array.hpp"

namespace lanewise::test {

// For each element of `shape`, its place in an array that has size 1 along some dimensions.
inline std::vector<Index> cells_of(const Dims& shape, const Dims& collapsed) {
    return element_offsets(Layout::dense(collapsed).broadcast_to(shape));
}

// Mostly small, but now and then worth several threads. Any dimension may be the long one.
inline Dims random_shape(Random& random, Index rank) {
    Index room = random.pick({50, 500, 500, 3'000, 3'000, 20'000, 150'000});
    Dims shape(rank);
    for (Index dim = 0; dim + 1 < rank; ++dim) {
        const Index most = std::min<Index>(room, random.pick({4, 20, 70, 300}));
        shape[dim] = random.between(random.chance(0.02) ? 0 : 1, most);
        room /= std::max<Index>(shape[dim], 1);
    }
    if (rank > 0) shape.back() = random.between(room / 2 + 1, room);
    random.shuffle(shape);
    return shape;
}

}  // namespace lanewise::test
