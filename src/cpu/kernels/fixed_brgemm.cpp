#include "cpu/kernels/fixed_brgemm.hpp"

#include <limits>

#include "core/text.hpp"
#include "cpu/kernels/dot_tile.hpp"

namespace lanewise::cpu {
namespace {

using namespace jit;
using Arguments = FixedBrgemm::Arguments;
using Batch = microkernel::Brgemm::Batch;

// An atom that flips A gets one more row, of zeros, whose sums are what the flip adds to each
// row's.
int extra_rows(const DotAtom& atom) { return atom.flip_a ? 1 : 0; }

// Enough sums in flight to keep the pipes full.
int sets_for(const FixedBrgemm& spec, const Target& target, Index sums) {
    const auto wanted = static_cast<Index>(target.core.multiply_adds * target.core.latency);
    const Index room = (target.vector_registers - spec.atom.temporaries) / 2 / sums;
    const Index sets =
        std::min({ceil_div(wanted, sums), room, spec.k / spec.atom.k / DotTile::quad});
    return sets >= 4 ? 4 : static_cast<int>(std::clamp<Index>(sets, 1, 2));
}

// Cuts `total` into the fewest parts of at most `most`, of two sizes, and generates a loop for
// each.
void for_each_part(Builder& b, Index total, Index most, const std::function<void(Int, int)>& body) {
    if (total == 0) return;
    const Index parts = ceil_div(total, most);
    const Index size = total / parts;
    const Index boundary = total % parts * (size + 1);
    for (const Interval run : {Interval{0, boundary}, Interval{boundary, total}}) {
        const auto step = static_cast<int>(run.end == total ? size : size + 1);
        if (run.size() == step) body(run.begin, step);
        if (run.size() <= step) continue;
        const IntVariable first = b.variable(run.begin);
        b.loop(first < run.end, [&] {
            body(first, step);
            first += step;
        });
    }
}

class TileGenerator {
public:
    TileGenerator(Builder& b, const FixedBrgemm& spec, Int zeros, Int row, int rows, Int column,
                  int columns)
        : b_(b),
          spec_(spec),
          atom_(spec.atom),
          zeros_(zeros),
          row_(row),
          column_(column),
          rows_(rows),
          columns_(columns),
          vectors_(static_cast<int>(ceil_div(columns, b.lanes()))) {}

    void generate() {
        const int all_rows = rows_ + extra_rows(atom_);
        const Int c = b_.argument(&Arguments::c) + row_ * spec_.c_row + column_ * 4;
        const auto in_c = [&](int row, int v) {
            return Address(c, row * spec_.c_row + v * b_.vector_bytes());
        };
        DotTile tile(b_, atom_, all_rows, vectors_,
                     sets_for(spec_, b_.target(), Index{all_rows} * vectors_), [&](int row, int v) {
                         return spec_.accumulate && row < rows_
                                    ? b_.load(in_c(row, v), {f32, lanes(v)})
                                    : 0.0F;
                     });
        sum_batch(tile);
        tile.merge_sets();

        std::vector<Vec> values;
        for (int i = 0; i < rows_ * vectors_; ++i) {
            Vec value = tile.sum(i / vectors_, i % vectors_);
            if (atom_.flip_a) value = b_.integer_subtract(value, tile.sum(rows_, i % vectors_));
            if (!spec_.epilogue)
                b_.store(in_c(i / vectors_, i % vectors_), value, {f32, lanes(i % vectors_)});
            values.push_back(value);
        }
        if (!spec_.epilogue) return;
        const Address views = b_.argument_address(&FixedBrgemm::ArgumentsWithViews::views);
        const auto row_offset = [&](int, Address record, int row) {
            return (row_ + row) * b_.load_scalar(Builder::member(record, &View::row_stride));
        };
        spec_.epilogue->generate(
            b_, {rows_, columns_, values, views.base + views.offset, column_, row_offset});
    }

private:
    [[nodiscard]] int lanes(int v) const { return std::min(b_.lanes(), columns_ - v * b_.lanes()); }

    // Addresses are offsets from nowhere.
    void sum_batch(DotTile& tile) {
        const auto origin = [&](const void* Arguments::* matrix) {
            return spec_.batch == Batch::addresses ? Int(0) : b_.argument(matrix);
        };
        const Int a = origin(&Arguments::a) + row_ * spec_.a_row;
        const Int b = origin(&Arguments::b) + column_ * atom_.lane_bytes();
        const Int count = b_.argument(&Arguments::count);
        if (spec_.batch == Batch::stride) {
            const IntVariable next_a = b_.variable(a);
            const IntVariable next_b = b_.variable(b);
            b_.repeat(count, [&] {
                multiply(tile, next_a, next_b);
                next_a += spec_.a_stride;
                next_b += spec_.b_stride;
            });
            return;
        }
        const IntVariable pair =
            b_.variable(spec_.batch == Batch::offsets ? b_.argument(&Arguments::offsets)
                                                      : b_.argument(&Arguments::addresses));
        b_.repeat(count, [&] {
            multiply(tile, a + b_.load_scalar(pair), b + b_.load_scalar({pair, 8}));
            pair += 16;
        });
    }

