#include "cpu/kernels/brgemm.hpp"

#include "core/text.hpp"

namespace lanewise::cpu {
namespace {

using namespace jit;
using Arguments = Brgemm::Arguments;
using Segment = Brgemm::Segment;

constexpr Index index_bytes = sizeof(Index);

// Rows that are read in step: through one shared index where addressing allows, else by a moving
// pointer each.
class RowCursor {
public:
    RowCursor(Builder& b, const std::vector<Int>& rows, Int offset)
        : indexed_(b.target().indexed_addressing), rows_(rows) {
        if (indexed_) {
            moving_.push_back(b.variable(offset));
        } else {
            for (const Int& row : rows) moving_.push_back(b.variable(row + offset));
        }
    }

    [[nodiscard]] Address at(int row, Index bytes) const {
        return indexed_ ? Address(rows_[row], moving_.front(), bytes)
                        : Address(moving_[row], bytes);
    }

    void advance(Index bytes) const {
        for (const IntVariable& variable : moving_) variable += bytes;
    }

private:
    bool indexed_;
    std::vector<Int> rows_;
    std::vector<IntVariable> moving_;
};

// What moves on from one tile to the next.
struct Progress {
    IntVariable row;  // Counted from the call's first.
    IntVariable ahead;
};

// Generates one register tile.
class TileGenerator {
public:
    TileGenerator(Builder& b, const Brgemm& spec, const Progress& progress, int rows)
        : b_(b),
          spec_(spec),
          atom_(spec.atom),
          progress_(progress),
          rows_(rows),
          vectors_(static_cast<int>(ceil_div(spec.columns, b.lanes()))),
          a_step_(atom_.k * bytes_of(atom_.a)),
          b_step_(atom_.lane_bytes() * vectors_ * b.lanes()) {}

    void generate() {
        for (int i = 0; i < sets() * rows_ * vectors_; ++i)
            sums_.push_back(b_.vector_variable(0.0F));
        const std::vector<Int> a_rows = locate_rows();
        const IntVariable segment = b_.variable(b_.argument(&Arguments::segments));
        b_.loop(segment < b_.argument(&Arguments::segments_end), [&] {
            multiply(a_rows, segment);
            segment += Index{sizeof(Segment)};
        });
        merge_sets();
        add_partial_sums();
        const Int views = b_.argument(&Arguments::views);
        b_.when(views == 0, [&] { store_partial_sums(); });
        b_.when(views != 0, [&] { spec_.epilogue.generate(b_, tile_at(views)); });
        progress_.row += rows_;
    }

private:
    // A tile of one vector has too few sums to hide their latency, so even and odd groups get a set
    // each. This must not depend on the tile's height, which follows the number of threads.
    [[nodiscard]] int sets() const {
        const bool fit = 3 * spec_.rows + 2 + atom_.temporaries <= b_.target().vector_registers;
        return vectors_ == 1 && fit ? 2 : 1;
    }

    [[nodiscard]] const VecVariable& sum(int group, int row, int v) const {
        return sums_[(group % sets() * rows_ + row) * vectors_ + v];
    }

    void accumulate(const VecVariable& total, Vec part) {
        total.set(atom_.sum == f32 ? total + part : b_.integer_add(total, part));
    }

    void merge_sets() {
        const int size = rows_ * vectors_;
        for (int i = size; i < std::ssize(sums_); ++i) accumulate(sums_[i % size], sums_[i]);
        sums_.erase(sums_.begin() + size, sums_.end());
    }

    [[nodiscard]] Index record_bytes() const { return (1 + spec_.epilogue.views()) * index_bytes; }
    Int records() { return b_.argument(&Arguments::list) + progress_.row * record_bytes(); }

