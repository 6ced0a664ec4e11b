#include "cpu/windows/filter.hpp"

#include <bit>
#include <cmath>
#include <numeric>
#include <utility>

#include "cpu/sweep.hpp"

namespace lanewise::cpu::windows {
namespace {

using Mode = TapKernel::Mode;

float reciprocal(Index count) { return 1 / static_cast<float>(count); }

// Of numbers that are not negative. A division of 64 bits takes up to 90 cycles.
Index quotient(Index a, Index b) {
    if (b <= 2) return a >> (b - 1);
    return (a | b) >> 32 == 0 ? static_cast<std::uint32_t>(a) / static_cast<std::uint32_t>(b)
                              : a / b;
}

struct Taps {
    Index first = 0;
    Index count = 0;
};

// An axis has taps(out); and for one of those, weight(out, input, count) and place(out, input).
template <class Kind>
Interval fill_table(const Kind& axis, const Axis::Table table, const Interval range) {
    const auto value_of = [&](Index out, Index input, Index count) {
        if (table.unit == 0) return std::bit_cast<std::uint32_t>(axis.weight(out, input, count));
        const Index position = table.gradient ? out : input;
        return static_cast<std::uint32_t>(table.unit *
                                          (table.flat ? position : axis.place(out, input)));
    };
    const auto for_each_entry = [&](const auto& visit) {
        std::byte* entry = table.entries;
        for (Index out = range.begin; out < range.end; ++out, entry += table.pitch) {
            visit(out, *reinterpret_cast<TapKernel::Entry*>(entry));
        }
    };
    Interval inputs{axis.inputs, 0};
    for_each_entry([&](Index out, TapKernel::Entry& entry) {
        const auto [first, count] = axis.inputs > 0 ? axis.taps(out) : Taps{};
        entry = {first, count};
        auto* values = reinterpret_cast<std::uint32_t*>(&entry + 1);
        values[0] = 0;
        if (count <= 0) return;
        for (Index tap = 0; tap < (table.lists ? count : 1); ++tap) {
            values[tap] = value_of(out, first + tap * axis.step, count);
        }
        inputs = {std::min(inputs.begin, first),
                  std::max(inputs.end, first + (count - 1) * axis.step + 1)};
    });
    for_each_entry([&](Index /*out*/, TapKernel::Entry& entry) {
        entry.first = entry.count > 0 ? entry.first - inputs.begin : 0;
    });
    return inputs.empty() ? Interval{} : inputs;
}

class Sliding final : public Axis {
public:
    Sliding(const ops::WindowAxis& axis, Pooling::Kind kind)
        : Axis(axis.input, axis.output), axis_(axis), kind_(kind) {
        most_taps = std::min(axis.taps, ceil_div(inputs, axis.dilation));
        usual_taps = real(most_taps);
        if (most_taps > 1) step = axis.dilation;
        single = axis.taps == 1 && axis.padding == 0 && axis.input_at(outputs - 1, 0) < inputs;
        if (axis.dilation == 1 && inputs > 0)
            least_taps = std::min(taps(0).count, taps(outputs - 1).count);
        places = axis.taps;
        slope_ = real(axis.stride);
        regular_ = {ceil_div(axis.padding, axis.stride),
                    floor_div(inputs - 1 - axis.input_at(0, axis.taps - 1), axis.stride) + 1};
        advance_ = axis.stride;
        spread_ = real((axis.taps - 1) * axis.dilation + 1);
    }

    [[nodiscard]] Interval fill(const Table& table, Interval range) const override {
        return fill_table(*this, table, range);
    }

    [[nodiscard]] Taps taps(Index out) const {
        const Interval inside = axis_.taps_inside(out);
        return {axis_.input_at(out, inside.begin), inside.size()};
    }

    [[nodiscard]] float weight(Index out, Index /*input*/, Index /*count*/) const {
        return reciprocal(divisor(axis_, kind_, out));
    }

    [[nodiscard]] Index place(Index out, Index input) const { return place_in(axis_, out, input); }

