#include "core/text.hpp"
#include "cpu/kernels/gemv.hpp"

namespace lanewise::cpu {
namespace {

using namespace jit;
using Arguments = Dots::Arguments;

class DotsGenerator {
public:
    DotsGenerator(Builder& b, const Dots& spec)
        : b_(b),
          spec_(spec),
          column_(b.argument(&Arguments::weights)),
          step_bytes_(spec.bytes ? b.vector_bytes() : b.lanes() * bytes_of(spec.type)) {
        const Int count = b.load_scalar(Builder::member(b.argument(&Arguments::runs), &Run::count));
        last_ = count * bytes_of(spec.type) - step_bytes_;
    }

    void generate() {
        const std::vector<Vec> sums = sum_columns(0, b_.lanes());
        Int totals = b_.argument(&Arguments::totals);
        for (const Vec& sum : sums) {
            b_.store(totals, add(b_.load(totals), sum));
            totals = totals + b_.argument(&Arguments::totals_stride);
        }
    }

private:
    Vec add(Vec x, Vec y) { return spec_.bytes ? b_.integer_add(x, y) : x + y; }

    // For each row, a vector whose lane i holds a part of the sum of column first + i % count.
    std::vector<Vec> sum_columns(int first, int count) {
        if (first >= spec_.columns) return std::vector<Vec>(spec_.rows);
        if (count == Dots::together) multiply(std::min(count, spec_.columns - first));
        if (count == 1) {
            const auto column = sums_.begin() + Index{first % Dots::together} * spec_.rows;
            return {column, column + spec_.rows};
        }
        const int half = count / 2;
        std::vector<Vec> low = sum_columns(first, half);
        const std::vector<Vec> high = sum_columns(first + half, half);
        for (int row = 0; row < spec_.rows; ++row) {
            const Vec even = b_.interleave_even(low[row], high[row], half);
            low[row] = add(even, b_.interleave_odd(low[row], high[row], half));
        }
        return low;
    }

    // Takes the next columns along the whole run.
    void multiply(int count) {
        std::vector<Int> columns;
        sums_.clear();
        for (int i = 0; i < count; ++i) {
            columns.push_back(column_);
            column_ = column_ + b_.argument(&Arguments::weights_stride);
            for (int row = 0; row < spec_.rows; ++row) sums_.push_back(b_.vector_variable(0.0F));
        }
        const IntVariable src = b_.variable(b_.argument(&Arguments::src));
        const IntVariable offset = b_.variable(0);
        const DotAtom& atom = spec_.bytes ? *spec_.bytes : *b_.target().atom(f32, f32);
        const auto step = [&](int lanes) {
            for (int part = 0; part < atom.parts; ++part) {
                std::vector<Vec> weights;
                for (const Int& column : columns) {
                    const Address at(column, offset, 0);
                    weights.push_back(spec_.bytes
                                          ? b_.dot_part_b(atom, b_.load(at, {s32, lanes}), part)
                                          : b_.load_f32(at, {spec_.type, lanes}));
                }
                for (int row = 0; row < spec_.rows; ++row) {
                    const Vec x =
                        b_.dot_part_a(atom, b_.load({src, row * spec_.src.stride()}), part);
                    for (int i = 0; i < count; ++i)
                        b_.dot(atom, sums_[i * spec_.rows + row], x, weights[i]);
                }
            }
        };
        const Int lead = spec_.columns_ahead == 0
                             ? 8 * cache_line
                             : b_.argument(&Arguments::weights_stride) * spec_.columns_ahead;
        b_.loop(offset <= last_, [&] {
            step(b_.lanes());
            const Int ahead = offset + lead;
            for (const Int& column : columns) b_.prefetch({column, ahead, 0}, 1);
            offset += step_bytes_;
            src += b_.vector_bytes();
        });
        if (spec_.tail > 0) b_.when(offset < last_ + step_bytes_, [&] { step(spec_.tail); });
    }

    Builder& b_;
    const Dots& spec_;
    Int column_;
    Index step_bytes_;
    Int last_;                       // The last offset into a column at which a whole step fits.
    std::vector<VecVariable> sums_;  // By column and row.
};

}  // namespace

int Dots::best_ahead(Index column_bytes) {
    constexpr Index in_time = 2048;  // Bytes.
    constexpr Index longest = 2048;  // Two passes of longer ones crowd L1.
    constexpr int most = 32;
    int columns = together;
    while (columns < most && columns * column_bytes < in_time) columns *= 2;
    return column_bytes > longest ? 0 : columns;
}

std::string Dots::name() const {
    return text("dots {}x{} of {} by {} tail {} ahead {}", rows, columns, src.capacity,
                bytes ? bytes->name() : std::string(name_of(type)), tail, columns_ahead);
}

void Dots::generate(Builder& b) const { DotsGenerator(b, *this).generate(); }

}  // namespace lanewise::cpu
