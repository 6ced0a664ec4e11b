#include "cpu/kernels/brgemm.hpp"

#include "core/text.hpp"
#include "cpu/kernels/dot_tile.hpp"

namespace lanewise::cpu {
namespace {

using namespace jit;
using Arguments = Brgemm::Arguments;
using Segment = Brgemm::Segment;

constexpr Index index_bytes = sizeof(Index);

// Rows that are read in step: through one shared index, or by a moving
// pointer each. Rows that are `adjacent` bytes apart need only the first one's pointer.
class RowCursor {
public:
    RowCursor(Builder& b, const std::vector<Int>& rows, Int offset, Index adjacent, bool indexed)
        : indexed_(indexed && adjacent == 0), adjacent_(adjacent), rows_(rows) {
        if (indexed_) {
            moving_.push_back(b.variable(offset));
        } else {
            for (const Int& row : rows) moving_.push_back(b.variable(row + offset));
        }
    }

    [[nodiscard]] Address at(int row, Index bytes) const {
        if (adjacent_ > 0) return {moving_.front(), row * adjacent_ + bytes};
        return indexed_ ? Address(rows_[row], moving_.front(), bytes)
                        : Address(moving_[row], bytes);
    }

    void advance(Int bytes) const {
        for (const IntVariable& variable : moving_) variable += bytes;
    }

private:
    bool indexed_;
    Index adjacent_;
    std::vector<Int> rows_;
    std::vector<IntVariable> moving_;
};

// What moves on from one tile to the next.
struct Progress {
    IntVariable row;  // Counted from the call's first.
    IntVariable ahead;
    Int start;  // The address of -F(za).
    std::optional<Prefetcher> prefetcher{};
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
          panel_vectors_(vectors_ / spec.panels),
          a_step_(spec.transposed_a ? 0 : atom_.k * bytes_of(atom_.a)),
          b_step_(spec.strided_b ? 0 : atom_.lane_bytes() * panel_vectors_ * b.lanes()) {}

    void generate() {
        DotTile tile = make_tile([&](int, int v) {
            return spec_.has_zero_row && v < vectors_ ? b_.load(start(v)) : 0.0F;
        });
        sum_segments(tile, locate_rows(), &Segment::a);
        if (!spec_.always_usual) add_partial_sums(tile);
        const Int views = b_.argument(&Arguments::views);
        const auto finish = [&] { spec_.epilogue.generate(b_, results(tile, views)); };
        if (spec_.always_usual) {
            finish();
        } else {
            b_.when(views == 0, [&] { store_partial_sums(tile); });
            b_.when(views != 0, finish);
        }
        progress_.row += rows_;
    }

    void generate_zero_row() {
        DotTile tile = make_tile({});
        sum_segments(tile, {b_.argument(&Arguments::zero_row)}, &Segment::b);
        for (int v = 0; v < vectors_; ++v)
            b_.store(start(v), b_.integer_subtract(0.0F, tile.sum(0, v)));
    }

private:
    [[nodiscard]] Address start(int v) const { return {progress_.start, v * b_.vector_bytes()}; }

    // A tile of one vector has too few sums to hide their latency, so even and odd groups get a set
    // each. For f32 this must not depend on the tile's height, which follows the number of threads.
    // Short sums overlap with the next tile's instead.
    DotTile make_tile(const std::function<Vec(int, int)>& start) {
        const int vectors = vectors_ + (spec_.b_zero_points ? 1 : 0);
        const bool fit = 3 * spec_.rows + 2 + atom_.temporaries <= b_.target().vector_registers;
        const bool few = atom_.sum == s32 && rows_ == 1 && spec_.rows > 1;
        const bool two_sets = (few || (vectors == 1 && fit)) && !spec_.always_usual;
        return {b_, atom_, rows_, vectors, two_sets ? 2 : 1, start};
    }

