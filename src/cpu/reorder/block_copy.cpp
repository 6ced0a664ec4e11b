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
    const bool gathered = conversion.from && columns.src != bytes_of(*conversion.from);
    const bool scattered = columns.dst != bytes_of(conversion.to);
    const bool transposed = gathered && !scattered && rows.src == bytes_of(*conversion.from);
    CopyKernel spec{conversion,
                    transposed ? Source::transposed
                    : gathered ? Source::gathered
                               : Source::adjacent,
                    scattered};
    const Index full = lanes * spec.per_lane();
    const Index vectors = ceil_div(columns.count, full);
    spec.column_tail = static_cast<int>(columns.count % full);
    if (transposed) {
        // A square takes a stage of shuffles for each bit of the lane number.
        spec.row_tail = static_cast<int>(rows.count % lanes);
        const Index moves = ceil_div(rows.count, lanes) * columns.count + vectors * rows.count;
        const auto narrow = static_cast<unsigned>(std::min({rows.count, columns.count, lanes}));
        return {spec, static_cast<double>(moves) * (1 + std::bit_width(narrow)) / 3};
    }
    spec.narrow = columns.count <= full;
    const int by_element = (gathered ? 2 : 0) + (scattered ? 1 : 0);
    const Index row_cycles = 2 + vectors * (1 + 4 * by_element) + columns.count * by_element;
    return {spec, static_cast<double>(rows.count) * static_cast<double>(row_cycles)};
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
