#pragma once

#include "gpu/access/access.hpp"

namespace lanewise::gpu {

// A value for each row that a lane has a share of.
using PerRow = std::vector<Value>;

// Deals rows that are to be reduced, such as a softmax's or the windows of a pooling, to
// work-groups and their lanes. A group's tile has whole rows, or else moves along them in turns.
class Rows {
public:
    struct Wish {
        Index rows = 1;
        Index length = 1;

        // Whether neighbours in memory lie along a row, and not in neighbouring rows. A lane takes
        // `vector` of them at a time, and the lanes beside it take the next.
        bool contiguous = false;
        int vector = 1;

        Index sharers = 1;  // The lanes of a row, if a group has so many.
        Index columns = 1;  // Of a row, the most that a lane may hold in one turn.
    };

    Rows(const Table& table, const Wish& wish);

    [[nodiscard]] Index groups() const { return ceil_div(wish_.rows, shape()[0]); }
    [[nodiscard]] int group_size() const { return sharers_ * across_; }
    [[nodiscard]] Index turns() const { return ceil_div(wish_.length, shape()[1]); }
    [[nodiscard]] std::string describe() const;

    [[nodiscard]] Shape shape() const {
        return {Index{across_} * rows(), Index{sharers_} * columns()};
    }

    // For the index and the mask of a view of the tile.
    [[nodiscard]] Expr row(const Builder& b) const { return b.group() * shape()[0] + tile_row(); }
    [[nodiscard]] Expr column(const Expr& turn) const { return turn * shape()[1] + tile_column(); }

    // What one lane holds of the tile.
    [[nodiscard]] int rows() const { return repeats_ * adjacent_rows_; }
    [[nodiscard]] int columns() const { return steps_ * adjacent_columns_; }
    [[nodiscard]] int slot(int row, int column) const;
    [[nodiscard]] int row_of(int slot) const;
    [[nodiscard]] const Layout& layout() const { return layout_; }

    // Combines what all lanes of a row have, in a fixed order, and gives each the result. `combine`
    // must commute. It gets all of a lane's values at once, so they may also be pairs.
    using Combine = std::function<PerRow(const PerRow&, const PerRow&)>;
    [[nodiscard]] PerRow reduce(Builder& b, PerRow values, const Combine& combine) const;
    [[nodiscard]] PerRow sum(Builder& b, PerRow values) const;
    [[nodiscard]] PerRow maximum(Builder& b, PerRow values) const;

    // A tile with a column for each lane of a row. A view of it should be masked to the first.
    [[nodiscard]] Fragment results(PerRow values, DataType type = f32) const;

private:
    [[nodiscard]] Layout layout_for(int steps, int adjacent_columns) const;

    Wish wish_;
    int sharers_ = 1;  // Lanes along a row.
    int across_ = 1;   // Lanes across the rows.
    int adjacent_rows_ = 1;
    int adjacent_columns_ = 1;
    int repeats_ = 1;  // Of a lane's adjacent rows.
    int steps_ = 1;    // Of its adjacent columns.
    Layout layout_;
};

// A lane's sums over its turns. Where those are many, it carries the rounding errors along.
class RunningSums {
public:
    RunningSums(Builder& b, const Rows& rows);

    // `terms` has one for each slot.
    void add(const std::vector<Value>& terms) const;
    void scale(int row, Value factor) const;
    [[nodiscard]] PerRow read() const;

private:
    Builder& b_;
    const Rows& rows_;
    std::vector<Variable> sums_;
    std::vector<Variable> errors_;
};

// The least power of two that is not below a count.
inline Index power_above(Index count) {
    return static_cast<Index>(std::bit_ceil(static_cast<std::uint64_t>(count)));
}

}  // namespace lanewise::gpu