    // Long straight code is only for the tallest tile, which does nearly all the work.
    [[nodiscard]] bool has_straight_code() const {
        return spec_.usual_count > 0 &&
               (rows_ == spec_.rows || spec_.usual_count <= Brgemm::short_segment * atom_.k);
    }

    // Straight code moves no pointer. And an index doubles the operations of a multiply-add that
    // does its own broadcast, as in a tile of one vector of 16 lanes.
    [[nodiscard]] bool indexes_rows() const {
        const bool broadcasts = vectors_ == 1 && b_.lanes() == 16 && atom_.sum == f32 &&
                                atom_.a_operations == 0 && !spec_.listed_rows;
        return b_.target().indexed_addressing && !broadcasts &&
               !(spec_.always_usual && has_straight_code());
    }

    void sum_segments(DotTile& tile, const std::vector<Int>& a_rows, Index Segment::* offset) {
        const auto rows_from = [&](Int first) {
            const Index adjacent = spec_.transposed_a ? bytes_of(atom_.a) : 0;
            return RowCursor(b_, a_rows, first, adjacent, indexes_rows());
        };
        if (spec_.always_usual) {
            multiply(tile, rows_from(0), 0, spec_.usual_count);
        } else {
            const IntVariable segment = b_.variable(b_.argument(&Arguments::segments));
            b_.loop(segment < b_.argument(&Arguments::segments_end), [&] {
                const RowCursor a = rows_from(field(segment, offset));
                const Int first = field(segment, &Segment::b);
                multiply(tile, a, first, field(segment, &Segment::count));
                segment += Index{sizeof(Segment)};
            });
        }
        tile.merge_sets();
        if (!spec_.b_zero_points) return;

        const auto [type, stride] = *spec_.b_zero_points;
        const Int points = b_.argument(&Arguments::b_zero_points);
        for (int v = 0; v < vectors_; ++v) {
            const int count = std::min(b_.lanes(), spec_.columns - v * b_.lanes());
            const Vec point =
                stride == 0 ? b_.broadcast(points, type)
                            : b_.gather({points, stride * v * b_.lanes()}, stride, {type, count});
            const Vec factor = b_.integer_subtract(0.0F, point);
            for (int row = 0; row < rows_; ++row) {
                tile.add(row, v, b_.integer_multiply(tile.sum(row, vectors_), factor));
            }
        }
    }

    Int field(Int segment, Index Segment::* member) {
        return b_.load_scalar(Builder::member(segment, member));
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
            for (int row = 1; row < rows_ && !spec_.transposed_a; ++row)
                rows.push_back(rows.back() + stride);
        }
        return rows;
    }

    // The bytes of B for one element along K.
    Int b_element_bytes() {
        return spec_.strided_b ? b_.argument(&Arguments::b_step) : b_step_ / atom_.k;
    }

    // `others` has the way from the first panel to each.
    Vec load_b(Int panel, const std::vector<Int>& others, int v, int group) {
        if (v == vectors_) return Vec::from_bits(0x01010101);
        const Index bytes = Index{v % panel_vectors_} * b_.lanes() * atom_.lane_bytes();
        const Address address(panel, others[v / panel_vectors_], group * b_step_ + bytes);
        if (!spec_.strided_b) return b_.dot_load_b(atom_, address);
        return b_.load_f32(address,
                           {atom_.b, std::min(b_.lanes(), spec_.columns - v * b_.lanes())});
    }

