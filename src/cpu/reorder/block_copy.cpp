#include "cpu/reorder/block_copy.hpp"

#include <bit>

namespace lanewise::cpu {
namespace {

using Source = CopyKernel::Source;

// The permutations of a weave grow with the square of this.
constexpr Index most_woven = 4;

// A row of up to so many vectors is one step, without a loop.
constexpr Index most_at_once = 8;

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

        // With two long sides, one band at a time has half the streams.
        const Index shorter = std::min(rows.count, columns.count);
        spec.whole_lines = 8 * lanes == cache_line && rows.src == 4 && columns.dst == 4 &&
                           shorter >= 2 * lanes && shorter <= 4 * lanes;
        const Index moves = ceil_div(rows.count, lanes) * columns.count + vectors * rows.count;
        const auto narrow = static_cast<unsigned>(std::min({rows.count, columns.count, lanes}));
        return {spec, static_cast<double>(moves) * (1 + std::bit_width(narrow)) / 3};
    }
    spec.narrow = vectors <= (gathered || scattered ? 1 : most_at_once);
    if (spec.narrow && vectors > 1) spec.column_tail = static_cast<int>(columns.count);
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
    if (transposes() && conversion.from == conversion.to && spec_.per_lane() > 1)
        choose_packing(target.lanes);
    choose_lead();
}

void BlockCopy::choose_packing(int lanes) {
    constexpr Index most_vectors = 16;
    const Index side = Index{lanes} * spec_.per_lane();
    const Index granule = spec_.packed_granule(lanes);
    const auto weaves = [&](Sweep few, Index stride, Index Sweep::* own) {
        return few.count < side && few.count <= most_vectors && stride == few.count * few.*own &&
               (few.count == 3 || std::has_single_bit(static_cast<std::size_t>(few.count)));
    };
    CopyKernel spec{.conversion = spec_.conversion, .source = Source::transposed, .packed = true};
    if (weaves(columns_, rows_.dst, &Sweep::dst)) {
        spec.woven = CopyKernel::Woven::dst;
        spec.column_tail = static_cast<int>(columns_.count);
        packed_granule_ = {side, columns_.count};
    } else if (weaves(rows_, columns_.src, &Sweep::src)) {
        spec.woven = CopyKernel::Woven::src;
        spec.row_tail = static_cast<int>(rows_.count);
        packed_granule_ = {rows_.count, side};
    } else {
        spec.row_tail = static_cast<int>(rows_.count % side / granule * granule);
        spec.column_tail = static_cast<int>(columns_.count % side / granule * granule);
        packed_granule_ = {granule, granule};
    }
    if (rows_.count >= packed_granule_[0] && columns_.count >= packed_granule_[1])
        packed_spec_ = spec;
}

void BlockCopy::fetch_kernel(Planner& planner) {
    kernel_ = planner.kernel(spec_);
    if (packs()) packed_ = planner.kernel(packed_spec_);
}

void BlockCopy::copy_packed(const CopyKernel::Arguments& all) const {
    const auto copy = [&](KernelRef<CopyKernel::Arguments> kernel, Interval rows,
                          Interval columns) {
        if (rows.empty() || columns.empty()) return;
        kernel({all.src + rows.begin * rows_.src + columns.begin * columns_.src,
                all.dst + rows.begin * rows_.dst + columns.begin * columns_.dst, all.planes,
                rows_.first(rows.size()), columns_.first(columns.size()), all.ahead});
    };
    // A weave takes its few rows or columns once.
    const auto most = [&](Index count, Index granule, CopyKernel::Woven few) {
        if (packed_spec_.woven == few) return count < granule ? 0 : granule;
        return count & -granule;
    };
    const Index rows = most(all.rows.count, packed_granule_[0], CopyKernel::Woven::src);
    const Index columns = most(all.columns.count, packed_granule_[1], CopyKernel::Woven::dst);
    copy(packed_, {0, rows}, {0, columns});
    copy(kernel_, {0, rows}, {columns, all.columns.count});
    copy(kernel_, {rows, all.rows.count}, {0, all.columns.count});
}

// It prefetches along the innermost loop that is long enough.
void BlockCopy::choose_lead() {
    const Index run = std::max<Index>(columns_.count, 1) * bytes_of(spec_.conversion.to);
    const Index down = spec_.narrow ? ceil_div(stream_lead / 2, std::max(run, cache_line))
                                    : ceil_div(stream_lead, run);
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
    packed_spec_.src_lines = spec_.src_lines = lines(src_run);
    packed_spec_.dst_lines = spec_.dst_lines = lines(dst_run);
}

void BlockCopy::stream() {
    (packs() ? packed_spec_ : spec_).streams = true;
    if (transposes()) ahead_.src = 4 * cache_line;
}

}  // namespace lanewise::cpu
