#pragma once

#include <algorithm>

#include "support/array.hpp"

namespace lanewise::test {

// Up to rank 5. One in ten is large enough for several threads, and a few are empty.
inline Dims random_shape(Random& random, Index least_rank = 0) {
    Dims shape(random.between(least_rank, 5));
    Index room = random.chance(0.1) ? 80'000 : random.pick({300, 2'000, 5'000});
    for (Index& size : shape) {
        const Index most = &size == &shape.back() ? room : random.pick({4, 20, 70});
        size = random.between(random.chance(0.01) ? 0 : 1, std::min(most, room));
        room /= std::max<Index>(size, 1);
    }
    random.shuffle(shape);
    return shape;
}

}  // namespace lanewise::test
