#include "support/random_layout.hpp"

#include <algorithm>

namespace lanewise::test {
namespace {

using Pieces = std::vector<std::vector<Layout::Piece>>;

Layout common_layout(Random& random, const Dims& shape, const LayoutRules& rules) {
    const int rank = static_cast<int>(shape.size());
    if (rules.adjacent) {
        Dims order;
        for (int dim = 0; dim < rank; ++dim) {
            if (dim != *rules.adjacent) order.push_back(dim);
        }
        order.push_back(*rules.adjacent);
        return Layout::ordered(shape, order);
    }
    if (rank < 2 || random.chance(0.45)) return Layout::dense(shape);
    if (rank == 2) return Layout::ordered(shape, {1, 0});
    if (rules.blocked && random.chance(0.35)) {
        return Layout::channels_blocked(shape, random.pick({8, 16}));
    }
    return Layout::channels_last(shape);
}

// Splits a dimension's outermost piece in two, or only pads it.
void split(Random& random, std::vector<Layout::Piece>& pieces, Index block) {
    Index& outer = pieces.front().extent;
    if (random.chance(0.2)) {
        outer += random.between(1, 3);
    } else {
        outer = (outer + block - 1) / block;
        pieces.insert(pieces.begin() + 1, {.extent = block});
    }
}

Pieces random_extents(Random& random, const Dims& shape, bool blocked) {
    Pieces pieces;
    for (const Index size : shape) pieces.push_back({{.extent = std::max<Index>(size, 1)}});
    if (blocked && !shape.empty() && random.chance(0.35)) {
        const auto last = static_cast<Index>(shape.size()) - 1;
        auto& first = pieces[random.between(0, last)];
        split(random, first, random.pick({2, 3, 4, 5, 8, 16}));
        auto& second = pieces[random.between(0, last)];
        if (random.chance(0.3)) split(random, second, random.between(2, 4));
    }
    return pieces;
}

}  // namespace

Layout random_layout(Random& random, const Dims& shape, const LayoutRules& rules) {
    if (random.chance(0.45)) return common_layout(random, shape, rules);

    Pieces pieces = random_extents(random, shape, rules.blocked && !rules.adjacent);
    const Layout::Piece* adjacent = rules.adjacent ? pieces[*rules.adjacent].data() : nullptr;
    std::vector<Layout::Piece*> innermost_first;
    for (auto& dimension : pieces) {
        for (Layout::Piece& piece : dimension) {
            if (&piece != adjacent) innermost_first.insert(innermost_first.begin(), &piece);
        }
    }
    if (random.chance(0.6)) random.shuffle(innermost_first);

    Index stride = 1;
    if (rules.adjacent) {
        pieces[*rules.adjacent][0].stride = 1;
        stride = pieces[*rules.adjacent][0].extent;
    }
    const double gaps = random.pick({0.0, 0.3, 0.5});
    const double reversals = random.pick({0.0, 0.0, 0.4});
    const double repeats = rules.broadcast ? random.pick({0.0, 0.0, 0.3}) : 0;
    for (Layout::Piece* piece : innermost_first) {
        if (random.chance(repeats)) continue;
        if (random.chance(gaps)) stride += random.between(1, std::min<Index>(stride, 7));
        piece->stride = random.chance(reversals) ? -stride : stride;
        stride *= piece->extent;
    }
    return Layout::from_pieces(shape, pieces, random.chance(0.4) ? random.between(-20, 100) : 0);
}

Dims random_broadcast_shape(Random& random, const Dims& shape) {
    Dims smaller = shape;
    const double repeats = random.pick({0.0, 0.3, 0.7});
    for (Index& size : smaller) {
        if (random.chance(repeats)) size = 1;
    }
    while (!smaller.empty() && smaller.front() == 1 && random.chance(0.6)) {
        smaller.erase(smaller.begin());
    }
    return smaller;
}

}  // namespace lanewise::test
