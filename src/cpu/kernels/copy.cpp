#include "cpu/kernels/copy.hpp"

#include <array>

#include "core/text.hpp"
#include "core/types.hpp"
#include "cpu/kernels/walk.hpp"
#include "cpu/kernels/weave.hpp"

namespace lanewise::cpu {

using jit::Address;
using jit::Builder;
using jit::Int;
using jit::IntVariable;
using jit::Vec;

namespace {

Vec integer(Index value) { return Vec::from_bits(static_cast<std::uint32_t>(value)); }

// Where f32 would round an integer, this keeps a trace of the lost bits in place of that, so that
// the rounding to bf16 is the only one that counts.
Vec rounded_to_odd(Builder& b, Vec x) {
    const Vec lost = b.integer_add(b.bit_and(x, integer(0xFF)), integer(0xFF));
    const Vec odd = b.bit_and(b.bit_or(x, lost), integer(~0xFF));
    const Vec beyond = b.shift_right(b.integer_add(x, integer(1 << 24)), 25);
    return b.integer_select(beyond, jit::Compare::equal, integer(0), x, odd);
}

// Lane j of result i is lane i of vector j. Its work shrinks with the number of vectors, and with
// the number of results that are `wanted`: the stages commute, so they start at the narrow end.
std::vector<Vec> transpose(Builder& b, std::vector<Vec> vectors, int wanted) {
    const auto given = static_cast<int>(vectors.size());
    vectors.resize(b.lanes());
    int done = 0;  // One bit for each stage so far.
    for (int stage = 1; stage < b.lanes(); stage *= 2) {
        const int group = given <= wanted ? stage : b.lanes() / 2 / stage;
        for (int i = 0; i < b.lanes(); ++i) {
            if ((i & group) != 0 || (i & ~done) >= given) continue;
            const Vec first = vectors[i];
            const bool paired = ((i + group) & ~done) < given;
            const Vec second = paired ? vectors[i + group] : first;
            if (paired) vectors[i] = b.interleave_even(first, second, group);
            vectors[i + group] = b.interleave_odd(first, second, group);
        }
        done |= group;
    }
    vectors.resize(wanted);
    return vectors;
}

Pointers load_ahead(Builder& b) {
    const Address ahead = b.argument_address(&CopyKernel::Arguments::ahead);
    return {b.load_scalar(Builder::member(ahead, &CopyKernel::Ahead::src)),
            b.load_scalar(Builder::member(ahead, &CopyKernel::Ahead::dst))};
}

// The steps along a row. Those of a whole vector of elements serve sizes that were not expected.
std::vector<int> column_steps(const Builder& b, const CopyKernel& kernel, int vectors) {
    const int full = b.lanes() * kernel.per_lane();
    std::vector steps{
        vectors * full, full, kernel.column_tail, b.lanes(), kernel.column_tail % b.lanes(), 1};
    std::ranges::sort(steps, std::greater{});
    return steps;
}

// Elements of several neighbouring columns, converted, and side by side in each lane.
Vec load_columns(Builder& b, const Conversion& conversion, Int& src, Int stride, int height,
                 int together) {
    const DataType to = conversion.to;
    const DataType from = conversion.from == s8 && to == s8 ? u8 : *conversion.from;
    Vec lanes;
    for (int i = 0; i < together; ++i, src = src + stride) {
        Vec column = b.load(src, {from, height});
        if (conversion.from != to) {
            column = convert(b, column, from, to);
            if (i + 1 < together) column = b.bit_and(column, integer((1 << bits_of(to)) - 1));
        }
        lanes = i == 0 ? column : b.bit_or(lanes, b.shift_left(column, i * bits_of(to)));
    }
    return lanes;
}

// Copies a vector's length of each of the few rows or columns of a woven tensor. The rows and the
// columns are as for a transposition.
void copy_woven(Builder& b, const CopyKernel& kernel, Pointers at, const Walk& rows,
                const Walk& columns) {
    const bool weaves = kernel.woven == CopyKernel::Woven::dst;
    const DataType from = kernel.packed ? s32 : *kernel.conversion.from;
    const DataType to = kernel.packed ? s32 : kernel.conversion.to;
    std::vector<Vec> vectors(weaves ? kernel.column_tail : kernel.row_tail);
    for (Vec& vector : vectors) {
        vector = convert(b, b.load(at.src, {from}), from, to);
        at.src = at.src + (weaves ? columns.src : b.lanes() * bytes_of(from));
    }
    (weaves ? weave : unweave)(b, vectors, kernel.packed ? 4 / kernel.per_lane() : 4);
    for (const Vec vector : vectors) {
        b.store(at.dst, vector, {to});
        at.dst = at.dst + (weaves ? b.lanes() * bytes_of(to) : rows.dst);
    }
}

// Prefetches a block in the order of its memory, which the hardware can then follow too. The
// squares of a transposition hop from run to run, and would wait for each line.
class Lookahead {
public:
    Lookahead(Builder& b, Int first, Int stride, int lines)
        : b_(b), run_(b.variable(first)), stride_(stride), lines_(lines) {}