    std::vector<Int> locate_rows() {
        const Int a = b_.argument(&Arguments::a);
        std::vector<Int> rows;
        if (spec_.listed_rows) {
            const Int list = records();
            for (int row = 0; row < rows_; ++row) {
                rows.push_back(a + b_.load_scalar({list, row * record_bytes()}));
            }
        } else {
            const Int stride = b_.argument(&Arguments::a_stride);
            rows.push_back(a + progress_.row * stride);
            for (int row = 1; row < rows_; ++row) rows.push_back(rows.back() + stride);
        }
        return rows;
    }

    // The loop along K over one segment: unrolled, then group by group, then a last part group.
    void multiply(const std::vector<Int>& a_rows, Int segment) {
        const auto field = [&](Index Segment::* member) {
            return b_.load_scalar(Builder::member(segment, member));
        };
        const Index element_bytes = b_step_ / atom_.k;
        const RowCursor a(b_, a_rows, field(&Segment::a));
        const IntVariable panel =
            b_.variable(b_.argument(&Arguments::b) + field(&Segment::b) * element_bytes);
        const IntVariable last =
            b_.variable(panel + field(&Segment::count) * element_bytes - Brgemm::unroll * b_step_);
        const Int ahead_step = b_.argument(&Arguments::ahead_step);

        b_.loop(panel <= last, [&] {
            if (atom_.by_lane) {
                for (int part = 0; part < atom_.parts; ++part) multiply_by_lane(a, panel, part);
            } else {
                for (int group = 0; group < Brgemm::unroll; ++group) {
                    multiply_group(a, panel, group, atom_.k);
                    prefetch_panel(panel, group);
                }
            }
            for (Index line = 0; line < spec_.ahead_lines; ++line) {
                b_.prefetch({progress_.ahead, line * cache_line}, 2);
            }
            progress_.ahead += ahead_step;
            a.advance(Brgemm::unroll * a_step_);
            panel += Brgemm::unroll * b_step_;
        });
        last += (Brgemm::unroll - 1) * b_step_;
        b_.loop(panel <= last, [&] {
            multiply_group(a, panel, 0, atom_.k);
            a.advance(a_step_);
            panel += b_step_;
        });
        for (int count = 1; count < atom_.k; ++count) {
            b_.when(last - panel == count * element_bytes - b_step_,
                    [&] { multiply_group(a, panel, 0, count); });
        }
    }

    Vec load_b(Int panel, int group, int v, int part) {
        const Address address(panel, group * b_step_ + v * b_step_ / vectors_);
        return b_.dot_part_b(atom_, b_.dot_load_b(atom_, address), part);
    }

    // Holds a row of B, and broadcasts A's elements one after another. Each part loads them anew,
    // which is cheaper than the registers to keep them.
    void multiply_group(const RowCursor& a, Int panel, int group, int count) {
        for (int part = 0; part < std::min(atom_.parts, count); ++part) {
            std::vector<Vec> b_row(vectors_);
            for (int v = 0; v < vectors_; ++v) b_row[v] = load_b(panel, group, v, part);
            for (int row = 0; row < rows_; ++row) {
                const Vec whole = b_.dot_broadcast(atom_, a.at(row, group * a_step_), count);
                const Vec element = b_.dot_part_a(atom_, whole, part);
                for (int v = 0; v < vectors_; ++v)
                    b_.dot(atom_, sum(group, row, v), element, b_row[v]);
            }
        }
    }

    // Holds four groups of each row of A, and loads B's vectors two at a time.
    void multiply_by_lane(const RowCursor& a, Int panel, int part) {
        std::vector<Vec> quads(rows_);
        for (int row = 0; row < rows_; ++row) {
            quads[row] = b_.dot_part_a(atom_, b_.dot_load_quad(atom_, a.at(row, 0)), part);
        }
        for (int group = 0; group < Brgemm::unroll; ++group) {
            std::array<Vec, 2> pair;
            for (int v = 0; v < vectors_; ++v) {
                if (v % 2 == 0) pair[0] = load_b(panel, group, v, part);
                if (v % 2 == 0 && v + 1 < vectors_) pair[1] = load_b(panel, group, v + 1, part);
                for (int row = 0; row < rows_; ++row) {
                    b_.dot(atom_, sum(group, row, v), quads[row], pair[v % 2], group);
                }
            }
            if (part == 0) prefetch_panel(panel, group);
        }
    }

