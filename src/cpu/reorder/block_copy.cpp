#include "cpu/reorder/block_copy.hpp"

#include <bit>

namespace lanewise::cpu {
namespace {

using Source = CopyKernel::Source;

struct Choice {
    CopyKernel spec;
    double cycles = 0;
};

// The best kernel that stores vectors along the columns.
Choice choose(Index lanes, Conversion conversion, Sweep rows, Sweep columns) {
    const auto tail = [&](Sweep sweep) { return static_cast<int>(sweep.count % lanes); };
    const auto vectors = [&](Sweep sweep) { return ceil_div(sweep.count, lanes); };
    const bool gathered = conversion.from && columns.src != bytes_of(*conversion.from);
    const bool scattered = columns.dst != bytes_of(conversion.to);
    if (gathered && !scattered && rows.src == bytes_of(*conversion.from)) {
        // A square takes a stage of shuffles for each bit of the lane number.
        const Index moves = vectors(rows) * columns.count + vectors(columns) * rows.count;
        const auto narrow = static_cast<unsigned>(std::min({rows.count, columns.count, lanes}));
        return {{conversion, Source::transposed, false, tail(rows), tail(columns)},
                static_cast<double>(moves) * (1 + std::bit_width(narrow)) / 3};
    }
    const int by_element = (gathered ? 2 : 0) + (scattered ? 1 : 0);
    const Index row_cycles =
        2 + vectors(columns) * (1 + 4 * by_element) + columns.count * by_element;
    return {{conversion, gathered ? Source::gathered : Source::adjacent, scattered, 0,
             tail(columns), columns.count <= lanes},
            static_cast<double>(rows.count) * static_cast<double>(row_cycles)};
}

}  // namespace

BlockCopy::BlockCopy(const jit::Target& target, Conversion conversion, Sweep rows, Sweep columns) {
    const Choice straight = choose(target.lanes, conversion, rows, columns);
    const Choice swapped = choose(target.lanes, conversion, columns, rows);
    swapped_ = swapped.cycles < straight.cycles;
    rows_ = swapped_ ? columns : rows;
    columns_ = swapped_ ? rows : columns;
    spec_ = swapped_ ? swapped.spec : straight.spec;
    cycles_ = std::min(straight.cycles, swapped.cycles);
}

}  // namespace lanewise::cpu
