#include "cpu/kernels/outer_products.hpp"

#include "core/text.hpp"
#include "cpu/sweep.hpp"

namespace lanewise::cpu {
namespace {

using namespace jit;
using Arguments = OuterProducts::Arguments;
using Loop = OuterProducts::Loop;

Index operand_bytes(const Target& target, bool vector) {
    return vector ? target.vector_bytes() : f32_bytes;
}

// What moves on from one tile to the next.
struct Progress {
    IntVariable a;
    IntVariable sums;
    IntVariable ahead;
};

// Generates one register tile.
class TileGenerator {
public:
    TileGenerator(Builder& b, const OuterProducts& spec, int rows, const Progress& progress)
        : b_(b),
          spec_(spec),
          rows_(rows),
          progress_(progress),
          a_(b.variable(progress.a)),
          panel_(b.variable(b.argument(&Arguments::b))),
          sums_ahead_(b.variable(progress.sums)) {}

    void generate() {
        const Int column_stride = spec_.columns_apart
                                      ? b_.argument(&Arguments::column_stride)
                                      : operand_bytes(b_.target(), spec_.vector_columns);
        for (int column = 0; column < spec_.columns; ++column)
            column_offsets_.push_back(column == 0 ? 0 : column_stride * column);
        for (int i = 0; i < rows_ * spec_.columns; ++i) tile_.push_back(b_.vector_variable(0.0F));
        around(&Arguments::planes, [&] { around(&Arguments::lines, [&] { multiply_line(); }); });
        const Int stride = b_.argument(&Arguments::row_stride);
        for (int row = 0; row < rows_; ++row) {
            for (int column = 0; column < spec_.columns; ++column) {
                const Address sum(progress_.sums, column * b_.vector_bytes());
                b_.store(sum, tile_[row * spec_.columns + column] + b_.load(sum));
            }
            progress_.sums += stride;
        }
        progress_.a += rows_ * operand_bytes(b_.target(), spec_.vector_rows);
    }

private:
    void around(Loop Arguments::* loop, const Builder::Body& body) {
        const auto field = [&](Index Loop::* member) {
            return b_.load_scalar(Builder::member(b_.argument_address(loop), member));
        };
        b_.repeat(field(&Loop::count), [&] {
            body();
            a_ += field(&Loop::a_gap);
            panel_ += field(&Loop::b_gap);
        });
    }

    void multiply_line() {
        const Int step = b_.argument(&Arguments::a_step);
        const IntVariable left = b_.variable(b_.argument(&Arguments::pixels));
        for (const int turn : {OuterProducts::unroll, 1}) {
            b_.loop(left >= turn, [&] {
                for (int pixel = 0; pixel < turn; ++pixel) {
                    multiply_pixel(pixel * spec_.b_step);
                    a_ += step;
                }
                if (turn > 1) prefetch_ahead();
                panel_ += turn * spec_.b_step;
                left -= turn;
            });
        }
    }

    Vec operand(bool vector, Address at, int lanes = 0) {
        return vector ? b_.load(at, {f32, lanes}) : b_.broadcast(at);
    }

    void multiply_pixel(Index offset) {
        std::vector<Vec> columns(spec_.columns);
        for (int column = 0; column < spec_.columns; ++column) {
            columns[column] =
                operand(spec_.vector_columns, {panel_, column_offsets_[column], offset},
                        column + 1 == spec_.columns ? spec_.tail : 0);
        }
        for (int row = 0; row < rows_; ++row) {
            const Vec element = operand(spec_.vector_rows,
                                        {a_, row * operand_bytes(b_.target(), spec_.vector_rows)});
            for (int column = 0; column < spec_.columns; ++column) {
                b_.dot(DotAtom{}, tile_[row * spec_.columns + column], element, columns[column]);
            }
        }
        // The next tile's rows end about here.
        if (!spec_.vector_rows && spec_.columns > 1) b_.prefetch({a_, 2 * rows_ * f32_bytes}, 1);
    }

    // A row of the sums, and an entry of the caller's list. Many lines at once would stall the
    // loads.
    void prefetch_ahead() {
        if (spec_.columns > 1) {
            for (Index bytes = 0; bytes < spec_.columns * b_.vector_bytes(); bytes += cache_line) {
                b_.prefetch({sums_ahead_, bytes}, 1);
            }
            sums_ahead_ += b_.argument(&Arguments::row_stride);
        }
        b_.when(progress_.ahead < b_.argument(&Arguments::ahead_end), [&] {
            const Int address = b_.load_scalar(progress_.ahead);
            for (Index bytes = 0; bytes < OuterProducts::ahead_bytes; bytes += cache_line) {
                b_.prefetch({address, bytes}, 2);
            }
            progress_.ahead += Index{sizeof(void*)};
        });
    }

    Builder& b_;
    const OuterProducts& spec_;
    int rows_;
    const Progress& progress_;
    IntVariable a_;
    IntVariable panel_;
    IntVariable sums_ahead_;
    std::vector<Int> column_offsets_;
    std::vector<VecVariable> tile_;
};

}  // namespace

void OuterProducts::Arguments::set_rows(Index rows, Index tallest) {
    tiles = {};
    if (rows <= tallest) {
        tiles[rows - 1] = 1;
        return;
    }
    const auto count = static_cast<unsigned>(rows + tallest - 1) / static_cast<unsigned>(tallest);
    const unsigned height = static_cast<unsigned>(rows) / count;
    const unsigned taller = static_cast<unsigned>(rows) % count;
    tiles[height - 1] = count - taller;
    if (taller > 0) tiles[height] = taller;
}

int OuterProducts::tallest_tile(const Target& target) const {
    return std::min(target.vector_registers * 3 / 4 / columns, max_rows);
}

double OuterProducts::cycles(const Target& target, Index rows, double pixels, bool cached) const {
    constexpr double call_overhead = 60;
    constexpr double tile_overhead = 30;
    const Core& core = target.core;
    const auto tiles = static_cast<double>(ceil_div(rows, tallest_tile(target)));
    const double height = static_cast<double>(rows) / std::max(tiles, 1.0);
    const double bytes = height * static_cast<double>(operand_bytes(target, vector_rows)) +
                         static_cast<double>(b_step);
    const double pixel =
        std::max({height * columns / core.multiply_adds, 1.25 * (height + columns) / core.loads,
                  core.latency, cached ? 0 : 1.25 * bytes / core.l2_bandwidth});
    return call_overhead + tiles * (pixels * pixel + tile_overhead + 3 * height * columns);
}

std::string OuterProducts::name() const {
    return text("outer products of {} by {} {}{} tail {} step {}",
                vector_rows ? "vectors" : "numbers", columns,
                vector_columns ? "vectors" : "numbers", columns_apart ? " apart" : "", tail,
                b_step);
}

void OuterProducts::generate(Builder& b) const {
    const Progress progress{.a = b.variable(b.argument(&Arguments::a)),
                            .sums = b.variable(b.argument(&Arguments::sums)),
                            .ahead = b.variable(b.argument(&Arguments::ahead))};
    for (int height = tallest_tile(b.target()); height >= 1; --height) {
        const Address tiles = b.argument_address(&Arguments::tiles);
        b.repeat(b.load_scalar(tiles.plus((height - 1) * Index{sizeof(Index)})),
                 [&] { TileGenerator(b, *this, height, progress).generate(); });
    }
    b.store_scalar(b.argument_address(&Arguments::ahead), progress.ahead);
}

}  // namespace lanewise::cpu
