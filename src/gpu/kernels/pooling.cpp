#include "gpu/kernels/epilogue.hpp"
#include "gpu/kernels/math.hpp"
#include "gpu/kernels/padding.hpp"
#include "gpu/kernels/rows.hpp"
#include "gpu/kernels/streaming.hpp"
#include "gpu/kernels/walk.hpp"

// Both directions reduce a row for each element of the result. Forward, the row is its window.
// Backward, it is the windows that hold the element, so that nothing is added atomically.
namespace lanewise::gpu {
namespace {

constexpr Index most_slots = 72;  // A 3x3 window of 16 bytes.
constexpr Index most_columns = 16;
constexpr Index coalesced_lanes = 32;
constexpr Index attribute_limit = Index{1} << 40;
constexpr std::uint32_t no_place = 0x7FFFFFFF;

// A tap of an output's window, and the input that it reads, if `mask` holds.
struct Link {
    Expr input;
    Expr output;
    Expr tap;
    Expr mask = 1;
};

// The links along one axis. Each output or input has a fixed number of candidates for them.
struct Axis : ops::WindowAxis {
    bool adaptive = false;

    [[nodiscard]] Expr begin(const Expr& out) const {
        return adaptive ? out * input / output : out * stride - padding;
    }
    [[nodiscard]] Expr adaptive_end(const Expr& out) const {
        return ((out + 1) * input + (output - 1)) / output;
    }

    // How many taps lie in front of a position.
    [[nodiscard]] Expr taps_before(const Expr& out, Index position) const {
        return min(max(position - begin(out) + (dilation - 1), 0) / dilation, taps);
    }

    [[nodiscard]] Expr divisor(const Expr& out, bool with_padding) const {
        if (adaptive) return adaptive_end(out) - begin(out);
        if (with_padding) return taps_before(out, input + padding_end);
        return taps_before(out, input) - taps_before(out, 0);
    }

    // A window that is larger than the input is entered at its first tap inside.
    [[nodiscard]] Index per_output() const {
        return std::clamp<Index>(ceil_div(input, dilation), 1, taps);
    }
    [[nodiscard]] Link of_output(const Expr& out, const Expr& candidate) const {
        const Expr tap = per_output() < taps ? taps_before(out, 0) + candidate : candidate;
        const Expr in = begin(out) + tap * dilation;
        return {in, out, tap, adaptive ? in < adaptive_end(out) : tap < taps};
    }

    // An input tries the outputs near it, or each tap if those are fewer.
    [[nodiscard]] Index per_input() const {
        if (adaptive)
            return std::clamp<Index>(ceil_div(output, std::max<Index>(input, 1)) + 1, 1,
                                     output + 1);
        return std::clamp<Index>(std::min(ceil_div((taps - 1) * dilation + 1, stride), output), 1,
                                 taps);
    }
    [[nodiscard]] Link of_input(const Expr& in, const Expr& candidate) const {
        if (adaptive) {
            const Expr out = in * output / input + candidate;
            return {in, out, in - begin(out), in >= begin(out)};
        }
        if (per_input() == taps) {
            const Expr start = in + padding - candidate * dilation;
            return {in, start / stride, candidate, equal(start % stride, 0)};
        }
        const Expr out = min((in + padding) / stride, output - 1) - candidate;
        const Expr distance = in - begin(out);
        return {in, out, distance / dilation,
                equal(distance % dilation, 0) && distance < taps * dilation};
    }
};

class PoolingKernel {
public:
    PoolingKernel(const ops::PoolingProblem& problem, const Target& target)
        : problem_(problem),
          backward_(problem.roles.dst == Role::src_gradient),
          axes_(axes_of(problem)),
          results_(problem.dst.layout),
          rows_(target.device, wish(target)),
          b_(target, backward_ ? "pooling_gradient" : "pooling", rows_.groups(),
             rows_.group_size()),
          result_index_(results_.index(rows_.row(b_))) {}

    Program program() && {
        if (backward_) {
            gradient();
        } else if (problem_.kind != Pooling::Kind::max) {
            average();
        } else {
            maximum();
        }
        return {"windows: " + rows_.describe(), {b_.finish()}};
    }

private:
    // A turn's tile, in terms of the placeholders.
    struct Tile {
        std::vector<Link> links;  // One for each axis.
        std::vector<Expr> index;  // Into problem.src.
        Expr mask;
    };

    static std::vector<Axis> axes_of(const ops::PoolingProblem& problem) {
        std::vector<Axis> axes;
        for (const ops::WindowAxis& axis :
             std::span(problem.window.axes).last(problem.window.rank)) {
            const bool too_large = problem.adaptive
                                       ? !checked_multiply_add(axis.input, axis.output + (1 << 16))
                                       : axis.output > 1 && axis.stride >= attribute_limit;
            if (too_large || (axis.taps > 1 && axis.dilation >= attribute_limit)) {
                unsupported(problem.name, "the windows ({}) lie too far apart for a GPU",
                            problem.attributes());
            }
            axes.push_back({axis, problem.adaptive && axis.output > 0});
        }
        return axes;
    }

