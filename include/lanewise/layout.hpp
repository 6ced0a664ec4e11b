#pragma once

#include <array>
#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "lanewise/export.hpp"

namespace lanewise {

/// One number per dimension: sizes, strides, an index or an order.
using Dims = std::vector<std::int64_t>;

/// The most dimensions that an array can have.
inline constexpr int max_rank = 12;

/// Where each element of an array lies in memory, counted in elements from the array's pointer.
///
/// Each dimension is a list of pieces, outermost first. An index is split over the pieces like the
/// digits of a number, and each digit is multiplied by its piece's stride. One piece a dimension
/// gives the usual strided array; two give a blocked one. Where a dimension's extents multiply to
/// more than its size, the rest is padding.
///
/// Layouts are kept in a normal form, so two that place every element alike compare equal. The
/// stride of a dimension of size 1 is ignored, and reads back as 0.
///
/// The functions that make a layout throw Error on a negative size, a rank above max_rank, or
/// offsets that overflow. A `dim` below zero counts from the last dimension.
class LANEWISE_API Layout {
public:
    /// One digit of an index: it runs up to below `extent`, and each step moves by `stride`.
    struct Piece {
        std::int64_t extent = 1;
        std::int64_t stride = 0;
        bool operator==(const Piece&) const = default;
    };

    /// The offsets from `begin` up to, but without, `end`.
    struct Range {
        std::int64_t begin = 0;
        std::int64_t end = 0;
    };

    /// A scalar: rank 0, one element.
    Layout() = default;

    /// Row-major, without gaps. For images this is channels first (NCHW).
    static Layout dense(const Dims& shape);

    /// Without gaps, with the dimensions nested as `order` lists them, outermost first.
    static Layout ordered(const Dims& shape, const Dims& order);

    /// For a shape (N, C, space...): without gaps, with C innermost (NHWC).
    static Layout channels_last(const Dims& shape);

    /// For a shape (N, C, space...): blocks of `block` channels innermost, the last block padded.
    static Layout channels_blocked(const Dims& shape, std::int64_t block);

    /// Any strides: negative ones reverse, and zero broadcasts an input.
    static Layout strided(const Dims& shape, const Dims& strides, std::int64_t offset = 0);

    /// The general form. The extents of each dimension must multiply to at least its size.
    static Layout from_pieces(const Dims& shape, const std::vector<std::vector<Piece>>& pieces,
                              std::int64_t offset = 0);

    /// The number of dimensions, and their sizes without padding.
    [[nodiscard]] int rank() const { return static_cast<int>(shape_.size()); }
    [[nodiscard]] const Dims& shape() const { return shape_; }

    /// Like all members that take a `dim`, it throws Error if there is no such dimension.
    [[nodiscard]] std::int64_t size(int dim) const;

    /// The product of the dimension's extents.
    [[nodiscard]] std::int64_t padded_size(int dim) const;

    /// The product of the sizes, padding not counted.
    [[nodiscard]] std::int64_t elements() const { return elements_; }

    /// Where the element at index (0, 0, ...) lies.
    [[nodiscard]] std::int64_t offset() const { return offset_; }

    /// A dimension's pieces, outermost first. None has extent 1, so the list may be empty.
    [[nodiscard]] std::span<const Piece> pieces(int dim) const;

    /// Whether one stride a dimension describes this layout: no blocks and no padding.
    [[nodiscard]] bool is_strided() const;

    /// The stride of a dimension. Throws if it has several pieces.
    [[nodiscard]] std::int64_t stride(int dim) const;

    /// Where an element lies. The index may point into the padding.
    [[nodiscard]] std::int64_t offset_of(std::span<const std::int64_t> index) const;

    /// The smallest range that holds every element and all padding. Empty if there are no elements.
    [[nodiscard]] Range reach() const { return reach_; }

    /// A view whose dimension i is this layout's dimension `order[i]`.
    [[nodiscard]] Layout permuted(const Dims& order) const;

    /// A view with the last two dimensions exchanged.
    [[nodiscard]] Layout transposed() const;

    /// A view of a larger shape, by NumPy's rule: dimensions align at the end, and size 1 repeats.
    [[nodiscard]] Layout broadcast_to(const Dims& shape) const;

    /// For people to read, such as "(1, 64, 56, 56) channels last".
    [[nodiscard]] std::string to_string() const;

    bool operator==(const Layout& other) const;

private:
    Layout(const Dims& shape, std::int64_t offset);
    void set_next_dimension(int dim, std::span<const Piece> pieces);
    [[nodiscard]] int checked(int dim) const;

    Dims shape_;
    std::vector<Piece> pieces_;
    std::array<std::uint8_t, max_rank + 1> first_piece_{};
    std::int64_t offset_ = 0;
    std::int64_t elements_ = 1;
    Range reach_{0, 1};
};

}  // namespace lanewise
