#include "cpu/kernels/pack.hpp"

#include "core/text.hpp"

namespace lanewise::cpu {
namespace {

using namespace jit;
using Arguments = PackPanel::Arguments;

class PackGenerator {
public:
    PackGenerator(Builder& b, const PackPanel& spec)
        : b_(b),
          spec_(spec),
          src_(b.variable(b.argument(&Arguments::src))),
          dst_(b.variable(b.argument(&Arguments::dst))),
          left_(b.variable(b.argument(&Arguments::count))),
          row_stride_(b.argument(&Arguments::row_stride)),
          column_stride_(spec.source == PackPanel::Source::adjacent_columns
                             ? Int(bytes_of(spec.atom.b))
                             : b.argument(&Arguments::column_stride)),
          group_bytes_(round_up(spec.columns, b.lanes()) * 4) {}

    void generate() {
        const int k = spec_.atom.k;
        if (spec_.source == PackPanel::Source::adjacent_rows && k == 1) {
            b_.loop(left_ >= b_.lanes(), [&] {
                transpose_rows();
                advance(b_.lanes());
            });
        }
        b_.loop(left_ >= k, [&] {
            copy_group(k);
            advance(k);
        });
        for (int rows = 1; rows < k; ++rows) b_.when(left_ == rows, [&] { copy_group(rows); });
    }

private:
    void advance(int rows) {
        src_ += row_stride_ * rows;
        dst_ += rows / spec_.atom.k * group_bytes_;
        left_ -= rows;
    }

    // Each lane gets `rows` elements of its column, the first in the lowest bits.
    void copy_group(int rows) {
        if (spec_.atom.k == 1 && spec_.source != PackPanel::Source::adjacent_columns) {
            copy_elements();
            return;
        }
        const int bits = 32 / spec_.atom.k;
        for (int column = 0; column < spec_.columns; column += b_.lanes()) {
            const Elements elements{spec_.atom.b, std::min(b_.lanes(), spec_.columns - column)};
            Vec group;
            for (int row = 0; row < rows; ++row) {
                const Address first(src_ + row_stride_ * row, column_stride_ * column, 0);
                Vec part = b_.gather(first, column_stride_, elements);
                if (bits < 32) part = b_.bit_and(part, Vec::from_bits((1U << bits) - 1));
                group = row == 0 ? part : b_.bit_or(group, b_.shift_left(part, row * bits));
            }
            b_.store({dst_, Index{column} * 4}, group);
        }
    }

    // A gathered vector would wait for its lanes to pass through memory.
    void copy_elements() {
        if (spec_.columns % b_.lanes() != 0)
            b_.store({dst_, group_bytes_ - b_.vector_bytes()}, 0.0F);
        Int source = src_;
        for (Index column = 0; column < spec_.columns; ++column, source = source + column_stride_) {
            b_.store_scalar({dst_, column * 4}, b_.load_scalar(source, 4), 4);
        }
    }

    // A vector's length of rows, as squares that are transposed in registers.
    void transpose_rows() {
        Int source = src_;
        for (int column = 0; column < spec_.columns; column += b_.lanes()) {
            std::vector<Vec> square(b_.lanes());
            for (int i = 0; i < std::min(b_.lanes(), spec_.columns - column); ++i) {
                square[i] = b_.load(source);
                source = source + column_stride_;
            }
            b_.transpose(square);
            for (int row = 0; row < b_.lanes(); ++row) {
                b_.store({dst_, row * group_bytes_ + Index{column} * 4}, square[row]);
            }
        }
    }

    Builder& b_;
    const PackPanel& spec_;
    IntVariable src_;
    IntVariable dst_;
    IntVariable left_;
    Int row_stride_;
    Int column_stride_;
    Index group_bytes_;
};

}  // namespace

std::string PackPanel::name() const {
    constexpr std::array sources{"plain", "transposed", "strided"};
    return text("pack {} columns of {} in groups of {} from {}", columns, name_of(atom.b), atom.k,
                sources[static_cast<int>(source)]);
}

void PackPanel::generate(Builder& b) const { PackGenerator(b, *this).generate(); }

}  // namespace lanewise::cpu