    void multiply(DotTile& tile, const RowCursor& a, Int first, Int count) {
        const Int element_bytes = b_element_bytes();
        const IntVariable panel = b_.variable(b_.argument(&Arguments::b) + first * element_bytes);
        const Int ahead_step = b_.argument(&Arguments::ahead_step);
        const Int a_step = spec_.transposed_a ? b_.argument(&Arguments::a_step) : 0;
        std::vector<Int> others{0};
        while (std::ssize(others) < spec_.panels)
            others.push_back(others.back() + b_.argument(&Arguments::panel_stride));

        // The hardware does not follow a panel down the rows of a plain matrix.
        constexpr Index rows_ahead = 8;
        const bool fetches = spec_.strided_b && spec_.large_panel;
        const Index fetched = fetches ? spec_.columns * bytes_of(atom_.b) : 0;
        const Int lead = fetches ? element_bytes * rows_ahead : 0;
        const DotTile::Factors factors{
            .a = [&](int row, int group) { return a.at(row, group * a_step_); },
            .b = [&](int v, int group) { return load_b(panel, others, v, group); },
            .after_group =
                [&](int) {
                    for (Index bytes = 0; bytes < fetched; bytes += cache_line)
                        b_.prefetch({panel, lead, bytes}, 1);
                    if (spec_.strided_b) panel += element_bytes;
                    if (!spec_.transposed_a) return;
                    b_.prefetch(a.at(rows_, cache_line), 2);  // For the tiles below this one.
                    a.advance(a_step);
                }};

        const auto prefetch_ahead = [&] {
            if (progress_.prefetcher) return progress_.prefetcher->turn();
            for (Index line = 0; line < spec_.ahead_lines; ++line) {
                b_.prefetch({progress_.ahead, line * cache_line}, spec_.ahead_level);
            }
            progress_.ahead += ahead_step;
        };
        if (!has_straight_code())
            return multiply_in_loops(tile, factors, a, panel, count, prefetch_ahead);
        b_.when(count == spec_.usual_count, [&] {
            const auto after_group = [&](int group) {
                factors.after_group(group);
                if (group % Brgemm::unroll == 0) prefetch_ahead();
            };
            tile.multiply({factors.a, factors.b, after_group}, static_cast<int>(spec_.usual_count));
        });
        b_.when(count != spec_.usual_count,
                [&] { multiply_in_loops(tile, factors, a, panel, count, {}); });
    }

    // Unrolled if there is something to do `after_turn`, then group by group, then a last part
    // group.
    void multiply_in_loops(DotTile& tile, const DotTile::Factors& factors, const RowCursor& a,
                           const IntVariable& panel, Int count, const Builder::Body& after_turn) {
        const auto advance = [&](Index groups) {
            if (a_step_ > 0) a.advance(groups * a_step_);
            if (b_step_ > 0) panel += groups * b_step_;
        };
        const auto after_group = [&](int group) {
            prefetch_panel(panel, group);
            factors.after_group(group);
        };
        const IntVariable last = b_.variable(panel + count * b_element_bytes() -
                                             b_element_bytes() * (Brgemm::unroll * atom_.k));
        if (after_turn) {
            b_.loop(panel <= last, [&] {
                tile.multiply({factors.a, factors.b, after_group}, Brgemm::unroll * atom_.k);
                after_turn();
                advance(Brgemm::unroll);
            });
        }
        last += b_element_bytes() * ((Brgemm::unroll - 1) * atom_.k);
        b_.loop(panel <= last, [&] {
            tile.multiply(factors, atom_.k);
            advance(1);
        });
        for (int rest = 1; rest < atom_.k; ++rest) {
            b_.when(last - panel == rest * b_step_ / atom_.k - b_step_,
                    [&] { tile.multiply(factors, rest); });
        }
    }

    void prefetch_panel(Int panel, int group) {
        // A panel of a line or less to a group is slow enough for the hardware to follow. A
        // low tile is quick, and often the first to read the panel.
        const Index distance = (rows_ <= 4 ? 64 : 16) * cache_line;
        if (!b_.target().prefetch_streams || !spec_.large_panel || b_step_ <= cache_line) return;
        for (Index bytes = round_up(group * b_step_, cache_line); bytes < (group + 1) * b_step_;
             bytes += cache_line) {
            b_.prefetch({panel, bytes + distance}, 1);
        }
    }

    Int partial_sums() {
        return b_.argument(&Arguments::partial) + progress_.row * (vectors_ * b_.vector_bytes());
    }