    static Index divisor(ops::WindowAxis axis, Pooling::Kind kind, Index out) {
        if (kind == Pooling::Kind::average_with_padding) {
            axis.input += axis.padding + axis.padding_end;
            axis.padding = 0;
        }
        return axis.taps_inside(out).size();
    }

    static Index place_in(const ops::WindowAxis& axis, Index out, Index input) {
        return quotient(input - axis.input_at(out, 0), axis.dilation);
    }

private:
    ops::WindowAxis axis_;
    Pooling::Kind kind_;
};

// An output is an input of the forward pass, and its taps are the windows that hold it.
class SlidingGradient final : public Axis {
public:
    SlidingGradient(const ops::WindowAxis& axis, Pooling::Kind kind)
        : Axis(axis.output, axis.input),
          axis_(axis),
          kind_(kind),
          common_(std::gcd(axis.stride, axis.dilation)),
          cycle_(axis.stride / common_) {
        most_taps =
            std::min(ceil_div(axis.taps, cycle_), ceil_div(inputs, axis.dilation / common_));
        usual_taps = real(std::min(axis.taps, outputs)) * real(inputs) / real(outputs);
        if (most_taps > 1) step = axis.dilation / common_;
        single =
            axis.dilation == 1 && axis.taps == axis.stride && axis.input_at(inputs, 0) >= outputs;
        weighted = most_taps > 1;
        search = axis.dilation / common_;
        if (axis.dilation == 1 && axis.taps >= axis.stride && axis.padding >= 0 && inputs > 0 &&
            axis.input_at(inputs - 1, axis.taps) >= outputs) {
            least_taps = 1;
        }
        places = axis.taps;
        const Index span = (axis.taps - 1) * axis.dilation + 1;
        regular_ = {span, std::min(outputs - span, axis.input_at(inputs - 1, 0))};
        period_ = axis.stride;
        slope_ = 1 / real(axis.stride);
        spread_ = real(span - 1) * slope_ + 1;
    }

    [[nodiscard]] Interval fill(const Table& table, Interval range) const override {
        return fill_table(*this, table, range);
    }

    // The first window holds it at the latest place, and the next ones each `cycle_` earlier.
    [[nodiscard]] Taps taps(Index out) const {
        const Index padded = out + axis_.padding;
        const Index latest = std::min(axis_.taps - 1, quotient(padded, axis_.dilation));
        const Index past_last = std::max<Index>(padded - (inputs - 1) * axis_.stride, 0);
        const Index earliest = quotient(past_last + axis_.dilation - 1, axis_.dilation);
        if (common_ > 1 && padded % common_ != 0) return {};

        // Without dilation, the first window that can hold it does.
        const Index start = padded - latest * axis_.dilation;
        for (Index window = quotient(start + axis_.stride - 1, axis_.stride);
             window < inputs && window * axis_.stride <= padded; ++window) {
            const Index distance = padded - window * axis_.stride;
            const Index place = quotient(distance, axis_.dilation);
            if (place * axis_.dilation == distance) {
                return {window, quotient(place - earliest, cycle_) + 1};
            }
        }
        return {};
    }

    [[nodiscard]] float weight(Index /*out*/, Index input, Index /*count*/) const {
        return reciprocal(Sliding::divisor(axis_, kind_, input));
    }

    [[nodiscard]] Index place(Index out, Index input) const {
        return Sliding::place_in(axis_, input, out);
    }

private:
    ops::WindowAxis axis_;
    Pooling::Kind kind_;
    Index common_;
    Index cycle_;
};

// A window holds the inputs whose share of the axis overlaps its own, so the windows that hold an
// input follow the same rule.
class Adaptive final : public Axis {
public:
    Adaptive(const ops::WindowAxis& axis, bool gradient)
        : Axis(gradient ? axis.output : axis.input, gradient ? axis.input : axis.output),
          gradient_(gradient) {
        most_taps = ceil_div(inputs + outputs - std::gcd(inputs, outputs), outputs);
        single = most_taps == 1;
        weighted = gradient && !single;
        places = axis.taps;
        slope_ = real(inputs) / real(outputs);
        spread_ = slope_ + 2;
        usual_taps = std::min(slope_ + 1, real(most_taps));
    }

