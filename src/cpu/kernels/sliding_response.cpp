#include <optional>
#include <utility>

#include "core/text.hpp"
#include "cpu/kernels/response.hpp"
#include "cpu/kernels/walk.hpp"

// A window's sum is known one step behind its last term. So a step reads the next step's x, has its
// own powers, and finishes the gradient of the step before. Within a channel the rows lag likewise.
namespace lanewise::cpu {

using namespace jit;

namespace {

using Arguments = SlidingResponseKernel::Arguments;

// The steps that go side by side, to overlap their long chains. Where 16 registers hold only two,
// spills cost less than the waits.
int group_of(const Target& target) { return target.vector_registers > 16 ? 4 : 6; }

// The sums of windows along a line.
class Window {
public:
    Window(Builder& b, bool across_lanes, int before, int after)
        : b_(b),
          across_lanes_(across_lanes),
          before_(before),
          after_(after),
          last_(b.splat(0)),
          pairs_(last_),
          begun_(last_) {}

    // Takes the terms of a step, and gives the sums of the step before.
    Vec push(Vec terms) {
        if (!across_lanes_) {
            const Vec sum = begun_ + terms;
            begun_ = std::exchange(last_, terms) + terms;
            return sum;
        }
        const int lanes = b_.lanes();
        const Vec pairs = terms + from_lane(lanes - 1, last_, terms);
        Vec sum = begun_;
        for (int i = 2; i <= after_; i += 2) sum = sum + from_lane(i, pairs_, pairs);
        if (after_ % 2 == 1) sum = sum + from_lane(after_, last_, terms);
        begun_ = before_ > 0 ? pairs : terms;
        for (int i = 2; i <= before_; i += 2) {
            begun_ = begun_ + (i < before_ ? from_lane(lanes - i, pairs_, pairs)
                                           : from_lane(lanes - i, last_, terms));
        }
        last_ = terms;
        pairs_ = pairs;
        return sum;
    }

    std::array<Vec*, 3> state() { return {&last_, &pairs_, &begun_}; }

private:
    // Of two vectors in a row.
    Vec from_lane(int first, Vec low, Vec high) {
        return b_.permute(b_.keep_first(first, high, low),
                          b_.table([&](int lane) { return (lane + first) % b_.lanes(); }));
    }

    Builder& b_;
    bool across_lanes_;  // If not, it has three steps.
    int before_;
    int after_;
    Vec last_;
    Vec pairs_;  // Each term plus the one before it.
    Vec begun_;  // The sums of the last step, without the terms behind their own.
};

// What there is to do on a line. Only the first and the last rows of an image lack a stage.
struct Stages {
    bool squares = true;
    bool powers = true;
    bool gradient = true;
};

class Line {
public:
    // `start` is the way from each tensor to the row of the squares.
    Line(Builder& b, const SlidingResponseKernel& kernel, Stages stages, Int start)
        : b_(b),
          kernel_(kernel),
          stages_(stages),
          stride_(b.argument(&Arguments::step_stride)),
          squares_(b, kernel.across_channels, kernel.before, kernel.after),
          shares_(b, kernel.across_channels, kernel.after, kernel.before) {
        const Int lag = kernel.across_channels ? 0 : b.argument(&Arguments::line_stride);
        const Int x = b.argument(&Arguments::x) + start;
        const Int dst = b.argument(&Arguments::dst) + start;
        next_x_ = x + stride_;
        x_ = x - lag;
        dst_gradient_ = b.argument(&Arguments::dst_gradient) + start - lag;
        last_x_ = x_ - lag - stride_;
        dst_ = kernel.is_gradient ? dst - lag - lag - stride_ : dst - lag;
    }

    void generate() {
        const IntVariable done = b_.variable(0);
        const IntVariable offset = b_.variable(0);
        columns_ = kernel_.across_channels ? 0 : b_.argument(&Arguments::columns);
        take_squares({next_x_ - stride_}, 0, kernel_.last_steps == 1);

        std::vector<Vec*> state{&last_value_};
        for (Window* window : {&squares_, &shares_}) {
            for (Vec* each : window->state()) state.push_back(each);
        }
        std::vector<VecVariable> carried;
        for (Vec* each : state) *each = carried.emplace_back(b_.vector_variable(*each));
        const int count = group_of(b_.target());
        b_.loop(done < b_.argument(&Arguments::steps) - kernel_.last_steps, [&] {
            group(done, offset, count, false);
            for (std::size_t i = 0; i < state.size(); ++i) carried[i].set(*state[i]);
            done += count;
            offset += stride_ * count;
        });
        for (std::size_t i = 0; i < state.size(); ++i) *state[i] = carried[i];
        group(done, offset, kernel_.last_steps, true);
    }

private:
    // The vectors of a column: for each window its last row and the sum of its last two, and the
    // last value.
    enum Slot : std::uint8_t { square_rows = 0, share_rows = 2, value_row = 4 };

    [[nodiscard]] Elements elements(bool is_last) const {
        return {kernel_.type, is_last || !kernel_.across_channels ? kernel_.lanes : 0};
    }

    [[nodiscard]] Address slot(int step, int number) const {
        return {columns_,
                (step * SlidingResponseKernel::column_vectors + number) * b_.vector_bytes()};
    }