    void add_partial_sums(const DotTile& tile) {
        const IntVariable addend = b_.variable(partial_sums());
        b_.repeat(b_.argument(&Arguments::addends), [&] {
            for (int i = 0; i < rows_ * vectors_; ++i) {
                tile.add(i / vectors_, i % vectors_, b_.load({addend, i * b_.vector_bytes()}));
            }
            addend += b_.argument(&Arguments::partial_stride);
        });
    }

    void store_partial_sums(const DotTile& tile) {
        const Int partial = partial_sums();
        for (int i = 0; i < rows_ * vectors_; ++i) {
            b_.store({partial, i * b_.vector_bytes()}, tile.sum(i / vectors_, i % vectors_));
        }
    }

    Tile results(const DotTile& sums, Int views) {
        Tile tile{.rows = rows_,
                  .columns = spec_.columns,
                  .views = views,
                  .first_column = b_.argument(&Arguments::first_column)};
        for (int i = 0; i < rows_ * vectors_; ++i)
            tile.values.push_back(sums.sum(i / vectors_, i % vectors_));
        if (spec_.listed_rows) {
            tile.row_offset = [this, list = records()](int view, Address, int row) {
                return b_.load_scalar({list, row * record_bytes() + (1 + view) * index_bytes});
            };
        } else {
            // The epilogue goes down the rows of one view after another.
            const Int first = b_.argument(&Arguments::first_row) + progress_.row;
            tile.row_offset = [this, first, offset = Int(), stride = Int()](int, Address record,
                                                                            int row) mutable {
                if (row > 0) return offset = offset + stride;
                stride = b_.load_scalar(Builder::member(record, &View::row_stride));
                return offset = first * stride;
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
    int panel_vectors_;

    // The bytes of one group along K, in a row of A and in the panel. Where they are known only at
    // run time they are 0, and the pointer moves after each group.
    Index a_step_;
    Index b_step_;
};

}  // namespace

int Brgemm::tallest_tile(const Target& target, const DotAtom& atom, int columns,
                         bool has_b_zero_points) {
    const auto vectors = static_cast<int>(ceil_div(columns, target.lanes));
    return std::min({DotTile::tallest(target, atom, vectors + (has_b_zero_points ? 1 : 0)),
                     target.max_tile_rows, max_rows});
}

std::string Brgemm::name() const {
    return text(
        "brgemm {}x{}{} {}{}{}{}{}{}{}{} {} {}", rows, columns,
        panels > 1 ? text(" in {} panels", panels) : "", atom.name(), less(b_zero_points),
        usual_count > 0 ? text(" {} {}", always_usual ? "always" : "usually", usual_count) : "",
        has_zero_row ? " zero row" : "", listed_rows ? " listed" : "",
        transposed_a ? " transposed" : "", strided_b ? " strided" : "", large_panel ? " large" : "",
        lookahead ? lookahead->name() : text("ahead {} into L{}", ahead_lines, ahead_level),
        epilogue.name());
}

void Brgemm::generate(Builder& b) const {
    Progress progress{.row = b.variable(0),
                      .ahead = b.variable(b.argument(&Arguments::ahead)),
                      .start = has_zero_row ? b.scratch(4 * round_up(columns, b.lanes())) : 0};
    if (lookahead)
        progress.prefetcher.emplace(b, *lookahead, b.argument_address(&Arguments::lookahead));
    if (has_zero_row) TileGenerator(b, *this, progress, 1).generate_zero_row();
    for (int height = rows; height >= 1; --height) {
        const Address count =
            b.argument_address(&Arguments::tiles).plus((height - 1) * index_bytes);
        b.repeat(b.load_scalar(count),
                 [&] { TileGenerator(b, *this, progress, height).generate(); });
    }
    b.store_scalar(b.argument_address(&Arguments::ahead), progress.ahead);
    if (lookahead) progress.prefetcher->save();
}

}  // namespace lanewise::cpu
