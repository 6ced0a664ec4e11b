#include "cpu/reorder/block_copy.hpp"

#include <bit>

namespace lanewise::cpu {
namespace {

using Source = CopyKernel::Source;

// The permutations of a weave grow with the square of this.
constexpr Index most_woven = 4;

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
        const auto weaves = [&](Sweep few, Index stride, Index Sweep::* own) {
            return few.count <= most_woven && few.count < lanes && stride == few.count * few.*own;
        };
        if (weaves(rows, columns.src, &Sweep::src)) spec.woven = CopyKernel::Woven::src;
        if (weaves(columns, rows.dst, &Sweep::dst)) spec.woven = CopyKernel::Woven::dst;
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
    choose_lead();
}

// It prefetches along the innermost loop that is long enough.
void BlockCopy::choose_lead() {
    const Index run = std::max<Index>(columns_.count, 1) * bytes_of(spec_.conversion.to);
    const Index down = ceil_div(stream_lead, run);
    if (transposes()) {
        const bool is_long = run > 8 * cache_line;
        ahead_ = {is_long ? 16 * columns_.src : 2 * cache_line,
                  is_long ? 2 * cache_line
                          : std::min(std::max<Index>(down, 16), rows_.count) * rows_.dst};
    } else if (run >= 2 * stream_lead || rows_.count <= 1) {
        ahead_ = {stream_lead, stream_lead};
    } else if (rows_.count >= 4 * down) {
        ahead_ = {down * rows_.src, down * rows_.dst};
    } else {
        planes_ahead_ = ceil_div(down, rows_.count);
    }
}

void BlockCopy::look_ahead(Index src_run, Index dst_run) {
    const auto lines = [](Index bytes) {
        return static_cast<int>(std::bit_floor(
            static_cast<std::size_t>(std::min<Index>(ceil_div(bytes, cache_line), 16))));
    };
    spec_.src_lines = lines(src_run);
    spec_.dst_lines = lines(dst_run);
}

}  // namespace lanewise::cpu
