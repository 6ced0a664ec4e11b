#include "lanewise/layout.hpp"

#include <numeric>

#include "core/fail.hpp"
#include "core/integers.hpp"

namespace lanewise {
namespace {

constexpr const char* subject = "layout";
constexpr std::size_t max_pieces = 8;

Index multiply_add(const Dims& shape, Index a, Index b, Index c = 0) {
    const auto result = checked_multiply_add(a, b, c);
    if (!result) {
        reject(subject, "shape {} overflows: sizes and offsets must stay below 2^58",
               tuple_text(shape));
    }
    return *result;
}

void check_shape(const Dims& shape) {
    if (shape.size() > max_rank) {
        reject(subject, "shape {} has rank {}, but the limit is {}", tuple_text(shape),
               shape.size(), max_rank);
    }
    if (std::ranges::any_of(shape, [](Index size) { return size < 0; })) {
        reject(subject, "shape {} has a negative size", tuple_text(shape));
    }
}

Dims natural_order(std::size_t rank) {
    Dims order(rank);
    std::iota(order.begin(), order.end(), 0);
    return order;
}

void check_order(const Dims& shape, const Dims& order) {
    if (!std::ranges::is_permutation(order, natural_order(shape.size()))) {
        reject(subject, "order {} must name each dimension of shape {} once", tuple_text(order),
               tuple_text(shape));
    }
}

void check_has_channels(const Dims& shape) {
    if (shape.size() < 2) {
        reject(subject, "shape {} has no channels: it must be (N, C, space...)", tuple_text(shape));
    }
}

void check_one_each(const Dims& shape, const char* what, std::size_t count) {
    if (count != shape.size()) {
        reject(subject, "shape {} has {} dimensions, but {} are given for {}", tuple_text(shape),
               shape.size(), what, count);
    }
}

}  // namespace

Layout::Layout(const Dims& shape, std::int64_t offset) : shape_(shape) {
    check_shape(shape);
    Index product = 1;
    for (const Index size : shape) product = multiply_add(shape, product, std::max<Index>(size, 1));
    const bool empty = std::ranges::count(shape, 0) > 0;
    elements_ = empty ? 0 : product;
    offset_ = empty ? 0 : multiply_add(shape, offset, 1);
    reach_ = {offset_, empty ? 0 : offset_ + 1};
    pieces_.reserve(shape.size());
}

// Dimensions are set in order. This is where the normal form is made.
void Layout::set_next_dimension(int dim, std::span<const Piece> pieces) {
    const Piece whole{shape_[dim], 0};
    if (elements_ == 0) pieces = {&whole, 1};
    for (const Piece& piece : pieces) {
        if (piece.extent == 1) continue;
        Index& bound = piece.stride < 0 ? reach_.begin : reach_.end;
        bound = multiply_add(shape_, piece.extent - 1, piece.stride, bound);
        if (pieces_.size() > first_piece_[dim] &&
            pieces_.back().stride == piece.extent * piece.stride) {
            pieces_.back() = {pieces_.back().extent * piece.extent, piece.stride};
        } else {
            pieces_.push_back(piece);
        }
    }
    first_piece_[dim + 1] = static_cast<std::uint8_t>(pieces_.size());
}

Layout Layout::dense(const Dims& shape) { return ordered(shape, natural_order(shape.size())); }

Layout Layout::ordered(const Dims& shape, const Dims& order) {
    check_shape(shape);
    check_order(shape, order);
    Dims strides(shape.size());
    Index stride = 1;
    for (auto dim = order.rbegin(); dim != order.rend(); ++dim) {
        strides[*dim] = stride;
        stride = multiply_add(shape, stride, shape[*dim]);
    }
    return strided(shape, strides);
}

Layout Layout::channels_last(const Dims& shape) {
    check_has_channels(shape);
    Dims order = natural_order(shape.size());
    std::rotate(order.begin() + 1, order.begin() + 2, order.end());
    return ordered(shape, order);
}

Layout Layout::channels_blocked(const Dims& shape, std::int64_t block) {
    check_shape(shape);
    check_has_channels(shape);
    if (block < 1) reject(subject, "block is {}, but must be 1 or more", block);
    std::vector<std::vector<Piece>> pieces(shape.size());
    Index stride = block;
    for (std::size_t dim = shape.size(); dim-- > 0;) {
        const Index extent = dim == 1 ? ceil_div(shape[dim], block) : shape[dim];
        pieces[dim] = {{extent, stride}};
        stride = multiply_add(shape, stride, extent);
    }
    pieces[1].push_back({block, 1});
    return from_pieces(shape, pieces);
}

Layout Layout::strided(const Dims& shape, const Dims& strides, std::int64_t offset) {
    Layout layout(shape, offset);
    check_one_each(shape, "strides", strides.size());
    for (int dim = 0; dim < layout.rank(); ++dim) {
        const Piece piece{shape[dim], strides[dim]};
        layout.set_next_dimension(dim, {&piece, 1});
    }
    return layout;
}

Layout Layout::from_pieces(const Dims& shape, const std::vector<std::vector<Piece>>& pieces,
                           std::int64_t offset) {
    Layout layout(shape, offset);
    check_one_each(shape, "pieces", pieces.size());
    Index padded_elements = 1;
    for (int dim = 0; dim < layout.rank(); ++dim) {
        if (pieces[dim].size() > max_pieces) {
            reject(subject, "dimension {} has {} pieces, but the limit is {}", dim,
                   pieces[dim].size(), max_pieces);
        }
        Index covered = 1;
        for (const Piece& piece : pieces[dim]) {
            if (piece.extent < 0) reject(subject, "dimension {} has a negative extent", dim);
            covered = multiply_add(shape, covered, piece.extent);
        }
        if (covered < shape[dim]) {
            reject(subject, "dimension {} has size {}, but its pieces cover only {}", dim,
                   shape[dim], covered);
        }
        padded_elements = multiply_add(shape, padded_elements, covered);
        layout.set_next_dimension(dim, pieces[dim]);
    }
    return layout;
}

int Layout::checked(int dim) const {
    if (dim < -rank() || dim >= rank()) {
        reject(subject, "shape {} has no dimension {}", tuple_text(shape_), dim);
    }
    return dim < 0 ? dim + rank() : dim;
}

std::int64_t Layout::size(int dim) const { return shape_[checked(dim)]; }

std::int64_t Layout::padded_size(int dim) const {
    Index size = 1;
    for (const Piece& piece : pieces(dim)) size *= piece.extent;
    return size;
}

std::span<const Layout::Piece> Layout::pieces(int dim) const {
    dim = checked(dim);
    return {pieces_.data() + first_piece_[dim], pieces_.data() + first_piece_[dim + 1]};
}

bool Layout::is_strided() const {
    for (int dim = 0; dim < rank(); ++dim) {
        if (pieces(dim).size() > 1 || padded_size(dim) != shape_[dim]) return false;
    }
    return true;
}

std::int64_t Layout::stride(int dim) const {
    const auto list = pieces(dim);
    if (list.size() > 1) {
        reject(subject, "dimension {} of {} is blocked, so it has no one stride", dim, to_string());
    }
    return list.empty() ? 0 : list.front().stride;
}

std::int64_t Layout::offset_of(std::span<const std::int64_t> index) const {
    check_one_each(shape_, "indices", index.size());
    Index result = offset_;
    for (int dim = 0; dim < rank(); ++dim) {
        if (index[dim] < 0 || index[dim] >= padded_size(dim)) {
            reject(subject, "index {} lies outside shape {}", tuple_text(index),
                   tuple_text(shape_));
        }
        Index rest = index[dim];
        for (int i = first_piece_[dim + 1]; i-- > first_piece_[dim];) {
            result += rest % pieces_[i].extent * pieces_[i].stride;
            rest /= pieces_[i].extent;
        }
    }
    return result;
}

Layout Layout::permuted(const Dims& order) const {
    check_order(shape_, order);
    Dims shape;
    for (const Index dim : order) shape.push_back(shape_[dim]);
    Layout view(shape, offset_);
    for (int dim = 0; dim < rank(); ++dim) {
        view.set_next_dimension(dim, pieces(static_cast<int>(order[dim])));
    }
    return view;
}

Layout Layout::transposed() const {
    if (rank() < 2) {
        reject(subject, "shape {} has fewer than two dimensions to transpose", tuple_text(shape_));
    }
    Dims order = natural_order(shape_.size());
    std::swap(order[rank() - 2], order[rank() - 1]);
    return permuted(order);
}

Layout Layout::broadcast_to(const Dims& shape) const {
    Layout view(shape, offset_);
    const int added = view.rank() - rank();
    bool fits = added >= 0;
    for (int dim = 0; fits && dim < view.rank(); ++dim) {
        if (dim >= added && shape_[dim - added] == shape[dim]) {
            view.set_next_dimension(dim, pieces(dim - added));
        } else {
            fits = dim < added || shape_[dim - added] == 1;
            const Piece repeated{shape[dim], 0};
            view.set_next_dimension(dim, {&repeated, 1});
        }
    }
    if (!fits) {
        reject(subject, "shape {} does not broadcast to {}", tuple_text(shape_), tuple_text(shape));
    }
    return view;
}

std::string Layout::to_string() const {
    std::string result = tuple_text(shape_);
    if (*this == dense(shape_)) return result;
    if (rank() > 2 && *this == channels_last(shape_)) return result + " channels last";

    // A blocked dimension shows as extent:stride for each piece.
    result += " strides (";
    for (int dim = 0; dim < rank(); ++dim) {
        if (dim > 0) result += ", ";
        const auto list = pieces(dim);
        if (list.size() <= 1 && padded_size(dim) == shape_[dim]) {
            result += std::to_string(stride(dim));
            continue;
        }
        for (const Piece& piece : list) {
            result += text("{}{}:{}", &piece == list.data() ? "" : " ", piece.extent, piece.stride);
        }
    }
    return result + (offset_ != 0 ? text(") offset {}", offset_) : ")");
}

bool Layout::operator==(const Layout& other) const {
    return shape_ == other.shape_ && offset_ == other.offset_ && pieces_ == other.pieces_ &&
           first_piece_ == other.first_piece_;
}

}  // namespace lanewise