    void prefetch_panel(Int panel, int group) {
        // A panel of a line or less to a group is slow enough for the hardware to follow.
        constexpr Index distance = 16 * cache_line;
        if (!b_.target().prefetch_streams || !spec_.large_panel || b_step_ <= cache_line) return;
        for (Index bytes = round_up(group * b_step_, cache_line); bytes < (group + 1) * b_step_;
             bytes += cache_line) {
            b_.prefetch({panel, bytes + distance}, 1);
        }
    }

    Int partial_sums() {
        return b_.argument(&Arguments::partial) + progress_.row * (vectors_ * b_.vector_bytes());
    }

    void add_partial_sums() {
        const IntVariable addend = b_.variable(partial_sums());
        b_.repeat(b_.argument(&Arguments::addends), [&] {
            for (int i = 0; i < std::ssize(sums_); ++i) {
                accumulate(sums_[i], b_.load({addend, i * b_.vector_bytes()}));
            }
            addend += b_.argument(&Arguments::partial_stride);
        });
    }

    void store_partial_sums() {
        const Int partial = partial_sums();
        for (int i = 0; i < std::ssize(sums_); ++i) {
            b_.store({partial, i * b_.vector_bytes()}, sums_[i]);
        }
    }

    Tile tile_at(Int views) {
        Tile tile{.rows = rows_,
                  .columns = spec_.columns,
                  .values = {sums_.begin(), sums_.end()},
                  .views = views,
                  .first_column = b_.argument(&Arguments::first_column)};
        if (spec_.listed_rows) {
            tile.row_offset = [this, list = records()](int view, Address, int row) {
                return b_.load_scalar({list, row * record_bytes() + (1 + view) * index_bytes});
            };
        } else {
            const Int first = b_.argument(&Arguments::first_row) + progress_.row;
            tile.row_offset = [this, first](int, Address record, int row) {
                return (first + row) * b_.load_scalar(Builder::member(record, &View::row_stride));
            };
        }
        return tile;
    }

    Builder& b_;
    const Brgemm& spec_;
    const DotAtom& atom_;
    const Progress& progress_;
    int rows_;
    int vectors_;
    Index a_step_;  // The bytes of one group along K, in a row of A and in the panel.
    Index b_step_;
    std::vector<VecVariable> sums_;
};

}  // namespace

int Brgemm::tallest_tile(const Target& target, const DotAtom& atom, int columns) {
    const auto vectors = static_cast<int>(ceil_div(columns, target.lanes));
    const int registers = target.vector_registers - atom.temporaries;
    int rows = (registers - vectors - 1) / vectors;
    if (atom.by_lane) rows = std::min(rows, (registers - 2) / (vectors + 1));
    return std::min({rows, target.max_tile_rows, max_rows});
}

std::string Brgemm::name() const {
    return text("brgemm {}x{} {}{}{} ahead {} {}", rows, columns, atom.name(),
                listed_rows ? " listed" : "", large_panel ? " large" : "", ahead_lines,
                epilogue.name());
}

void Brgemm::generate(Builder& b) const {
    const Progress progress{.row = b.variable(0),
                            .ahead = b.variable(b.argument(&Arguments::ahead))};
    for (int height = rows; height >= 1; --height) {
        const Address count =
            b.argument_address(&Arguments::tiles).plus((height - 1) * index_bytes);
        b.repeat(b.load_scalar(count),
                 [&] { TileGenerator(b, *this, progress, height).generate(); });
    }
    b.store_scalar(b.argument_address(&Arguments::ahead), progress.ahead);
}

}  // namespace lanewise::cpu
