#pragma once

#include <optional>
#include <string>

#include "cpu/jit/builder.hpp"

namespace lanewise::cpu {

// Copies `count` rows of a strided K x `columns` matrix into a panel as Brgemm reads it: in the
// atom's groups, with the lanes past the last column and the rest of the last group zero.
struct PackPanel {
    enum class Source : std::uint8_t { adjacent_columns, adjacent_rows, strided };

    struct Arguments {
        const std::byte* src = nullptr;
        Index row_stride = 0;  // In bytes.
        Index column_stride = 0;
        Index count = 0;
        std::byte* dst = nullptr;
    };

    jit::DotAtom atom;
    int columns = 0;
    Source source = Source::strided;

    // The matrix's type, of 8 bits or more, if that is not atom.b: it is converted on the way.
    std::optional<DataType> from{};

    // The columns of the panel, zeros included, if they are not `columns` in whole vectors.
    int width = 0;

    [[nodiscard]] std::string name() const;
    void generate(jit::Builder& b) const;
};

}  // namespace lanewise::cpu