    [[nodiscard]] Interval fill(const Table& table, Interval range) const override {
        return fill_table(*this, table, range);
    }

    [[nodiscard]] Taps taps(Index out) const {
        const Interval window = ops::adaptive_window(inputs, outputs, out);
        return {window.begin, window.size()};
    }

    [[nodiscard]] float weight(Index /*out*/, Index input, Index count) const {
        return reciprocal(gradient_ ? forward_window(input).size() : count);
    }

    [[nodiscard]] Index place(Index out, Index input) const {
        return gradient_ ? out - forward_window(input).begin : input - taps(out).first;
    }

private:
    [[nodiscard]] Interval forward_window(Index number) const {
        return ops::adaptive_window(outputs, inputs, number);
    }

    bool gradient_;
};

class Resampled final : public Axis {
public:
    Resampled(const ops::ResamplingAxis& axis, bool gradient)
        : Axis(gradient ? axis.output : axis.input, gradient ? axis.input : axis.output),
          axis_(axis),
          gradient_(gradient),
          linear_(axis.kind == Resampling::Kind::linear && axis.input != axis.output) {
        const double taps = linear_ ? 2 : 1;
        const double rounding = real(axis.input) * 0x1p-21;  // Of positions, in f32.
        const double scale = axis.scale();
        if (gradient) {
            const double past_the_end = std::max(real(axis.output) - real(axis.input) / scale, 0.0);
            slope_ = 1 / scale;
            spread_ = (taps + rounding) / scale + 1 + std::ceil(past_the_end);
            most_taps = reach(1);
            usual_taps = taps * real(inputs) / real(outputs);
        } else {
            slope_ = scale;
            spread_ = taps + rounding + 1;
            most_taps = linear_ ? 2 : 1;
            least_taps = std::min<Index>(inputs, 1);
            usual_taps = taps;
        }
        single = inputs == outputs || !(gradient || linear_);
        weighted = linear_;

        // Doubling and halving are exact in every kind's arithmetic.
        const Index longer = std::max(inputs, outputs);
        const Index shorter = std::max<Index>(std::min(inputs, outputs), 1);
        const Index ratio = longer / shorter;
        if (longer <= 1 << 23 && std::has_single_bit(static_cast<unsigned>(ratio)) &&
            ratio * shorter == longer && !axis.align_corners &&
            scale == real(axis.input) / real(axis.output)) {
            (inputs < outputs ? period_ : advance_) = ratio;
            const Index edge = linear_ ? 2 * period_ : 0;
            regular_ = {edge, outputs - edge};
        }
    }

    [[nodiscard]] Interval fill(const Table& table, Interval range) const override {
        return gradient_ || inputs == 0 || range.empty() ? fill_table(*this, table, range)
                                                         : fill_forward(table, range);
    }

    // These are the gradient's.
    [[nodiscard]] Taps taps(Index out) const {
        const Index first =
            first_from(linear_ ? std::nextafter(real(out - 1), HUGE_VAL) : real(out));
        return {first, first_from(real(out + 1)) - first};
    }

    [[nodiscard]] float weight(Index out, Index input, Index /*count*/) const {
        if (!linear_) return 1;
        return static_cast<float>(1 - std::abs(axis_.position(input) - real(out)));
    }

    static Index place(Index /*out*/, Index /*input*/) { return 0; }

private:
    // In one dimension an entry may serve a single vector, so it must cost no more.
    [[nodiscard, gnu::flatten]] Interval fill_forward(const Table table, Interval range) const {
        const ops::ResamplingAxis axis = axis_;
        Interval read{static_cast<Index>(axis.position(range.begin)), 0};
        std::byte* at = table.entries;
        for (Index out = range.begin; out < range.end; ++out, at += table.pitch) {
            const double position = axis.position(out);
            const auto first = static_cast<Index>(position);
            const double fraction = position - real(first);
            auto& entry = *reinterpret_cast<TapKernel::Entry*>(at);
            entry.first = first - read.begin;
            entry.count = fraction > 0 ? 2 : 1;
            read.end = first + entry.count;
            auto* weights = reinterpret_cast<float*>(&entry + 1);
            weights[0] = static_cast<float>(1 - fraction);
            weights[1] = static_cast<float>(fraction);
        }
        return read;
    }

