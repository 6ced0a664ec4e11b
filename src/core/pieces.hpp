#pragma once

#include <utility>
#include <vector>

#include "core/integers.hpp"
#include "lanewise/layout.hpp"

namespace lanewise {

// The layout with another size and other pieces along one dimension. Its offset is 0.
inline Layout with_pieces(const Layout& layout, int dim, Index size,
                          std::vector<Layout::Piece> own) {
    std::vector<std::vector<Layout::Piece>> pieces(layout.rank());
    for (int each = 0; each < layout.rank(); ++each)
        pieces[each].assign(layout.pieces(each).begin(), layout.pieces(each).end());
    pieces[dim] = std::move(own);
    Dims shape = layout.shape();
    shape[dim] = size;
    return Layout::from_pieces(shape, pieces);
}

}  // namespace lanewise
