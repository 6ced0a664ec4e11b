#include "gpu/access/view.hpp"

#include "core/fail.hpp"

namespace lanewise::gpu {
namespace {

// Never destroyed, so that planning works while the process exits.
const Expr& placeholder(int dim) {
    constexpr Interval range{0, Index{1} << 40};
    static const auto* const both = new Point{Expr::variable(-1, range), Expr::variable(-2, range)};
    return both->at(dim);
}

}  // namespace

const Expr& tile_row() { return placeholder(0); }
const Expr& tile_column() { return placeholder(1); }

Expr at(const Expr& expr, const Point& point) {
    const std::array<Replacement, 2> both{{{tile_row(), point[0]}, {tile_column(), point[1]}}};
    return substitute(expr, both);
}

View View::mapped(const Point& point, Shape new_shape) const {
    View view = *this;
    view.shape = new_shape;
    for (Expr& each : view.index) each = at(each, point);
    view.mask = at(mask, point);
    return view;
}

Expr View::offset() const {
    expect(std::ssize(index) == layout.rank(), "a view needs one index for each dimension");
    Expr sum = layout.offset();
    for (int dim = 0; dim < layout.rank(); ++dim) {
        const auto pieces = layout.pieces(dim);
        Expr rest = index[dim];
        for (std::size_t i = pieces.size(); i-- > 0;) {
            sum = sum + (i == 0 ? rest : rest % pieces[i].extent) * pieces[i].stride;
            if (i > 0) rest = rest / pieces[i].extent;
        }
    }
    if (swizzle.count > 1) {
        const Expr chunk = sum / swizzle.chunk % swizzle.count;
        const Index span = swizzle.chunk * swizzle.count;
        sum = sum / span * span + (chunk ^ (sum / swizzle.step % swizzle.count)) * swizzle.chunk +
              sum % swizzle.chunk;
    } else {
        sum = recombine(sum);
    }
    return sum * bytes_of(buffer.type) + buffer.start;
}

Expr View::inside() const {
    if (layout.elements() == 0) return 0;
    Expr all = mask;
    for (int dim = 0; dim < layout.rank(); ++dim) {
        const auto [begin, end] = bounds_of(dim);
        all = all && index[dim] >= begin && index[dim] < end;
    }
    return all;
}

}  // namespace lanewise::gpu