    // Takes the terms of a row, if there is one, and gives the sum of three for the row before.
    Vec sum_down(std::optional<Vec> terms, bool is_top, int step, Slot rows) {
        if (kernel_.across_channels) return *terms;
        const Vec two = is_top ? *terms : b_.load(slot(step, rows + 1));
        if (!terms) return two;
        b_.store(slot(step, rows + 1), is_top ? *terms : b_.load(slot(step, rows)) + *terms);
        b_.store(slot(step, rows), *terms);
        return two + *terms;
    }

    Vec take_squares(const Address& x, int step, bool is_last) {
        std::optional<Vec> squares;
        if (stages_.squares) {
            const Vec value = b_.load_f32(x, elements(is_last));
            squares = value * value;
        }
        return squares_.push(sum_down(squares, !stages_.powers && squares, step, square_rows));
    }

    void finish(Int offset, Vec shares, bool is_last) {
        const Vec x = b_.load_f32({last_x_, offset, 0}, elements(is_last));
        b_.store_f32({dst_, offset, 0}, kernel_.formula.gradient(b_, shares, x, last_value_),
                     elements(is_last));
    }

    void prefetch(Int offset) {
        const Int ahead = offset + b_.argument(&Arguments::ahead);
        b_.prefetch({next_x_, ahead, 0}, 1);
        if (kernel_.is_gradient) b_.prefetch({dst_gradient_, ahead, 0}, 1);
        b_.prefetch({dst_, ahead, 0}, 1);
    }

    void group(Int done, Int first, int count, bool ends) {
        const Index column = SlidingResponseKernel::column_vectors * b_.vector_bytes();
        if (!kernel_.across_channels) columns_ = b_.argument(&Arguments::columns) + done * column;
        const int last = ends ? count - 1 : -1;
        std::vector<Int> offsets{first};
        std::vector<Vec> sums;
        for (int i = 0; i < count; ++i) {
            sums.push_back(i == last
                               ? squares_.push(b_.splat(0))
                               : take_squares({next_x_, offsets[i], 0}, i + 1, i + 1 == last));
            prefetch(offsets[i]);
            offsets.push_back(offsets[i] + stride_);
        }

        std::vector<ResponseFormula::Terms> terms(count);
        b_.side_by_side(stages_.powers ? count : 0, [&](int i) {
            const Elements which = elements(i == last);
            const auto x = [&] { return b_.load_f32({x_, offsets[i], 0}, which); };
            if (kernel_.is_gradient) {
                terms[i] = kernel_.formula.terms(b_, sums[i], x, [&] {
                    return b_.load_f32({dst_gradient_, offsets[i], 0}, which);
                });
            } else {
                b_.store_f32({dst_, offsets[i], 0}, kernel_.formula.forward(b_, sums[i], x), which);
            }
        });
        if (!kernel_.is_gradient || !(stages_.powers || stages_.gradient)) return;

        for (int i = 0; i < count; ++i) {
            const auto share = stages_.powers ? std::optional(terms[i].share) : std::nullopt;
            const Vec shares = shares_.push(sum_down(share, !stages_.gradient, i, share_rows));
            if (stages_.gradient)
                b_.when((i == 0 ? done : 1) > 0, [&] { finish(offsets[i], shares, false); });
            last_value_ = kernel_.across_channels ? terms[i].value : b_.load(slot(i, value_row));
            if (!kernel_.across_channels && stages_.powers)
                b_.store(slot(i, value_row), terms[i].value);
        }
        if (ends && stages_.gradient) finish(offsets[count], shares_.push(b_.splat(0)), true);
    }

    Builder& b_;
    const SlidingResponseKernel& kernel_;
    Stages stages_;
    Int stride_;

    // For the first step, and so some lie outside the line.
    Int next_x_;
    Int x_;
    Int dst_gradient_;
    Int last_x_;
    Int dst_;

    Int columns_;  // At the first step of the group.
    Window squares_;
    Window shares_;  // Its mirror image: the windows that hold an element.
    Vec last_value_;
};

}  // namespace

// The loop never reads the last step, which may have fewer lanes.
int SlidingResponseKernel::last_steps_of(const Target& target, Index steps) {
    return steps == 1 ? 1 : static_cast<int>((steps - 2) % group_of(target) + 2);
}

std::string SlidingResponseKernel::name() const {
    return text("response_sliding_{}_{}_{}_reach{}x{}_last{}_lanes{} {}",
                is_gradient ? "gradient" : "forward", across_channels ? "across" : "within",
                name_of(type), before, after, last_steps, lanes, formula.name());
}

void SlidingResponseKernel::generate(Builder& b) const {
    const IntVariable start = b.variable(0);
    const auto line = [&](Stages stages) {
        Line(b, *this, stages, start).generate();
        start += b.argument(&Arguments::line_stride);
    };
    if (across_channels) return b.repeat(b.argument(&Arguments::lines), [&] { line({}); });
    line({.powers = false, .gradient = false});
    if (is_gradient) line({.gradient = false});
    b.repeat(b.argument(&Arguments::lines) - (is_gradient ? 2 : 1), [&] { line({}); });
    line({.squares = false});
    if (is_gradient) line({.squares = false, .powers = false});
}

}  // namespace lanewise::cpu
