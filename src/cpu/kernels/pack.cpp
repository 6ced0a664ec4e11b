#include "cpu/kernels/pack.hpp"

#include "core/text.hpp"
#include "core/types.hpp"

namespace lanewise::cpu {
namespace {

using namespace jit;
using Arguments = PackPanel::Arguments;
using Source = PackPanel::Source;

class PackGenerator {
public:
    PackGenerator(Builder& b, const PackPanel& spec)
        : b_(b),
          spec_(spec),
          k_(spec.atom.k),
          to_(spec.atom.b),
          from_(spec.from.value_or(to_)),
          lane_bytes_(spec.atom.lane_bytes()),
          width_(spec.width > 0 ? spec.width : static_cast<int>(round_up(spec.columns, b.lanes()))),
          group_bytes_(width_ * lane_bytes_),
          src_(b.variable(b.argument(&Arguments::src))),
          dst_(b.variable(b.argument(&Arguments::dst))),
          left_(b.variable(b.argument(&Arguments::count))),
          row_stride_(b.argument(&Arguments::row_stride)),
          column_stride_(spec.source == Source::adjacent_columns
                             ? Int(bytes_of(from_))
                             : b.argument(&Arguments::column_stride)) {}

    void generate() {
        const bool transposes = spec_.source == Source::adjacent_rows;
        if (transposes) transpose_squares();
        if (from_ != to_ || spec_.source == Source::adjacent_columns) {
            each_block(k_, [&] { combine_rows(k_); });
            for (int rows = 1; rows < k_; ++rows)
                b_.when(left_ == rows, [&] { combine_rows(rows); });
        } else if (transposes || k_ == 1) {
            each_block(k_, [&] { move_groups(); });
            if (k_ > 1) b_.when(left_ > 0, [&] { move_elements(left_); });
        } else {
            b_.loop(left_ > 0, [&] {
                move_elements(b_.scalar_minimum(left_, k_));
                advance(k_);
            });
        }
    }

private:
    void each_block(int rows, const Builder::Body& body) {
        b_.loop(left_ >= rows, [&] {
            body();
            advance(rows);
        });
    }

    // The last square ends with the last whole group, and so may overlap the one before it.
    void transpose_squares() {
        const int rows = b_.lanes() * (from_ == to_ ? k_ : 1);
        b_.loop(left_ >= rows, [&] {
            transpose_rows();
            const Int groups = (left_ - rows) >> std::countr_zero(static_cast<unsigned>(k_));
            const IntVariable step = b_.variable(b_.scalar_minimum(groups, rows / k_));
            b_.when(step == 0, [&] { step.set(rows / k_); });
            src_ += step * bytes_for(k_, from_);
            dst_ += step * group_bytes_;
            left_ -= step * k_;
        });
    }

    void advance(int rows) {
        src_ += spec_.source == Source::adjacent_rows ? bytes_for(rows, from_) : row_stride_ * rows;
        dst_ += rows / k_ * group_bytes_;
        left_ -= rows;
    }

    [[nodiscard]] int columns_from(int column) const {
        return std::min(b_.lanes(), spec_.columns - column);
    }

    // Stores the lanes of one group of a vector of columns, and behind the last one zeros.
    void store(Index group, int column, Vec lanes) {
        const int end = column + b_.lanes() < spec_.columns ? column + 1 : width_;
        for (; column < end; column += b_.lanes(), lanes = 0.0F) {
            b_.store({dst_, group * group_bytes_ + column * lane_bytes_}, lanes,
                     {k_ == 1 ? to_ : s32, std::min(b_.lanes(), width_ - column)});
        }
    }

    // Zero-extended elements of the panel's type.
    Vec read(Address first, Int stride, int count) {
        if (is_int4(from_)) return b_.load(first, {u4, count});
        if (from_ == to_) return b_.gather(first, stride, {to_ == s8 ? u8 : to_, count});
        const Vec elements = b_.encode(b_.gather_f32(first, stride, {from_, count}), to_);
        return to_ == s8 ? b_.bit_and(elements, Vec::from_bits(0xFF)) : elements;
    }

    // Each lane gets its element of each row, the first in the lowest bits.
    Vec interleave(std::span<const Vec> rows) {
        Vec group = rows.front();
        for (int row = 1; row < std::ssize(rows); ++row) {
            group = b_.bit_or(group, b_.shift_left(rows[row], row * bits_of(to_)));
        }
        return group;
    }

    void combine_rows(int count) {
        std::vector<Int> starts{src_};
        while (std::ssize(starts) < count) starts.push_back(starts.back() + row_stride_);
        for (int column = 0; column < spec_.columns; column += b_.lanes()) {
            const Int offset = is_int4(from_) ? column / 2 : column_stride_ * column;
            std::vector<Vec> rows(count);
            for (int row = 0; row < count; ++row) {
                rows[row] = read({starts[row], offset, 0}, column_stride_, columns_from(column));
            }
            store(0, column, interleave(rows));
        }
    }

    // Squares are transposed in registers: of whole groups, or of elements that are converted.
    void transpose_rows() {
        const bool whole = from_ == to_ && k_ > 1;
        const int together = whole ? 1 : k_;
        Int source = src_;
        for (int column = 0; column < spec_.columns; column += b_.lanes()) {
            std::vector<Vec> square(b_.lanes());
            for (int i = 0; i < columns_from(column); ++i, source = source + column_stride_) {
                square[i] = whole ? b_.load(source) : read(source, bytes_of(from_), b_.lanes());
            }
            b_.transpose(square);
            for (int row = 0; row < b_.lanes(); row += together) {
                store(row / together, column, interleave(std::span(square).subspan(row, together)));
            }
        }
    }

    // Moves so many bytes of each column. A gathered vector would wait for its lanes to pass
    // through memory.
    void move(Int source, Int target, Index bytes) {
        const auto size = static_cast<int>(bytes);
        for (Index column = 0; column < spec_.columns; ++column, source = source + column_stride_) {
            b_.store_scalar({target, column * lane_bytes_}, b_.load_scalar(source, size), size);
        }
    }

    void move_groups() {
        if (spec_.columns < width_) store(0, spec_.columns / b_.lanes() * b_.lanes(), 0.0F);
        move(src_, dst_, lane_bytes_);
    }

    // Elements of 4 bits go in pairs, so an odd K brings along what follows it in its byte.
    void move_elements(Int rows) {
        const bool pairs = is_int4(to_);
        const Index bytes = bytes_for(1, to_);
        for (int column = 0; column < spec_.columns; column += b_.lanes()) store(0, column, 0.0F);
        const IntVariable source = b_.variable(src_);
        const IntVariable target = b_.variable(dst_);
        b_.repeat(pairs ? (rows + 1) >> 1 : rows, [&] {
            move(source, target, bytes);
            source += pairs ? bytes : row_stride_;
            target += bytes;
        });
    }

    Builder& b_;
    const PackPanel& spec_;
    int k_;
    DataType to_;
    DataType from_;
    Index lane_bytes_;
    int width_;
    Index group_bytes_;
    IntVariable src_;
    IntVariable dst_;
    IntVariable left_;
    Int row_stride_;
    Int column_stride_;
};

}  // namespace

std::string PackPanel::name() const {
    constexpr std::array sources{"plain", "transposed", "strided"};
    return text("pack {}{} columns of {} in groups of {} from {} {}", columns,
                width > 0 ? text("/{}", width) : "", name_of(atom.b), atom.k,
                sources[static_cast<int>(source)], name_of(from.value_or(atom.b)));
}

void PackPanel::generate(Builder& b) const { PackGenerator(b, *this).generate(); }

}  // namespace lanewise::cpu