    void multiply(DotTile& tile, Int a, Int b) {
        constexpr Index most_unrolled = 400;  // Products.
        constexpr Index turn = DotTile::quad;
        const Index a_step = atom_.k * bytes_of(atom_.a);
        const bool offsets_reach = b_.target().indexed_addressing;
        std::vector<Int> rows{a};
        for (int row = 1; row < rows_ && !offsets_reach; ++row)
            rows.push_back(rows.back() + spec_.a_row);
        const DotTile::Factors factors{
            .a =
                [&](int row, int group) {
                    if (row == rows_) return Address(zeros_);
                    return offsets_reach ? Address(rows.front(), row * spec_.a_row + group * a_step)
                                         : Address(rows[row], group * a_step);
                },
            .b =
                [&](int v, int group) {
                    const Address at(b, group * spec_.b_row + atom_.lane_bytes() * v * b_.lanes());
                    if (lanes(v) == b_.lanes()) return b_.dot_load_b(atom_, at);
                    return atom_.k == 1 ? b_.load_f32(at, {atom_.b, lanes(v)})
                                        : b_.load(at, {s32, lanes(v)});
                }};

        Index left = spec_.k;
        const Index turns = left / atom_.k / turn;
        if (turns > 1 && turns * turn * rows_ * vectors_ * atom_.operations > most_unrolled) {
            std::vector<IntVariable> moving;
            for (Int& row : rows) row = moving.emplace_back(b_.variable(row));
            const IntVariable panel = b_.variable(b);
            b = panel;
            b_.repeat(turns, [&] {
                tile.multiply(factors, DotTile::quad * atom_.k);
                for (const IntVariable& row : moving) row += turn * a_step;
                panel += turn * spec_.b_row;
            });
            left -= turns * turn * atom_.k;
        }
        tile.multiply(factors, static_cast<int>(left));
    }

    Builder& b_;
    const FixedBrgemm& spec_;
    const DotAtom& atom_;
    Int zeros_;
    Int row_;
    Int column_;
    int rows_;
    int columns_;
    int vectors_;
};

}  // namespace

void FixedBrgemm::fit(const Target& target) {
    constexpr Index widest = 6;
    constexpr double tile_overhead = 8;
    constexpr double load_penalty =
        0.05;  // Of two tiles at the peak, the one with fewer loads wins.

    // This instruction cannot load part of a vector.
    if (atom.dot == Dot::f16 && n % target.lanes != 0) atom = {.a = f16, .b = f16};

    const Index all_vectors = ceil_div(n, target.lanes);
    double least = std::numeric_limits<double>::infinity();
    for (int width = 1; width <= std::min(all_vectors, widest) && m > 0; ++width) {
        int height = DotTile::tallest(target, atom, width) - extra_rows(atom);
        if (!target.indexed_addressing) height = std::min(height, target.max_tile_rows);
        if (height < 1) break;
        const auto down = static_cast<double>(ceil_div(m, height));
        const auto across = static_cast<double>(ceil_div(all_vectors, width));
        const double tall = static_cast<double>(m) / down + extra_rows(atom);
        const double wide = static_cast<double>(all_vectors) / across;
        const int sets = sets_for(*this, target, static_cast<Index>(tall * wide));
        const double group =
            DotTile::cycles(target, atom, tall, wide, sets) + load_penalty * (tall + wide);
        const double cycles =
            down * across * (tile_overhead + static_cast<double>(ceil_div(k, atom.k)) * group);
        if (cycles >= least) continue;
        least = cycles;
        rows = height;
        vectors = width;
    }
}

std::string FixedBrgemm::name() const {
    constexpr std::array batches{"stride", "offsets", "addresses"};
    return text("fixed brgemm {}x{}x{} {} rows {},{},{} by {} {},{}{} {}", m, n, k, atom.name(),
                a_row, b_row, c_row, batches.at(static_cast<int>(batch)), a_stride, b_stride,
                accumulate ? " accumulate" : "", epilogue ? epilogue->name() : "to c");
}

void FixedBrgemm::generate(Builder& b) const {
    if (m == 0 || n == 0) return;
    const Int zeros = atom.flip_a ? b.scratch(b.vector_bytes()) : 0;
    if (atom.flip_a) b.store(zeros, 0.0F);
    const auto strip = [&](Int column, Index columns) {
        for_each_part(b, m, rows, [&](Int row, int height) {
            TileGenerator(b, *this, zeros, row, height, column, static_cast<int>(columns))
                .generate();
        });
    };

    // The last strip has the part vector, if there is one.
    const Index all_vectors = ceil_div(n, b.lanes());
    const Index last = n % b.lanes() == 0 ? 0 : all_vectors / ceil_div(all_vectors, vectors);
    for_each_part(b, all_vectors - last, vectors, [&](Int first, int width) {
        strip(first * b.lanes(), Index{width} * b.lanes());
    });
    if (const Index first = (all_vectors - last) * b.lanes(); last > 0) strip(first, n - first);
}

}  // namespace lanewise::cpu