    // By at least so many vectors. It is best behind a square's loads, which would otherwise queue
    // up behind it while the shuffles have nothing to do.
    void advance(int vectors) const {
        const Index bytes = vectors * b_.vector_bytes();
        for (Index done = 0; lines_ > 0 && done < bytes; done += lines_ * cache_line) {
            for (int line = 0; line < lines_; ++line) b_.prefetch({run_, line * cache_line}, 2);
            run_ += stride_;
        }
    }

private:
    Builder& b_;
    IntVariable run_;
    Int stride_;
    int lines_;
};

// A plane whose rows are adjacent in src, and whose columns are in dst.
class Transposition {
public:
    Transposition(Builder& b, const CopyKernel& kernel, Pointers plane, Walk rows, Walk columns)
        : b_(b),
          kernel_(kernel),
          plane_(plane),
          rows_{rows.count, bytes_of(*kernel.conversion.from), rows.dst},
          columns_{columns.count, columns.src, bytes_of(kernel.conversion.to)},
          next_src_(b, plane.src + load_ahead(b).src, columns.src, kernel.src_lines),
          next_dst_(b, plane.dst + load_ahead(b).dst, rows.dst, kernel.dst_lines) {}

    // Narrow elements fill their lanes before the shuffles, which thus move whole vectors of them.
    void by_lanes() {
        const int lanes = b_.lanes();
        const int together = kernel_.per_lane();
        const std::vector heights{kernel_.whole_lines ? 2 * lanes : 0, lanes, kernel_.row_tail, 1};
        walk(b_, plane_, rows_, heights, [&](Pointers band, int height) {
            if (height > lanes) return two_bands(band);
            walk(b_, band, columns_, column_steps(b_, kernel_, 1), [&](Pointers at, int width) {
                if (is_woven(height, width)) {
                    for (Index column = 0; column < width; column += lanes) {
                        const Pointers from{at.src + rows_.src * (column * height),
                                            at.dst + columns_.dst * column};
                        copy_woven(b_, kernel_, from, rows_, columns_);
                    }
                    return;
                }
                const int words = width / together;
                if (words > 0) square(at.src, at.dst, height, words, together);
                if (width % together > 0)
                    square(at.src, {at.dst, Index{4} * words}, height, width % together, 1);
            });
        });
    }

    void packed() {
        const int side = b_.lanes() * kernel_.per_lane();
        if (kernel_.woven != Woven::neither) {
            walk(b_, plane_, kernel_.woven == Woven::dst ? rows_ : columns_, {side},
                 [&](Pointers at, int /*step*/) { copy_woven(b_, kernel_, at, rows_, columns_); });
            return;
        }
        const int granule = kernel_.packed_granule(b_.lanes());
        const Int buffer = b_.scratch(side * b_.vector_bytes());
        walk(b_, plane_, rows_, {side, kernel_.row_tail, granule}, [&](Pointers band, int height) {
            walk(b_, band, columns_, {side, kernel_.column_tail, granule},
                 [&](Pointers at, int width) { packed_square(at, buffer, height, width); });
        });
    }

private:
    using Woven = CopyKernel::Woven;

    void two_bands(Pointers top) {
        const int lanes = b_.lanes();
        walk(b_, top, columns_, column_steps(b_, kernel_, 2), [&](Pointers at, int width) {
            for (const auto& [row, column] :
                 {std::pair(0, 0), {lanes, 0}, {lanes, lanes}, {0, lanes}}) {
                if (column >= width) break;
                Int src = at.src + rows_.src * row + columns_.src * column;
                square(src, {at.dst + rows_.dst * row, columns_.dst.value() * column}, lanes,
                       std::min(width, lanes), 1);
            }
        });
    }

