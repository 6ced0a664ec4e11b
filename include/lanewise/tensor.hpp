#pragma once

#include <cstddef>
#include <optional>
#include <string>
#include <utility>

#include "lanewise/data_type.hpp"
#include "lanewise/layout.hpp"

namespace lanewise {

/// Describes an array: its element type and its layout. It holds no data. The layout's offset must
/// be a whole number of bytes.
struct LANEWISE_API Tensor {
    DataType type = f32;
    Layout layout{};

    /// Shorthands for the Layout functions of the same names.
    static Tensor dense(DataType type, const Dims& shape);
    static Tensor channels_last(DataType type, const Dims& shape);
    static Tensor channels_blocked(DataType type, const Dims& shape, std::int64_t block);
    static Tensor strided(DataType type, const Dims& shape, const Dims& strides,
                          std::int64_t offset = 0);

    /// Those of the layout.
    [[nodiscard]] int rank() const { return layout.rank(); }
    [[nodiscard]] const Dims& shape() const { return layout.shape(); }
    [[nodiscard]] std::int64_t size(int dim) const { return layout.size(dim); }
    [[nodiscard]] std::int64_t elements() const { return layout.elements(); }

    /// A view with the last two dimensions exchanged.
    [[nodiscard]] Tensor transposed() const { return {type, layout.transposed()}; }

    /// The bytes from the tensor's pointer to the end of its last element: what to allocate,
    /// unless negative strides reach below the pointer.
    [[nodiscard]] std::size_t bytes() const;

    /// For people to read, such as "f32 (1, 64, 56, 56) channels last".
    [[nodiscard]] std::string to_string() const;

    bool operator==(const Tensor&) const = default;
};

/// What a caller fixes about an operator's result: nothing, its type, its layout, or both. The
/// operator chooses the rest, and Plan::dst() tells the outcome. A given layout must have the
/// shape that the operator infers, and must not overlap itself.
struct Output {
    Output() = default;
    Output(DataType given) : type(given) {}
    Output(Layout given) : layout(std::move(given)) {}
    Output(Tensor given) : type(given.type), layout(std::move(given.layout)) {}

    std::optional<DataType> type;
    std::optional<Layout> layout;
};

}  // namespace lanewise
