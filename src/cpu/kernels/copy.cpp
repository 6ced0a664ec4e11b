#include "cpu/kernels/copy.hpp"

#include <array>

#include "core/text.hpp"
#include "core/types.hpp"
#include "cpu/kernels/walk.hpp"

namespace lanewise::cpu {

using jit::Builder;
using jit::Vec;

namespace {

Vec integer(std::int64_t value) { return Vec::from_bits(static_cast<std::uint32_t>(value)); }

// The low byte of each lane becomes x, clamped to the 256 values from `lowest` on.
Vec saturate_to_byte(Builder& b, Vec x, int lowest) {
    constexpr std::int64_t sign = std::int64_t{1} << 31;
    const auto plus = [&](Vec value, std::int64_t n) { return b.integer_add(value, integer(n)); };
    const auto any_negative = [&](Vec p, Vec q) { return b.shift_right(b.bit_or(p, q), 31); };
    // The height above `lowest`, unsigned, or 0. Adding `sign` flips the sign bit.
    const Vec height =
        b.bit_and(plus(x, -lowest), any_negative(plus(x, sign), plus(x, sign - lowest)));
    return plus(b.bit_or(height, any_negative(height, plus(height, sign - 256))), lowest);
}

Vec convert(Builder& b, Vec x, DataType from, DataType to) {
    if (from == to) return x;
    if (is_float(from) || is_float(to)) return b.encode(b.decode(x, from), to);
    return to == s32 ? x : saturate_to_byte(b, x, to == s8 ? -128 : 0);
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

void copy_squares(Builder& b, const CopyKernel& kernel, Pointers plane, Walk rows, Walk columns) {
    const DataType from = *kernel.conversion.from;
    const DataType to = kernel.conversion.to;
    rows.src = bytes_of(from);
    columns.dst = bytes_of(to);
    walk(b, plane, rows, {b.lanes(), kernel.row_tail, 1}, [&](Pointers band, int height) {
        walk(b, band, columns, {b.lanes(), kernel.column_tail, 1}, [&](Pointers at, int width) {
            std::vector<Vec> vectors;
            for (int column = 0; column < width; ++column, at.src = at.src + columns.src) {
                vectors.push_back(b.load(at.src, {from, height}));
            }
            for (const Vec row : transpose(b, vectors, height)) {
                b.store(at.dst, convert(b, row, from, to), {to, width});
                // The hardware does not follow so many streams of stores.
                if (width == b.lanes()) b.prefetch({at.dst, 2 * cache_line}, 1);
                at.dst = at.dst + rows.dst;
            }
        });
    });
}

void copy_rows(Builder& b, const CopyKernel& kernel, Pointers plane, Walk rows, Walk columns) {
    const std::optional<DataType> from = kernel.conversion.from;
    const DataType to = kernel.conversion.to;
    const bool gathered = kernel.source == CopyKernel::Source::gathered;
    if (!gathered) columns.src = from ? bytes_of(*from) : 0;
    if (!kernel.scattered) columns.dst = bytes_of(to);
    const auto copy = [&](Pointers at, int step) {
        const int count = std::min(step, b.lanes());
        for (int column = 0; column < step; column += count) {
            Vec value;
            if (from) {
                const jit::Address src(at.src, columns.src * column, 0);
                value = convert(b, b.gather(src, columns.src, {*from, count}), *from, to);
            }
            b.scatter({at.dst, columns.dst * column, 0}, columns.dst, value, {to, count});
        }
    };
    const bool unrolled = !(gathered || kernel.scattered || kernel.narrow);
    const std::vector steps{unrolled ? 4 * b.lanes() : 0, b.lanes(), kernel.column_tail, 1};
    if (kernel.narrow) {
        walk(b, plane, columns, steps, [&](Pointers top, int step) {
            walk(b, top, rows, [&](Pointers at) { copy(at, step); });
        });
    } else {
        walk(b, plane, rows, [&](Pointers row) { walk(b, row, columns, steps, copy); });
    }
}

}  // namespace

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
