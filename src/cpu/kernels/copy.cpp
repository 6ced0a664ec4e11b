#include "cpu/kernels/copy.hpp"

#include <array>

#include "core/text.hpp"
#include "core/types.hpp"
#include "cpu/kernels/walk.hpp"

namespace lanewise::cpu {

using jit::Builder;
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
    const jit::Address ahead = b.argument_address(&CopyKernel::Arguments::ahead);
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
Vec load_columns(Builder& b, const Conversion& conversion, jit::Int& src, jit::Int stride,
                 int height, int together) {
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

// Moves `count` whole vectors. Taken as one list, element i of them comes from element `origin(i)`.
void copy_permuted(Builder& b, const Conversion& conversion, Pointers at, Walk step, int count,
                   const std::function<int(int)>& origin) {
    const int lanes = b.lanes();
    std::vector<Vec> given(count);
    for (Vec& vector : given) {
        vector = convert(b, b.load(at.src, {*conversion.from}), *conversion.from, conversion.to);
        at.src = at.src + step.src;
    }
    for (int first = 0; first < count * lanes; first += lanes, at.dst = at.dst + step.dst) {
        const Vec places = b.table([&](int lane) { return origin(first + lane) % lanes; });
        Vec result;
        for (int i = 0; i < count; ++i) {
            const Vec taken =
                b.table([&](int lane) { return origin(first + lane) / lanes == i ? ~0U : 0; });
            const Vec part = b.bit_and(b.permute(given[i], places), taken);
            result = i == 0 ? part : b.bit_or(result, part);
        }
        b.store(at.dst, result, {conversion.to});
    }
}

// Copies a block of a woven tensor, if it fills whole vectors.
bool copy_woven(Builder& b, const CopyKernel& kernel, Pointers at, const Walk& rows,
                const Walk& columns, int height, int width) {
    const int lanes = b.lanes();
    if (kernel.woven == CopyKernel::Woven::dst && height == lanes && width == kernel.column_tail) {
        copy_permuted(b, kernel.conversion, at, {0, columns.src, columns.dst * lanes}, width,
                      [&](int i) { return i % width * lanes + i / width; });
        return true;
    }
    if (kernel.woven != CopyKernel::Woven::src || height != kernel.row_tail || width % lanes != 0)
        return false;
    for (Index column = 0; column < width; column += lanes) {
        const Pointers from{at.src + rows.src * (column * height), at.dst + columns.dst * column};
        copy_permuted(b, kernel.conversion, from, {0, rows.src * lanes, rows.dst}, height,
                      [&](int i) { return i % lanes * height + i / lanes; });
    }
    return true;
}

// Prefetches a block in the order of its memory, which the hardware can then follow too. The
// squares of a transposition hop from run to run, and would wait for each line.
class Lookahead {
public:
    Lookahead(Builder& b, jit::Int first, jit::Int stride, int lines)
        : b_(b), run_(b.variable(first)), stride_(stride), lines_(lines) {}

    // At least as much as a square holds.
    void advance() const {
        const Index square = b_.lanes() * b_.vector_bytes();
        for (Index done = 0; lines_ > 0 && done < square; done += lines_ * cache_line) {
            for (int line = 0; line < lines_; ++line) b_.prefetch({run_, line * cache_line}, 2);
            run_ += stride_;
        }
    }

private:
    Builder& b_;
    jit::IntVariable run_;
    jit::Int stride_;
    int lines_;
};

// Narrow elements fill their lanes before the shuffles, which thus move whole vectors of them.
void copy_squares(Builder& b, const CopyKernel& kernel, Pointers plane, Walk rows, Walk columns) {
    const DataType to = kernel.conversion.to;
    rows.src = bytes_of(*kernel.conversion.from);
    columns.dst = bytes_of(to);
    const auto copy = [&](jit::Int& src, jit::Address dst, int height, int width, int together) {
        std::vector<Vec> vectors(width);
        const Pointers ahead = load_ahead(b);
        for (Vec& vector : vectors) {
            const bool is_bound_by_loads =
                together == 1 && rows.src.value() == 4 && height == b.lanes();
            if (is_bound_by_loads && kernel.src_lines == 0) b.prefetch({src, ahead.src, 0}, 1);
            vector = load_columns(b, kernel.conversion, src, columns.src, height, together);
        }
        for (const Vec row : transpose(b, vectors, height)) {
            b.store(dst, row, {together > 1 ? s32 : to, width});
            // The hardware does not follow so many streams of stores.
            if (width == b.lanes() && kernel.dst_lines == 0)
                b.prefetch({dst.base, ahead.dst, 0}, 1);
            dst.base = dst.base + rows.dst;
        }
    };
    const int together = kernel.per_lane();
    const Lookahead next_src(b, plane.src + load_ahead(b).src, columns.src, kernel.src_lines);
    const Lookahead next_dst(b, plane.dst + load_ahead(b).dst, rows.dst, kernel.dst_lines);
    walk(b, plane, rows, {b.lanes(), kernel.row_tail, 1}, [&](Pointers band, int height) {
        walk(b, band, columns, column_steps(b, kernel, 1), [&](Pointers at, int width) {
            if (copy_woven(b, kernel, at, rows, columns, height, width)) return;
            const int lanes = width / together;
            const bool is_whole = height == b.lanes() && lanes == b.lanes();
            if (is_whole) next_src.advance();
            if (lanes > 0) copy(at.src, at.dst, height, lanes, together);
            if (is_whole) next_dst.advance();
            if (width % together > 0)
                copy(at.src, {at.dst, Index{4} * lanes}, height, width % together, 1);
        });
    });
}

void copy_rows(Builder& b, const CopyKernel& kernel, Pointers plane, Walk rows, Walk columns) {
    const std::optional<DataType> from = kernel.conversion.from;
    const DataType to = kernel.conversion.to;
    const bool gathered = kernel.source == CopyKernel::Source::gathered;
    if (!gathered) columns.src = from ? bytes_of(*from) : 0;
    if (!kernel.scattered) columns.dst = bytes_of(to);
    const int together = kernel.per_lane();
    const auto copy = [&](Pointers at, int step) {
        if (!gathered && !kernel.scattered && step >= b.lanes() * together) {
            const Pointers ahead = load_ahead(b);
            prefetch_run(b, {at.src, ahead.src, 0}, step * columns.src.value());
            prefetch_run(b, {at.dst, ahead.dst, 0}, step * columns.dst.value());
        }
        for (int column = 0; column < step;) {
            const jit::Address src(at.src, columns.src * column, 0);
            const jit::Address dst(at.dst, columns.dst * column, 0);
            const bool in_words = together > 1 && step - column >= together;
            const int count = std::min((step - column) / (in_words ? together : 1), b.lanes());
            Vec value;
            if (in_words) {
                if (from) value = b.load(src, {s32, count});
                b.store(dst, value, {s32, count});
            } else {
                if (from) value = convert(b, b.gather(src, columns.src, {*from, count}), *from, to);
                b.scatter(dst, columns.dst, value, {to, count});
            }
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

void prefetch_run(Builder& b, const jit::Address& address, Index bytes) {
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
    return text("{}{}_{}_to_{}_tail{}x{}{}{}{}", sources[static_cast<int>(source)],
                scattered ? "_scatter" : "", conversion.from ? name_of(*conversion.from) : "zeros",
                name_of(conversion.to), row_tail, column_tail, narrow ? "_narrow" : "",
                weaves[static_cast<int>(woven)],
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
        (source == Source::transposed ? copy_squares : copy_rows)(b, *this, plane, rows, columns);
    });
}

}  // namespace lanewise::cpu