    [[nodiscard]] Dims candidates() const {
        Dims counts;
        for (const Axis& axis : axes_)
            counts.push_back(backward_ ? axis.per_input() : axis.per_output());
        return counts;
    }

    [[nodiscard]] Index length() const { return Layout::dense(candidates()).elements(); }

    [[nodiscard]] Rows::Wish wish(const Target& target) const {
        Rows::Wish wish{.rows = results_.size(), .length = length()};
        const Layout& src = problem_.src.layout;
        const int fastest = fastest_dim(src);
        const Axis& width = axes_.back();

        // Where wide windows lie side by side in memory, lanes share one.
        wish.contiguous = !backward_ && fastest == src.rank() - 1 && width.per_output() >= 4 &&
                          (width.output == 1 || width.stride >= 8);
        if (wish.contiguous) {
            wish.sharers = std::min(ceil_div(wish.length, 2), coalesced_lanes);
        } else if (fastest == 1 && fastest_dim(problem_.dst.layout) == 1) {
            wish.vector = vector_length(target, problem_.src.type,
                                        std::gcd(results_.run(), src.pieces(1).back().extent));
        }

        // So they do where the results are too few to fill the device.
        const Index idle = Index{target.device.compute_units} * 1024 * wish.vector / wish.rows;
        wish.sharers = std::max(wish.sharers, std::min(idle, wish.length / most_columns));
        wish.columns = std::min(most_slots / wish.vector, most_columns);
        if (const Index line = candidates().back();
            wish.sharers == 1 && wish.length > wish.columns && line <= wish.columns && line > 2) {
            wish.columns = line;
        }
        return wish;
    }

    [[nodiscard]] Tile tile_of(const Expr& turn) const {
        Tile tile{
            {}, result_index_, rows_.row(b_) < results_.size() && rows_.column(turn) < length()};
        const std::vector<Expr> candidate = unflatten(rows_.column(turn), candidates());
        for (std::size_t i = 0; i < axes_.size(); ++i) {
            Expr& position = tile.index[2 + i];
            const Link link = backward_ ? axes_[i].of_input(position, candidate[i])
                                        : axes_[i].of_output(position, candidate[i]);
            position = backward_ ? link.output : link.input;
            tile.mask = tile.mask && link.mask;
            tile.links.push_back(link);
        }
        return tile;
    }

    View view(Role role, const Tensor& tensor, const Tile& tile) {
        return view_of(b_, role, tensor, rows_.shape(), tile.index, tile.mask);
    }

    std::vector<Value> read(const View& src) {
        return convert(b_, load(b_, src, {.layout = rows_.layout()}), f32).values;
    }

    Value at_slot(const Expr& expr, int slot) {
        return b_.value(at(expr, point_of(b_, rows_.layout(), Scope::group, slot)), Type::i32);
    }

    // As Pooling::Indices counts.
    [[nodiscard]] Expr place_of(const Tile& tile) const {
        const bool flat = problem_.indices == Pooling::Indices::flat;
        Expr place = 0;
        for (std::size_t i = 0; i < axes_.size(); ++i) {
            place = flat ? place * axes_[i].input + tile.links[i].input
                         : place * axes_[i].taps + tile.links[i].tap;
        }
        return place;
    }

    // Of the average of a slot's output; at least 1. A count may be too large for an i32.
    Value divisor_at(const Tile& tile, int slot) {
        constexpr Index split = 1 << 30;
        const bool with_padding = problem_.kind == Pooling::Kind::average_with_padding;
        Value product = 1.0F;
        for (std::size_t i = 0; i < axes_.size(); ++i) {
            const Expr count = max(axes_[i].divisor(tile.links[i].output, with_padding), 1);
            Value factor = b_.to_f32(at_slot(count % split, slot));
            if (count.highest() >= split) {
                factor = b_.fma(b_.to_f32(at_slot(count / split, slot)), float{split}, factor);
            }
            product = i == 0 ? factor : product * factor;
        }
        return product;
    }

    // The first lane of each row stores.
    View result_view(Role role, const Tensor& tensor, const Fragment& results) {
        return view_of(b_, role, tensor, {results.layout.size(0), results.layout.size(1)},
                       result_index_, rows_.row(b_) < results_.size() && tile_column() < 1);
    }

    void write(PerRow values) {
        const Fragment results = rows_.results(std::move(values));
        store_result(b_, problem_, result_view(problem_.roles.dst, problem_.dst, results), results);
    }

    void average() {
        const RunningSums sums(b_, rows_);
        b_.loop(rows_.turns(), [&](const Expr& turn) {
            sums.add(read(view(Role::src, problem_.src, tile_of(turn))));
        });
        PerRow means = rows_.sum(b_, sums.read());
        const Tile tile = tile_of(0);
        for (int row = 0; row < rows_.rows(); ++row) {
            means[row] = means[row] / divisor_at(tile, rows_.slot(row, 0));
        }
        write(means);
    }

