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
          prefetcher_(b, spec.lookahead, b.argument_address(&Arguments::ahead)) {}

    void generate() {
        const std::vector<Vec> sums = sum_columns(0, b_.lanes());
        Int totals = b_.argument(&Arguments::totals);
        for (const Vec& sum : sums) {
            b_.store(totals, b_.load(totals) + sum);
            totals = totals + b_.argument(&Arguments::totals_stride);
        }
        prefetcher_.save();
    }

private:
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
            low[row] = even + b_.interleave_odd(low[row], high[row], half);
        }
        return low;
    }

    // Takes the next columns along the whole run.
    void multiply(int count) {
        std::vector<IntVariable> columns;
        sums_.clear();
        for (int i = 0; i < count; ++i) {
            columns.push_back(b_.variable(column_));
            column_ = column_ + b_.argument(&Arguments::weights_stride);
            for (int row = 0; row < spec_.rows; ++row) sums_.push_back(b_.vector_variable(0.0F));
        }
        const IntVariable src = b_.variable(b_.argument(&Arguments::src));
        const auto step = [&](int elements) {
            std::vector<Vec> weights(count);
            for (int i = 0; i < count; ++i)
                weights[i] = b_.load_f32(columns[i], {spec_.type, elements});
            for (int row = 0; row < spec_.rows; ++row) {
                const Vec x = b_.load({src, row * spec_.src.stride()});
                for (int i = 0; i < count; ++i) {
                    const VecVariable& sum = sums_[i * spec_.rows + row];
                    sum.set(b_.fma(x, weights[i], sum));
                }
            }
        };
        const IntVariable left = b_.variable(
            b_.load_scalar(Builder::member(b_.argument(&Arguments::runs), &Run::count)));
        b_.loop(left >= b_.lanes(), [&] {
            step(b_.lanes());
            prefetcher_.turn();
            for (const IntVariable& column : columns) column += b_.lanes() * bytes_of(spec_.type);
            src += b_.vector_bytes();
            left -= b_.lanes();
        });
        if (spec_.tail > 0) b_.when(left > 0, [&] { step(spec_.tail); });
    }

    Builder& b_;
    const Dots& spec_;
    Int column_;
    Prefetcher prefetcher_;
    std::vector<VecVariable> sums_;  // By column and row.
};

}  // namespace

std::string Dots::name() const {
    return text("dots {}x{} of {} by {} tail {} {}", rows, columns, src.capacity, name_of(type),
                tail, lookahead.name());
}

void Dots::generate(Builder& b) const { DotsGenerator(b, *this).generate(); }

}  // namespace lanewise::cpu
