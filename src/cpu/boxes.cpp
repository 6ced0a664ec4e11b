#include "cpu/boxes.hpp"

#include <cstdlib>

namespace lanewise::cpu {
namespace {

using Loop = LoopNest::Loop;

// An index of one dimension as a number of several digits, the least significant first.
using Digits = std::vector<Loop>;

// Hands out the pieces of a dimension, innermost first, and parts of them.
class PieceReader {
public:
    PieceReader(const Layout& layout, int dim) : pieces_(layout.pieces(dim)) {}

    // Of what remains of the current piece.
    [[nodiscard]] Index extent() const {
        return pieces_.empty() ? index_limit : ceil_div(pieces_.back().extent, taken_);
    }

    // Takes a digit out of the current piece, and gives its stride.
    Index take(Index count) {
        if (pieces_.empty()) return 0;
        const Index stride = pieces_.back().stride * taken_;
        taken_ *= count;
        if (extent() == 1) {
            pieces_ = pieces_.first(pieces_.size() - 1);
            taken_ = 1;
        }
        return stride;
    }

private:
    std::span<const Layout::Piece> pieces_;
    Index taken_ = 1;
};

// Digits that have a constant stride in every layout.
std::optional<Digits> common_digits(std::span<const Layout* const> layouts, int dim) {
    std::vector<PieceReader> readers;
    readers.reserve(layouts.size());
    for (const Layout* layout : layouts) readers.emplace_back(*layout, dim);
    Digits digits;
    for (Index left = layouts[0]->size(dim); left > 1;
         left = ceil_div(left, digits.back().extent)) {
        Loop& digit = digits.emplace_back(Loop{left, Dims(readers.size())});
        for (const PieceReader& reader : readers)
            digit.extent = std::min(digit.extent, reader.extent());
        for (std::size_t i = 0; PieceReader & reader : readers) {
            if (reader.extent() < left && reader.extent() % digit.extent != 0) return std::nullopt;
            digit.strides[i++] = reader.take(digit.extent);
        }
    }
    return digits;
}

void advance(Dims& starts, const Dims& strides, Index steps = 1) {
    for (std::size_t i = 0; i < starts.size(); ++i) starts[i] += steps * strides[i];
}

// The indices below `size`: one region for each digit of `size` that is not 0.
std::vector<Region> first_indices(Digits digits, Index size, Dims starts) {
    if (digits.empty()) return std::vector<Region>(size, {starts});
    std::vector<Region> regions;
    for (; !digits.empty(); digits.pop_back()) {
        Index weight = 1;
        for (std::size_t i = 0; i + 1 < digits.size(); ++i) weight *= digits[i].extent;
        Loop& top = digits.back();
        top.extent = size / weight;
        size %= weight;
        if (top.extent > 0) regions.push_back({starts, digits});
        advance(starts, top.strides, top.extent);
    }
    return regions;
}

// The same indices, from the last to the first.
void reverse(Region& region, Loop& loop) {
    advance(region.starts, loop.strides, loop.extent - 1);
    for (Index& stride : loop.strides) stride = -stride;
}

// Every pair of one region from each list, as one region.
std::vector<Region> product(std::vector<Region> outer, const std::vector<Region>& inner) {
    const auto join = [](Region& first, const Region& second) {
        advance(first.starts, second.starts);
        first.loops.insert(first.loops.end(), second.loops.begin(), second.loops.end());
    };
    if (inner.empty()) return {};
    for (std::size_t i = 0, count = outer.size(); i < count; ++i) {
        for (const Region& second : std::span(inner).subspan(1)) {
            join(outer.emplace_back(outer[i]), second);
        }
        join(outer[i], inner.front());
    }
    return outer;
}

// A dimension of dst alone, with its padding.
Region padded_dimension(const Layout& dst, int dim) {
    Region region{{0}};
    for (const Layout::Piece& piece : dst.pieces(dim)) {
        region.loops.insert(region.loops.begin(), {piece.extent, {piece.stride}});
    }
    return region;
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

void Region::normalise() {
    for (Loop& loop : loops) {
        if (loop.strides[0] < 0) reverse(*this, loop);
    }
    std::ranges::sort(loops,
                      [](const Loop& a, const Loop& b) { return a.strides[0] > b.strides[0]; });
    LoopNest nest(static_cast<int>(starts.size()));
    for (const Loop& loop : loops) nest.push(loop.extent, loop.strides);
    loops.assign(nest.loops().begin(), nest.loops().end());
}

Region Region::part(std::size_t loop, Index first, Index count, Index step) const {
    Region smaller = *this;
    advance(smaller.starts, loops[loop].strides, first);
    smaller.loops[loop].extent = count;
    for (Index& stride : smaller.loops[loop].strides) stride *= step;
    smaller.normalise();
    return smaller;
}

Box Box::of(const Region& region, Index dst_bytes, Index src_bytes) {
    Box box{region.starts.back() * src_bytes, region.starts.front() * dst_bytes};
    for (const auto& [extent, strides] : region.loops) {
        box.sweeps.push_back({extent, strides.back() * src_bytes, strides.front() * dst_bytes});
    }
    return box;
}

Index Box::elements() const {
    Index elements = 1;
    for (const Sweep& sweep : sweeps) elements *= sweep.count;
    return elements;
}

Sweep Box::take_by_dst() { return take_least(sweeps, &Sweep::dst); }
Sweep Box::take_by_src() { return take_least(sweeps, &Sweep::src); }

std::optional<std::vector<Region>> cover(std::span<const Layout* const> layouts, DimSet dims) {
    const Dims origin(layouts.size());
    std::vector<Region> regions{{origin}};
    for (int dim = 0; dim < layouts[0]->rank(); ++dim) {
        const Index size = layouts[0]->size(dim);
        if (!dims[dim] || size == 1) continue;
        std::optional<Digits> digits = common_digits(layouts, dim);
        if (!digits) return std::nullopt;
        regions = product(std::move(regions), first_indices(std::move(*digits), size, origin));
    }
    for (Region& region : regions) region.normalise();
    return regions;
}

std::optional<std::vector<Box>> cover(const Tensor& src, const Tensor& dst, DimSet dims) {
    const std::optional<std::vector<Region>> regions =
        cover(std::array{&dst.layout, &src.layout}, dims);
    if (!regions) return std::nullopt;
    std::vector<Box> boxes;
    for (const Region& region : *regions) {
        boxes.push_back(Box::of(region, bytes_of(dst.type), bytes_of(src.type)));
    }
    return boxes;
}

std::vector<Region> cover_padding(const Layout& dst) {
    std::vector<Region> all;
    for (int dim = 0; dim < dst.rank(); ++dim) {
        const Index padding = dst.padded_size(dim) - dst.size(dim);
        if (padding == 0) continue;
        // Counted from the end, the padding is the first indices.
        Region backwards = padded_dimension(dst, dim);
        for (Loop& loop : backwards.loops) reverse(backwards, loop);
        std::vector<Region> regions = first_indices(backwards.loops, padding, backwards.starts);
        for (int other = 0; other < dst.rank(); ++other) {
            if (other != dim) regions = product(std::move(regions), {padded_dimension(dst, other)});
        }
        std::ranges::move(regions, std::back_inserter(all));
    }
    for (Region& region : all) region.normalise();
    return all;
}

std::optional<Index> even_stride(const Tensor& tensor, int dim) {
    PieceReader pieces(tensor.layout, dim);
    if (pieces.extent() < tensor.size(dim)) return std::nullopt;
    return pieces.take(1) * bytes_of(tensor.type);
}

}  // namespace lanewise::cpu