    // Whether a block of a woven tensor fills whole vectors.
    [[nodiscard]] bool is_woven(int height, int width) const {
        if (kernel_.woven == Woven::dst)
            return height == b_.lanes() && width == kernel_.column_tail;
        return kernel_.woven == Woven::src && height == kernel_.row_tail && width % b_.lanes() == 0;
    }

    void store(const Address& dst, Vec row, jit::Elements elements) {
        const bool is_whole = elements.count * bytes_of(elements.type) == b_.vector_bytes();
        kernel_.streams&& is_whole ? b_.stream(dst, row) : b_.store(dst, row, elements);
    }

    void square(Int& src, Address dst, int height, int width, int together) {
        std::vector<Vec> vectors(width);
        const Pointers ahead = load_ahead(b_);
        for (Vec& vector : vectors) {
            const bool is_bound_by_loads =
                together == 1 && rows_.src.value() == 4 && height == b_.lanes();
            if (is_bound_by_loads && kernel_.src_lines == 0)
                b_.prefetch({src, ahead.src, 0}, kernel_.streams ? 2 : 1);
            vector = load_columns(b_, kernel_.conversion, src, columns_.src, height, together);
        }
        if (height == b_.lanes() && width == b_.lanes()) {
            next_src_.advance(height);
            next_dst_.advance(height);
        }
        for (const Vec row : transpose(b_, vectors, height)) {
            store(dst, row, {together > 1 ? s32 : kernel_.conversion.to, width});
            // The hardware does not follow so many streams of stores.
            if (width == b_.lanes() && kernel_.dst_lines == 0 && !kernel_.streams)
                b_.prefetch({dst.base, ahead.dst, 0}, 1);
            dst.base = dst.base + rows_.dst;
        }
    }

    // It has more vectors than there are registers. So the squares of quads are transposed into a
    // buffer, and from there the quads themselves.
    void packed_square(Pointers at, Int buffer, int height, int width) {
        const int together = kernel_.per_lane();
        const int quad = 4 * together;
        const Index vector = b_.vector_bytes();
        const IntVariable src = b_.variable(at.src);
        walk(b_, {0, buffer}, {width / quad, 0, quad * vector}, [&](Pointers group) {
            std::vector<Vec> columns(quad);
            for (Vec& column : columns) {
                if (kernel_.streams) b_.prefetch({src, 2 * cache_line}, 2);
                column = b_.load(src, {s32, height / together});
                src += columns_.src;
            }
            next_src_.advance(quad);
            weave_quads(b_, columns, 4 / together);
            for (int i = 0; i < quad; ++i) b_.store({group.dst, i * vector}, columns[i]);
        });
        const Int band = rows_.dst * quad;
        const int at_once = 4;
        walk(b_, {buffer, at.dst}, {quad, vector, rows_.dst}, {at_once}, [&](Pointers first, int) {
            for (int i = 0; i < at_once; ++i, first.dst = first.dst + rows_.dst) {
                std::vector<Vec> rows(b_.lanes() / 4);
                for (int j = 0; j < width / quad; ++j)
                    rows[j] = b_.load({first.src, (j * quad + i) * vector});
                weave(b_, rows, quad_bytes);
                Int dst = first.dst;
                for (int j = 0; j < height / quad; ++j, dst = dst + band)
                    store(dst, rows[j], {s32, width / together});
            }
            next_dst_.advance(at_once * height / quad);
        });
    }

