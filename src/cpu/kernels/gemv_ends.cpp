#include "cpu/kernels/gemv_ends.hpp"

#include "core/text.hpp"

namespace lanewise::cpu {
namespace {

using namespace jit;

class RowReader {
public:
    using Arguments = ReadRows::Arguments;
    using Result = ReadRows::Result;

    RowReader(Builder& b, const ReadRows& spec)
        : b_(b),
          spec_(spec),
          granule_(ReadRows::granule(b.lanes())),
          stride_(spec.adjacent ? Int(bytes_of(spec.type))
                                : b.argument(&Arguments::element_stride)),
          src_(b.variable(b.argument(&Arguments::src))),
          dst_(b.variable(b.argument(&Arguments::dst))),
          scale_(b.variable(b.argument(&Arguments::scales))) {}

    void generate() {
        b_.repeat(b_.argument(&Arguments::rows), [&] {
            spec_.result == Result::scales ? measure() : copy();
            src_ += b_.argument(&Arguments::row_stride);
            dst_ += spec_.dst.stride();
            scale_ += Index{sizeof(RowScale)};
        });
    }

private:
    // Calls visit(vector) along the row, and end_run() after each run.
    void walk(const std::function<void(Vec)>& visit, const Builder::Body& end_run) {
        const IntVariable at = b_.variable(src_);
        const auto step = [&](int count) {
            for (int first = 0; first < granule_; first += b_.lanes()) {
                const Elements elements{spec_.type, std::min(count - first, b_.lanes())};
                if (first >= count) {
                    visit(b_.vector_variable(0.0F));
                } else {
                    visit(is_float(spec_.type) ? b_.gather_f32(at, stride_, elements)
                                               : b_.gather(at, stride_, elements));
                }
                at += stride_ * b_.lanes();
            }
        };
        const IntVariable run = b_.variable(b_.argument(&Arguments::runs));
        b_.loop(run < b_.argument(&Arguments::runs_end), [&] {
            const IntVariable left = b_.variable(b_.load_scalar(Builder::member(run, &Run::count)));
            b_.loop(left >= granule_, [&] {
                step(granule_);
                left -= granule_;
            });
            if (spec_.tail > 0) b_.when(left > 0, [&] { step(spec_.tail); });
            end_run();
            run += Index{sizeof(Run)};
        });
    }

    // The bits of magnitudes are ordered as integers are, with NaN above all.
    void measure() {
        constexpr float least = 0x1p-119F;  // Keeps the scale normal, and its reciprocal finite.
        const VecVariable largest = b_.vector_variable(least);
        const auto larger = [&](Vec x, Vec y) { return b_.integer_maximum(x, y); };
        walk(
            [&](Vec x) { largest.set(larger(largest, b_.bit_and(x, Vec::from_bits(0x7FFFFFFF)))); },
            [] {});
        const Vec all = b_.reduce(largest, larger);
        const Vec nan_if_infinite = all * 0.0F;
        b_.store(Builder::member(scale_, &RowScale::reciprocal), 127.0F / all, {f32, 1});
        b_.store(Builder::member(scale_, &RowScale::scale), all / 127.0F + nan_if_infinite,
                 {f32, 1});
    }

    void copy() {
        const Vec reciprocal =
            spec_.quantizes ? b_.broadcast(Builder::member(scale_, &RowScale::reciprocal)) : Vec();
        const IntVariable at = b_.variable(dst_);
        const IntVariable sums = b_.variable(dst_ + spec_.dst.sums());
        const VecVariable sum = b_.vector_variable(0.0F);
        const auto visit = [&](Vec x) {
            if (spec_.quantizes) {
                // A row whose product is NaN has a scale that makes its results NaN.
                x = spec_.result == Result::floats ? b_.round(x * reciprocal)
                                                   : b_.to_s32_in_range(x * reciprocal);
            }
            if (spec_.sums) sum.set(b_.integer_add(sum, x));
            store(at, x);
        };
        walk(visit, [&] {
            if (!spec_.sums) return;
            b_.store(sums, b_.reduce(sum, [&](Vec x, Vec y) { return b_.integer_add(x, y); }),
                     {s32, 1});
            sum.set(0.0F);
            sums += bytes_of(s32);
        });
    }

