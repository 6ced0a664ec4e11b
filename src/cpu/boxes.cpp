#include "cpu/boxes.hpp"

#include <cstdlib>
#include <functional>

#include "core/loop_nest.hpp"

namespace lanewise::cpu {
namespace {

// An index of one dimension as a number of several digits, the least significant first.
using Digits = std::vector<Sweep>;

// Hands out the pieces of a dimension, innermost first, and parts of them.
class PieceReader {
public:
    PieceReader(const Tensor& tensor, int dim)
        : pieces_(tensor.layout.pieces(dim)), scale_(bytes_of(tensor.type)) {}

    // Of what remains of the current piece.
    [[nodiscard]] Index extent() const {
        return pieces_.empty() ? index_limit : ceil_div(pieces_.back().extent, taken_);
    }

    // Takes a digit out of the current piece, and gives its stride in bytes.
    Index take(Index count) {
        if (pieces_.empty()) return 0;
        const Index stride = pieces_.back().stride * taken_ * scale_;
        taken_ *= count;
        if (extent() == 1) {
            pieces_ = pieces_.first(pieces_.size() - 1);
            taken_ = 1;
        }
        return stride;
    }

private:
    std::span<const Layout::Piece> pieces_;
    Index scale_;
    Index taken_ = 1;
};

// Digits that have a constant stride in both tensors.
std::optional<Digits> common_digits(PieceReader src, PieceReader dst, Index size) {
    Digits digits;
    for (Index left = size; left > 1; left = ceil_div(left, digits.back().count)) {
        const Index count = std::min({src.extent(), dst.extent(), left});
        for (const Index extent : {src.extent(), dst.extent()}) {
            if (extent < left && extent % count != 0) return std::nullopt;
        }
        digits.push_back({count, src.take(count), dst.take(count)});
    }
    return digits;
}

// The indices below `size`: one box for each digit of `size` that is not 0.
std::vector<Box> first_indices(Digits digits, Index size, Box start = {}) {
    if (digits.empty()) return std::vector<Box>(size, start);
    std::vector<Box> boxes;
    for (; !digits.empty(); digits.pop_back()) {
        Box box{start.src, start.dst, digits};
        Sweep& top = box.sweeps.back();
        const Index weight = box.elements() / top.count;
        top.count = size / weight;
        size %= weight;
        start.src += top.count * top.src;
        start.dst += top.count * top.dst;
        if (top.count > 0) boxes.push_back(std::move(box));
    }
    return boxes;
}

// The same indices, from the last to the first.
void reverse(Box& box, Sweep& sweep) {
    box.src += (sweep.count - 1) * sweep.src;
    box.dst += (sweep.count - 1) * sweep.dst;
    sweep = {sweep.count, -sweep.src, -sweep.dst};
}

// Every pair of one box from each list, as one box.
std::vector<Box> product(const std::vector<Box>& outer, const std::vector<Box>& inner) {
    std::vector<Box> boxes;
    for (const Box& first : outer) {
        for (const Box& second : inner) {
            boxes.push_back({first.src + second.src, first.dst + second.dst, first.sweeps});
            std::ranges::copy(second.sweeps, std::back_inserter(boxes.back().sweeps));
        }
    }
    return boxes;
}

void normalise(Box& box) {
    for (Sweep& sweep : box.sweeps) {
        if (sweep.dst < 0) reverse(box, sweep);
    }
    std::ranges::sort(box.sweeps, std::greater{}, &Sweep::dst);
    LoopNest nest(2);
    for (const Sweep& sweep : box.sweeps) nest.push(sweep.count, {sweep.src, sweep.dst});
    box.sweeps.clear();
    for (const LoopNest::Loop& loop : nest.loops()) {
        box.sweeps.push_back({loop.extent, loop.strides[0], loop.strides[1]});
    }
}

// A dimension of dst alone, with its padding.
Box padded_dimension(const Tensor& dst, int dim) {
    Box box;
    for (const Layout::Piece& piece : dst.layout.pieces(dim)) {
        box.sweeps.insert(box.sweeps.begin(), {piece.extent, 0, piece.stride * bytes_of(dst.type)});
    }
    return box;
}

Sweep take_least(std::vector<Sweep>& sweeps, Index Sweep::* stride) {
    if (sweeps.empty()) return {};
    // A broadcast is no reason to come early: it reads the same line whenever it does.
    const auto least = std::ranges::min_element(sweeps, {}, [&](const Sweep& sweep) {
        return sweep.*stride == 0 ? index_limit + sweep.dst : std::abs(sweep.*stride);
    });
    const Sweep taken = *least;
    sweeps.erase(least);
    return taken;
}

}  // namespace

Index Box::elements() const {
    Index elements = 1;
    for (const Sweep& sweep : sweeps) elements *= sweep.count;
    return elements;
}

Sweep Box::take_by_dst() { return take_least(sweeps, &Sweep::dst); }
Sweep Box::take_by_src() { return take_least(sweeps, &Sweep::src); }

std::optional<std::vector<Box>> cover(const Tensor& src, const Tensor& dst, DimSet dims) {
    std::vector<Box> boxes(1);
    for (int dim = 0; dim < dst.rank(); ++dim) {
        if (!dims[dim]) continue;
        const std::optional<Digits> digits = common_digits({src, dim}, {dst, dim}, dst.size(dim));
        if (!digits) return std::nullopt;
        boxes = product(boxes, first_indices(*digits, dst.size(dim)));
    }
    std::ranges::for_each(boxes, normalise);
    return boxes;
}

std::vector<Box> cover_padding(const Tensor& dst) {
    std::vector<Box> all;
    for (int dim = 0; dim < dst.rank(); ++dim) {
        const Index padding = dst.layout.padded_size(dim) - dst.size(dim);
        if (padding == 0) continue;
        // Counted from the end, the padding is the first indices.
        Box backwards = padded_dimension(dst, dim);
        for (Sweep& sweep : backwards.sweeps) reverse(backwards, sweep);
        std::vector<Box> boxes = first_indices(backwards.sweeps, padding, {.dst = backwards.dst});
        for (int other = 0; other < dst.rank(); ++other) {
            if (other != dim) boxes = product(boxes, {padded_dimension(dst, other)});
        }
        std::ranges::move(boxes, std::back_inserter(all));
    }
    std::ranges::for_each(all, normalise);
    return all;
}

std::optional<Index> even_stride(const Tensor& tensor, int dim) {
    PieceReader pieces(tensor, dim);
    if (pieces.extent() < tensor.size(dim)) return std::nullopt;
    return pieces.take(1);
}

}  // namespace lanewise::cpu
