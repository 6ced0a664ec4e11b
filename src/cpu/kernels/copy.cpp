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

// Narrow elements fill their lanes before the shuffles, which thus move whole vectors of them.
void copy_squares(Builder& b, const CopyKernel& kernel, Pointers plane, Walk rows, Walk columns) {
    const DataType to = kernel.conversion.to;
    rows.src = bytes_of(*kernel.conversion.from);
    columns.dst = bytes_of(to);
    const auto copy = [&](jit::Int& src, jit::Address dst, int height, int width, int together) {
        std::vector<Vec> vectors(width);
        for (Vec& vector : vectors) {
            vector = load_columns(b, kernel.conversion, src, columns.src, height, together);
        }
        for (const Vec row : transpose(b, vectors, height)) {
            b.store(dst, row, {together > 1 ? s32 : to, width});
            // The hardware does not follow so many streams of stores.
            if (width == b.lanes()) b.prefetch(dst.plus(2 * cache_line), 1);
            dst.base = dst.base + rows.dst;
        }
    };
    const int together = kernel.per_lane();
    walk(b, plane, rows, {b.lanes(), kernel.row_tail, 1}, [&](Pointers band, int height) {
        walk(b, band, columns, column_steps(b, kernel, 1), [&](Pointers at, int width) {
            const int lanes = width / together;
            if (lanes > 0) copy(at.src, at.dst, height, lanes, together);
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

int CopyKernel::per_lane() const {
    const bool unchanged = source == Source::adjacent && !scattered &&
                           conversion.from.value_or(conversion.to) == conversion.to;
    return unchanged || source == Source::transposed ? 32 / bits_of(conversion.to) : 1;
}

std::string CopyKernel::name() const {
    constexpr std::array sources{"copy", "gather", "transpose"};
    return text("{}{}_{}_to_{}_tail{}x{}{}", sources[static_cast<int>(source)],
                scattered ? "_scatter" : "", conversion.from ? name_of(*conversion.from) : "zeros",
                name_of(conversion.to), row_tail, column_tail, narrow ? "_narrow" : "");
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