    // The first forward output that lies at a position or behind it. It searches from an estimate.
    [[nodiscard]] Index first_from(double position) const {
        const auto is_before = [&](Index out) { return axis_.position(out) < position; };
        const auto guess = static_cast<Index>(std::clamp(position * slope_, 0.0, real(inputs)));
        Interval range{guess, guess};
        for (Index jump = 1; range.begin > 0 && !is_before(range.begin - 1); jump *= 2) {
            range = {std::max<Index>(range.begin - jump, 0), range.begin - 1};
        }
        for (Index jump = 1; range.end < inputs && is_before(range.end); jump *= 2) {
            range = {range.end + 1, std::min(range.end + jump, inputs)};
        }
        while (!range.empty()) {
            const Index middle = std::midpoint(range.begin, range.end);
            range =
                is_before(middle) ? Interval{middle + 1, range.end} : Interval{range.begin, middle};
        }
        return range.begin;
    }

    ops::ResamplingAxis axis_;
    bool gradient_;
    bool linear_;
};

bool is_gradient(const ops::Problem& problem) { return problem.roles.dst == Role::src_gradient; }

Mode sum_over(const std::array<std::unique_ptr<Axis>, 3>& axes) {
    return std::ranges::any_of(axes, &Axis::weighted) ? Mode::weighted_sum : Mode::scaled_sum;
}

// The first of its cache lines starts as zeros.
struct State {
    bool started;
    Region outputs;
    Region inputs;
    Extents held_offsets;
};

}  // namespace

std::optional<Index> Axis::shift(Interval from, Interval to) const {
    const Index distance = to.begin - from.begin;
    if (from.size() != to.size() || intersect(from, regular_) != from ||
        intersect(to, regular_) != to || distance % period_ != 0) {
        return std::nullopt;
    }
    return distance / period_ * advance_;
}

Index Axis::reach(Index count) const {
    const double bound = (real(count - 1) * slope_ + spread_) * (1 + 0x1p-40);
    return bound < real(inputs) ? static_cast<Index>(bound) : inputs;
}

Filter::Filter(const ops::PoolingProblem& problem)
    : flat(problem.indices == Pooling::Indices::flat) {
    const bool gradient = is_gradient(problem);
    Index unit = problem.extras.empty() ? 0 : 1;
    for (int i = 2; i >= 0; --i) {
        const ops::WindowAxis& axis = problem.window.axes[i];
        if (problem.adaptive) {
            axes[i] = std::make_unique<Adaptive>(axis, gradient);
        } else if (gradient) {
            axes[i] = std::make_unique<SlidingGradient>(axis, problem.kind);
        } else {
            axes[i] = std::make_unique<Sliding>(axis, problem.kind);
        }
        units[i] = unit;
        unit *= flat ? std::max<Index>(axis.input, 1) : axis.taps;
    }
    mode = sum_over(axes);
    if (problem.kind == Pooling::Kind::max) mode = gradient ? Mode::route : Mode::maximum;
}

Filter::Filter(const ops::ResamplingProblem& problem) {
    const bool gradient = is_gradient(problem);
    for (int i = 0; i < 3; ++i) axes[i] = std::make_unique<Resampled>(problem.axes[i], gradient);
    // The maximum of one tap is a copy, which a sum is not: it loses the sign of a zero.
    mode = std::ranges::all_of(axes, &Axis::single) ? Mode::maximum : sum_over(axes);
}

Filter::Filter(const Tensor& tensor) : mode(Mode::maximum) {
    for (int i = 0; i < 3; ++i) {
        const int dim = tensor.rank() - 3 + i;
        const Index size = dim < 2 ? 1 : tensor.size(dim);
        axes[i] = std::make_unique<Sliding>(ops::WindowAxis{size, size}, Pooling::Kind::max);
    }
}

Extents Filter::outputs() const { return {axes[0]->outputs, axes[1]->outputs, axes[2]->outputs}; }

Extents Filter::reach(const Extents& counts) const {
    return {axes[0]->reach(counts[0]), axes[1]->reach(counts[1]), axes[2]->reach(counts[2])};
}

Tables::Tables(const Filter& filter, const Extents& tile, bool negate_rows)
    : filter_(&filter),
      tile_(tile),
      units_(filter.units),
      lists_(filter.mode == Mode::weighted_sum || filter.units[2] != 0),
      bytes_(sizeof(State)) {
    if (negate_rows) units_ = {-units_[0], -units_[1], units_[2]};
    for (int i = 0; i < 3; ++i) {
        const Index values = lists_ ? std::max<Index>(filter.axes[i]->most_taps, 1) : 1;
        pitches_[i] = Index{sizeof(TapKernel::Entry)} + round_up(values * f32_bytes, sizeof(Index));
        offsets_[i] = bytes_;
        bytes_ += pitches_[i] * tile[i];
    }
    bytes_ = round_up(bytes_, cache_line);
}

bool Tables::is_first_task(std::byte* scratch) {
    return !std::exchange(reinterpret_cast<State*>(scratch)->started, true);
}

Interval Tables::fill(int axis, std::byte* entries, Interval outputs) const {
    return filter_->axes[axis]->fill({entries, pitches_[axis], lists_, units_[axis], filter_->flat,
                                      filter_->mode == Mode::route},
                                     outputs);
}

bool Tables::shift(int axis, Interval from, Interval to, Interval& inputs) const {
    const auto distance = filter_->flat ? std::nullopt : filter_->axes[axis]->shift(from, to);
    if (distance) inputs = {inputs.begin + *distance, inputs.end + *distance};
    return distance.has_value();
}

void Tables::hold() {
    constexpr Index most_bytes = 1 << 20;
    for (int i = 0; i < 3; ++i) {
        const Index count = filter_->axes[i]->outputs;
        if (count > most_bytes / pitches_[i] / filter_->axes[i]->search) continue;
        auto& [entries, tiles] = held_[i];
        Held::Tile tile{};
        for (Interval before; before.end < count;) {
            const Interval outputs{before.end, std::min(before.end + tile_[i], count)};
            if (!shift(i, before, outputs, tile.inputs)) {
                tile.offset = std::ssize(entries);
                entries.resize(tile.offset + outputs.size() * pitches_[i]);
                tile.inputs = fill(i, &entries[tile.offset], outputs);
            }
            tiles.push_back(tile);
            before = outputs;
        }
    }
}

const Region& Tables::turn_to(std::byte* scratch, const Region& outputs) const {
    State& state = *reinterpret_cast<State*>(scratch);
    for (int i = 0; i < 3; ++i) {
        const Interval before = std::exchange(state.outputs[i], outputs[i]);
        if (before == outputs[i]) continue;
        if (!held_[i].tiles.empty()) {
            const Held::Tile& tile = held_[i].tiles[quotient(outputs[i].begin, tile_[i])];
            state.held_offsets[i] = tile.offset;
            state.inputs[i] = tile.inputs;
        } else if (!shift(i, before, outputs[i], state.inputs[i])) {
            state.inputs[i] = fill(i, scratch + offsets_[i], outputs[i]);
        }
    }
    return state.inputs;
}

const std::byte* Tables::entries(const std::byte* scratch, int axis) const {
    if (held_[axis].tiles.empty()) return scratch + offsets_[axis];
    return &held_[axis].entries[reinterpret_cast<const State*>(scratch)->held_offsets[axis]];
}

}  // namespace lanewise::cpu::windows
