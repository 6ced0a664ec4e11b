#include "cpu/filter_gradient/tile_copy.hpp"

#include <numeric>

#include "cpu/gemm/layouts.hpp"
#include "cpu/kernels/outer_products.hpp"
#include "ops/problem.hpp"

namespace lanewise::cpu {
namespace {

using Sweeps = std::array<Sweep, tile_loops>;

// Joins each sweep that continues an earlier one to it. All keep their strides, and the first two
// their places; of the others, those that are left with one element go last.
void fold(Sweeps& sweeps) {
    int kept = 2;
    for (int outer = 1; outer < tile_loops; ++outer) {
        Sweep& sweep = sweeps[outer];
        for (int i = 0; i < outer && sweep.count > 1; ++i) {
            Sweep& inner = sweeps[i];
            if (sweep.src == inner.src * inner.count && sweep.dst == inner.dst * inner.count) {
                inner.count *= std::exchange(sweep.count, 1);
            }
        }
        if (outer >= 2 && sweep.count > 1) std::swap(sweep, sweeps[kept++]);
    }
}

// Calls visit(src, dst) with the offsets of each turn of the last three sweeps.
template <class Visit>
void for_each_outer(const Sweeps& s, const Visit& visit) {
    for (Index i = 0; i < s[5].count; ++i) {
        for (Index j = 0; j < s[4].count; ++j) {
            for (Index k = 0; k < s[3].count; ++k) {
                visit(i * s[5].src + j * s[4].src + k * s[3].src,
                      i * s[5].dst + j * s[4].dst + k * s[3].dst);
            }
        }
    }
}

}  // namespace

TileCopy::TileCopy(Planner& planner, Kind kind, const Tensor& tensor, Index groups,
                   const Tile& tile)
    : layout_(tensor.layout),
      element_bytes_(bytes_of(tensor.type)),
      writes_(kind == Kind::tile_to_filters),
      strided_(layout_.is_strided()) {
    const Layout& layout = layout_;
    if (layout.elements() == 0) return;
    const int channel_dim = writes_ ? 0 : 1;
    loops_ = {{{1 - channel_dim}, {channel_dim, layout.size(channel_dim) / groups}, {channel_dim}}};
    for (int axis = 0; axis < 3; ++axis) {
        const int dim = layout.rank() - 3 + axis;
        loops_[space_loops + axis] = {dim >= 2 ? dim : absent_dim, tile.sampling[axis]};
    }
    for (int i = 0; i < tile_loops; ++i) {
        Loop& loop = loops_[i];
        usual_[i] = {1, 0, tile.strides[i]};
        if (loop.dim == absent_dim || layout.size(loop.dim) == 1) continue;
        const auto pieces = layout.pieces(loop.dim);
        const Layout::Piece inner = pieces.back();
        if (pieces.size() > 1) loop.block = inner.extent;
        usual_[i].count = std::min(tile.usual[i], ceil_div(inner.extent, loop.step));
        if (loop.step < inner.extent) usual_[i].src = inner.stride * loop.step * element_bytes_;
        loop.unit = i == group_loop ? usual_[i].src : inner.stride * element_bytes_;
    }

    const auto sort_by = [](std::array<int, tile_loops>& order, const auto& key) {
        std::iota(order.begin(), order.end(), 0);
        std::sort(order.begin(), order.end(),
                  [&](int a, int b) { return std::pair(key(a), a) < std::pair(key(b), b); });
    };
    const auto distance = [&](int i) {
        return usual_[i].src == 0 ? index_limit : std::abs(usual_[i].src);
    };
    sort_by(by_stride_, distance);
    sort_by(kernel_order_, [&](int i) {
        if (usual_[i].count <= 1) return 2 * index_limit;
        return usual_[i].dst == f32_bytes ? 0 : distance(i);
    });
    const Sweeps sweeps = for_kernel(usual_);
    copy_ = BlockCopy(planner.target(),
                      writes_ ? Conversion{f32, tensor.type} : Conversion{tensor.type, f32},
                      sweeps[1], sweeps[0]);
    copy_.fetch_kernel(planner);
}

TileCopy::Sweeps TileCopy::for_kernel(const Sweeps& sweeps) const {
    Sweeps ordered;
    for (int i = 0; i < tile_loops; ++i) {
        ordered[i] = sweeps[kernel_order_[i]];
        if (writes_) std::swap(ordered[i].src, ordered[i].dst);
    }
    fold(ordered);
    return ordered;
}

Index TileCopy::offset_of(const TileBox& box) const {
    Index bytes = 0;
    if (strided_) {
        for (int i = 0; i < tile_loops; ++i) bytes += box[i].begin * loops_[i].unit;
        return bytes;
    }
    return offset_at(first_of(box));
}

TileCopy::Place TileCopy::first_of(const TileBox& box) const {
    Place index{};
    for (int i = 0; i < tile_loops; ++i)
        index[loops_[i].dim] += box[i].begin * (i == group_loop ? loops_[i].step : 1);
    return index;
}

// Layout::offset_of checks, and divides for every piece.
Index TileCopy::offset_at(const Place& index) const {
    Index offset = 0;
    for (int dim = 0; dim < layout_.rank(); ++dim) {
        const auto pieces = layout_.pieces(dim);
        Index rest = index[dim];
        for (std::size_t i = pieces.size(); i-- > 1; rest /= pieces[i].extent)
            offset += rest % pieces[i].extent * pieces[i].stride;
        if (!pieces.empty()) offset += rest * pieces.front().stride;
    }
    return offset * element_bytes_;
}

// Cuts a box at the ends of the layout's blocks, and calls visit(offset in the tensor, offset in
// the tile, sweeps) for each part.
template <class Visit>
void TileCopy::for_each_part(const TileBox& box, const Visit& visit) const {
    if (std::ranges::any_of(box, &Interval::empty)) return;
    Place index = first_of(box);
    Sweeps sweeps = usual_;
    const auto cut = [&](const auto& self, int i, Index tile) -> void {
        for (; i < tile_loops && loops_[i].block == 0; ++i) sweeps[i].count = box[i].size();
        if (i == tile_loops) {
            visit(strided_ ? offset_of(box) : offset_at(index), tile, sweeps);
            return;
        }
        const auto [dim, step, unit, block] = loops_[i];
        const bool singly = i == group_loop && box[channel_loop].size() > 1;
        const Index first = index[dim];
        for (Index done = 0; done < box[i].size(); done += sweeps[i].count) {
            index[dim] = first + done * step;
            const Index room = singly ? 1 : ceil_div(block - index[dim] % block, step);
            sweeps[i].count = std::min(room, box[i].size() - done);
            self(self, i + 1, tile + done * sweeps[i].dst);
        }
        index[dim] = first;
    };
    cut(cut, 0, 0);
}

void TileCopy::operator()(const std::byte* from, std::byte* to, const TileBox& box) const {
    for_each_part(box, [&](Index from_part, Index to_part, const Sweeps& part) {
        if (writes_) std::swap(from_part, to_part);
        const Sweeps sweeps = for_kernel(part);
        for_each_outer(sweeps, [&](Index src, Index dst) {
            copy_(from + (from_part + src), to + (to_part + dst), sweeps[1].count, sweeps[0].count,
                  sweeps[2]);
        });
    });
}

void TileCopy::list(const std::byte* tensor, const TileBox& box, AheadList& ahead) const {
    if (usual_[by_stride_[0]].src != element_bytes_) return;
    for_each_part(box, [&](Index first, Index, const Sweeps& part) {
        Sweeps s;
        for (int i = 0; i < tile_loops; ++i)
            s[i] = {part[by_stride_[i]].count, part[by_stride_[i]].src};
        fold(s);
        const Index entries = ceil_div(s[0].count * element_bytes_, OuterProducts::ahead_bytes);
        for_each_outer(s, [&](Index outer, Index) {
            const std::byte** next = ahead.next;
            for (Index i = 0; i < s[2].count; ++i) {
                for (Index j = 0; j < s[1].count && entries <= ahead.limit - next; ++j) {
                    const std::byte* run = tensor + (first + outer + i * s[2].src + j * s[1].src);
                    for (Index k = 0; k < entries; ++k)
                        *next++ = run + k * OuterProducts::ahead_bytes;
                }
            }
            ahead.next = next;
        });
    });
}

ImageTile::ImageTile(Planner& planner, const Tensor& tensor, Index groups,
                     const TileCopy::Tile& tile, Index images, bool in_place)
    : copy_(planner, TileCopy::Kind::image_to_tile, tensor, groups, tile),
      strides_(tile.strides),
      scratch_bytes_(in_place ? 0 : round_up(images * image_stride(), cache_line)),
      in_place_(in_place) {
    for (int i = 0; i < tile_loops && in_place; ++i) strides_[i] = copy_.stride(i);
}

bool ImageTile::lies_like_a_tile(const Tensor& tensor) {
    const Layout& layout = tensor.layout;
    return tensor.type == f32 && layout.elements() > 0 && layout.is_strided() &&
           ops::is_contiguous(layout, 1);
}

bool ImageTile::has_whole_vectors(const Tensor& tensor, Index lanes) {
    return tensor.type == f32 && has_vectors_along(tensor.layout, 1, lanes);
}

Index ImageTile::block_stride(const Tensor& tensor) {
    if (tensor.layout.is_strided()) return 0;
    const auto pieces = tensor.layout.pieces(1);
    return pieces.size() > 1 ? pieces.front().stride * f32_bytes : 0;
}

const std::byte* ImageTile::fetch(const std::byte* image, const TileBox& box,
                                  std::byte* scratch) const {
    if (in_place_)
        return std::ranges::any_of(box, &Interval::empty) ? image : image + copy_.offset_of(box);
    copy_(image, scratch, box);
    return scratch;
}

}  // namespace lanewise::cpu