    void maximum() {
        const Tensor* indices = problem_.extra(Role::indices);
        const int count = rows_.rows();

        // The maxima, and behind them their places.
        std::vector<Variable> state;
        for (int i = 0; i < (indices != nullptr ? 2 * count : count); ++i) {
            state.push_back(b_.variable(i < count ? -Math::infinity : Value::from_bits(no_place)));
        }
        const auto current = [&] {
            PerRow values;
            for (const Variable variable : state) values.push_back(b_.read(variable));
            return values;
        };
        b_.loop(rows_.turns(), [&](const Expr& turn) {
            PerRow best = current();
            scan(tile_of(turn), best);
            for (std::size_t i = 0; i < state.size(); ++i) b_.assign(state[i], best[i]);
        });
        if (indices == nullptr) return write(rows_.maximum(b_, current()));

        const PerRow best = rows_.reduce(
            b_, current(),
            [&](const PerRow& one, const PerRow& other) { return winners(one, other); });
        write({best.begin(), best.begin() + count});
        Fragment places = rows_.results({best.begin() + count, best.end()}, indices->type);
        for (Value& place : places.values) {
            place = b_.as(Type::i32, place);
            if (indices->type == s64) place = b_.as(Type::i64, place);
            if (indices->type == u8) place = b_.bit_and(place, Value::from_bits(0xFF));
        }
        store(b_, result_view(Role::indices, *indices, places), places);
    }

    Value is_nan(Value x) { return b_.compare(x, Compare::not_equal, x); }

    // A lane meets its taps in order.
    void scan(const Tile& tile, PerRow& best) {
        const View src = view(Role::src, problem_.src, tile);
        const std::vector<Value> values = read(src);
        const Expr inside = src.inside();
        const Expr place = place_of(tile);
        for (int slot = 0; slot < std::ssize(values); ++slot) {
            const Value x = values[slot];
            Value& peak = best[rows_.row_of(slot)];
            Value wins = b_.bit_or(b_.compare(x, Compare::greater, peak), is_nan(x));
            if (std::ssize(best) > rows_.rows()) {
                Value& held = best[rows_.rows() + rows_.row_of(slot)];
                wins = b_.bit_or(
                    wins, b_.integer_compare(held, Compare::equal, Value::from_bits(no_place)));
                held =
                    b_.select(b_.bit_and(wins, at_slot(inside, slot)), at_slot(place, slot), held);
            }
            peak = b_.select(b_.bit_and(wins, at_slot(inside, slot)), x, peak);
        }
    }

    // The first of equal maxima wins, or the last NaN.
    PerRow winners(PerRow one, const PerRow& other) {
        const int count = rows_.rows();
        for (int row = 0; row < count; ++row) {
            const Value x = one[row];
            const Value y = other[row];
            const Value place = b_.as(Type::i32, one[count + row]);
            const Value rival = b_.as(Type::i32, other[count + row]);
            const Value earlier = b_.integer_compare(rival, Compare::less, place);
            const Value later = b_.integer_compare(rival, Compare::greater, place);
            const Value larger = b_.bit_or(b_.compare(y, Compare::greater, x), is_nan(y));
            const Value wins =
                b_.select(is_nan(x), b_.bit_and(is_nan(y), later),
                          b_.bit_or(larger, b_.bit_and(b_.compare(y, Compare::equal, x), earlier)));
            one[row] = b_.select(wins, y, x);
            one[count + row] = b_.select(wins, rival, place);
        }
        return one;
    }

    void gradient() {
        const Tensor* indices = problem_.extra(Role::indices);
        const RunningSums sums(b_, rows_);
        b_.loop(rows_.turns(), [&](const Expr& turn) {
            const Tile tile = tile_of(turn);
            std::vector<Value> terms = read(view(Role::dst_gradient, problem_.src, tile));
            if (indices != nullptr) {
                const Fragment chosen =
                    load(b_, view(Role::indices, *indices, tile), {.layout = rows_.layout()});
                const Expr place = place_of(tile);
                for (int slot = 0; slot < std::ssize(terms); ++slot) {
                    const Value won = b_.integer_compare(chosen.values[slot], Compare::equal,
                                                         at_slot(place, slot));
                    terms[slot] = b_.select(won, terms[slot], 0.0F);
                }
            } else {
                for (int slot = 0; slot < std::ssize(terms); ++slot) {
                    terms[slot] = terms[slot] * (1.0F / divisor_at(tile, slot));
                }
            }
            sums.add(terms);
        });
        write(rows_.sum(b_, sums.read()));
    }

    const ops::PoolingProblem& problem_;
    bool backward_;
    std::vector<Axis> axes_;
    Walk results_;
    Rows rows_;
    Builder b_;
    std::vector<Expr> result_index_;
};

}  // namespace

Program compile(const ops::PoolingProblem& problem, const Target& target) {
    Program program = PoolingKernel(problem, target).program();
    zero_padding(program, target, problem.roles.dst, problem.dst);
    for (const ops::Extra& extra : problem.extras) {
        if (extra.written) zero_padding(program, target, extra.role, extra.tensor);
    }
    return program;
}

}  // namespace lanewise::gpu