    Builder& b_;
    const CopyKernel& kernel_;
    Pointers plane_;
    Walk rows_;
    Walk columns_;
    Lookahead next_src_;
    Lookahead next_dst_;
};

// So many lanes, which hold an element each, or are words of several that stay as they are.
void copy_vector(Builder& b, const CopyKernel& kernel, Address src, Address dst,
                 const Walk& columns, int count, bool in_words) {
    const auto& [from, to] = kernel.conversion;
    Vec value;
    if (from) {
        value = in_words ? b.load(src, {s32, count})
                         : convert(b, b.gather(src, columns.src, {*from, count}), *from, to);
    }
    if (kernel.streams && count == b.lanes() && (in_words || bytes_of(to) == 4))
        return b.stream(dst, value);
    in_words ? b.store(dst, value, {s32, count}) : b.scatter(dst, columns.dst, value, {to, count});
}

void copy_rows(Builder& b, const CopyKernel& kernel, Pointers plane, Walk rows, Walk columns) {
    const std::optional<DataType> from = kernel.conversion.from;
    const DataType to = kernel.conversion.to;
    const bool gathered = kernel.source == CopyKernel::Source::gathered;
    if (!gathered) columns.src = from ? bytes_of(*from) : 0;
    if (!kernel.scattered) columns.dst = bytes_of(to);
    const int together = kernel.per_lane();

    // Short runs wait for the caches. Moves of over 256 bits made that a tenth slower on Skylake.
    const bool only_moves = kernel.narrow && from == to && !gathered && !kernel.scattered;
    const int widest = only_moves ? std::min(b.lanes(), 8) : b.lanes();
    const auto copy = [&](Pointers at, int step) {
        const bool takes_lines = step >= b.lanes() * together || (kernel.narrow && together == 1);
        if (kernel.prefetches && !gathered && !kernel.scattered && takes_lines) {
            const Pointers ahead = load_ahead(b);
            // Short runs of src come no sooner for it.
            if (!kernel.narrow) prefetch_run(b, {at.src, ahead.src, 0}, step * columns.src.value());
            if (!kernel.streams)
                prefetch_run(b, {at.dst, ahead.dst, 0}, step * columns.dst.value());
        }
        for (int column = 0; column < step;) {
            const Address src(at.src, columns.src * column, 0);
            const Address dst(at.dst, columns.dst * column, 0);
            const bool in_words = together > 1 && step - column >= together;
            const int count = std::min((step - column) / (in_words ? together : 1), widest);
            copy_vector(b, kernel, src, dst, columns, count, in_words);
            column += in_words ? count * together : count;
        }
    };
    const bool unrolled = !(gathered || kernel.scattered || kernel.narrow);
    const std::vector steps = column_steps(b, kernel, unrolled ? 4 : 1);
    if (kernel.narrow) {
        walk(b, plane, columns, steps, [&](Pointers top, int step) {
            walk(b, top, rows, [&](Pointers at) { copy(at, step); });
        });
    } else {
        walk(b, plane, rows, [&](Pointers row) { walk(b, row, columns, steps, copy); });
    }
}

}  // namespace

Vec convert(Builder& b, Vec x, DataType from, DataType to) {
    if (from == to) return x;
    if (from == s32 && to == bf16) x = rounded_to_odd(b, x);
    if (is_float(from) || is_float(to)) return b.encode(b.decode(x, from), to);
    const Interval given = range_of(from);
    const Interval wanted = range_of(to);
    if (given.begin < wanted.begin) x = b.integer_maximum(x, integer(wanted.begin));
    return given.end > wanted.end ? b.integer_minimum(x, integer(wanted.end - 1)) : x;
}

void prefetch_run(Builder& b, const Address& address, Index bytes) {
    for (Index at = 0; at < bytes; at += cache_line) b.prefetch(address.plus(at), 1);
}

int CopyKernel::per_lane() const {
    const bool unchanged = source == Source::adjacent && !scattered &&
                           conversion.from.value_or(conversion.to) == conversion.to;
    return unchanged || source == Source::transposed ? 32 / bits_of(conversion.to) : 1;
}

std::string CopyKernel::name() const {
    constexpr std::array sources{"copy", "gather", "transpose"};
    constexpr std::array weaves{"", "_woven_src", "_woven_dst"};
    return text("{}{}_{}_to_{}_tail{}x{}{}{}{}{}{}{}{}", sources[static_cast<int>(source)],
                scattered ? "_scatter" : "", conversion.from ? name_of(*conversion.from) : "zeros",
                name_of(conversion.to), row_tail, column_tail, narrow ? "_narrow" : "",
                prefetches ? "" : "_cached", weaves[static_cast<int>(woven)],
                packed ? "_packed" : "", streams ? "_streaming" : "", whole_lines ? "_lines" : "",
                src_lines + dst_lines > 0 ? text("_ahead{}x{}", src_lines, dst_lines) : "");
}

void CopyKernel::generate(Builder& b) const {
    const auto sweep = [&](Sweep Arguments::* field) {
        return load_walk(b, b.argument_address(field));
    };
    const Pointers start{b.argument(&Arguments::src), b.argument(&Arguments::dst)};
    walk(b, start, sweep(&Arguments::planes), [&](Pointers plane) {
        const Walk rows = sweep(&Arguments::rows);
        const Walk columns = sweep(&Arguments::columns);
        if (source != Source::transposed) return copy_rows(b, *this, plane, rows, columns);
        Transposition transposition(b, *this, plane, rows, columns);
        packed ? transposition.packed() : transposition.by_lanes();
    });
}

}  // namespace lanewise::cpu