    void store(const IntVariable& at, Vec x) {
        if (spec_.result != Result::halved_bytes) {
            const DataType type = spec_.result == Result::floats ? f32 : u8;
            b_.store(at, x, {type});
            at += b_.lanes() * bytes_of(type);
            return;
        }
        for (const int odd : {0, 1}) {
            const Vec lanes = b_.table([&](int lane) { return (2 * lane + odd) % b_.lanes(); });
            b_.store({at, odd * spec_.dst.odd_bytes()}, b_.permute(x, lanes), {u8, b_.lanes() / 2});
        }
        at += b_.lanes() / 2;
    }

    Builder& b_;
    const ReadRows& spec_;
    int granule_;
    Int stride_;
    IntVariable src_;
    IntVariable dst_;
    IntVariable scale_;
};

}  // namespace

std::string ReadRows::name() const {
    constexpr std::array results{"scales", "floats", "bytes", "halved bytes"};
    return text("read rows of {}{} tail {} into {}{} of {}{}", name_of(type),
                adjacent ? "" : ":strided", tail, quantizes ? "quantised " : "",
                results[static_cast<int>(result)], dst.capacity, sums ? " with sums" : "");
}

void ReadRows::generate(Builder& b) const { RowReader(b, *this).generate(); }

std::string TransposeLanes::name() const {
    return text("transpose lanes of {} columns {}", columns, lookahead.name());
}

void TransposeLanes::generate(Builder& b) const {
    const Index row_bytes = round_up(columns, b.lanes()) * bytes_of(f32);
    const Int stride = b.argument(&Arguments::column_stride);
    const Prefetcher prefetcher(b, lookahead, b.argument_address(&Arguments::ahead));
    for (int first = 0; first < columns; first += b.lanes()) {
        const IntVariable src = b.variable(b.argument(&Arguments::src) + stride * first);
        const IntVariable dst = b.variable(b.argument(&Arguments::dst) + first * bytes_of(f32));
        b.repeat(b.argument(&Arguments::squares), [&] {
            std::vector<Vec> square(b.lanes());
            Int column = src;
            for (int i = 0; i < std::min(b.lanes(), columns - first);
                 ++i, column = column + stride) {
                square[i] = b.load(column);
            }
            prefetcher.turn();
            b.transpose(square);
            for (int row = 0; row < b.lanes(); ++row) b.store({dst, row * row_bytes}, square[row]);
            src += b.vector_bytes();
            dst += b.lanes() * row_bytes;
        });
    }
}

std::string FinishTotals::name() const {
    return text("finish {} totals of {}{} {}", columns, name_of(sum), scaled ? " scaled" : "",
                epilogue.name());
}

void FinishTotals::generate(Builder& b) const {
    const IntVariable row = b.variable(0);
    const Int views = b.argument(&Arguments::views);
    b.loop(row < b.argument(&Arguments::rows), [&] {
        const Int totals =
            b.argument(&Arguments::totals) + row * b.argument(&Arguments::row_stride);
        std::vector<VecVariable> sums;
        for (Index v = 0; v < ceil_div(columns, b.lanes()); ++v) {
            sums.push_back(b.vector_variable(b.load({totals, v * b.vector_bytes()})));
        }
        const IntVariable addend = b.variable(totals);
        b.repeat(b.argument(&Arguments::addends), [&] {
            addend += b.argument(&Arguments::addend_stride);
            for (Index v = 0; v < std::ssize(sums); ++v) {
                const Vec part = b.load({addend, v * b.vector_bytes()});
                sums[v].set(sum == f32 ? sums[v] + part : b.integer_add(sums[v], part));
            }
        });
        b.when(views == 0, [&] {
            for (Index v = 0; v < std::ssize(sums); ++v)
                b.store({totals, v * b.vector_bytes()}, sums[v]);
        });
        b.when(views != 0, [&] {
            Tile tile{.rows = 1,
                      .columns = columns,
                      .values = {sums.begin(), sums.end()},
                      .views = views,
                      .first_column = b.argument(&Arguments::first_column),
                      .row_offset = [&](int, Address record, int) {
                          return row * b.load_scalar(Builder::member(record, &View::row_stride));
                      }};
            if (scaled) {
                const Int own = b.argument(&Arguments::scales) + row * Index{sizeof(RowScale)};
                const Vec scale = b.broadcast(Builder::member(own, &RowScale::scale));
                for (Vec& value : tile.values) value = value * scale;
            }
            epilogue.generate(b, tile);
        });
        row += 1;
    });
}

}  // namespace lanewise::cpu
