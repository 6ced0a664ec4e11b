#include "cpu/kernels/tap_sums.hpp"

#include <map>

#include "core/text.hpp"

namespace lanewise::cpu {
namespace {

using namespace jit;
using Arguments = TapSums::Arguments;

// TapSums::Inside, as the loops move on.
struct Range {
    Range(Builder& b, TapSums::Inside Arguments::* inside)
        : begin(b.variable(
              b.load_scalar(Builder::member(b.argument_address(inside), &TapSums::Inside::begin)))),
          end(b.variable(
              b.load_scalar(Builder::member(b.argument_address(inside), &TapSums::Inside::end)))) {}

    void when_inside(Builder& b, Index position, const Builder::Body& body, bool tests_begin = true,
                     bool tests_end = true) const {
        const Condition always{};
        b.when(tests_begin ? begin <= position : always,
               [&] { b.when(tests_end ? end > position : always, body); });
    }

    void advance(Index positions) const {
        begin -= positions;
        end -= positions;
    }

    IntVariable begin;
    IntVariable end;
};

class SumGenerator {
public:
    SumGenerator(Builder& b, const TapSums& spec) : b_(b), spec_(spec), down_(b, &Arguments::down) {
        const int count = spec.height.taps * spec.width.taps + (spec.has_bias ? 1 : 0);
        for (int i = 0; i < count; ++i) sums_.push_back(b.vector_variable(0.0F));
    }

    void generate() {
        const IntVariable input = b_.variable(b_.argument(&Arguments::input));
        const IntVariable output = b_.variable(b_.argument(&Arguments::output));
        b_.repeat(b_.argument(&Arguments::lines), [&] {
            sum_line(input, output);
            input += b_.argument(&Arguments::input_line_stride) * spec_.height.stride;
            output += b_.argument(&Arguments::output_line_stride);
            down_.advance(spec_.height.stride);
        });
        store();
    }

private:
    struct Place {
        IntVariable input;
        IntVariable output;
        IntVariable left;
        Range across;
    };

    // A turn takes as many pixels as the registers hold, and the last one whatever is left.
    void sum_line(Int input, Int output) {
        constexpr int most_pixels = 8;
        const int turn = std::min(
            b_.target().vector_registers - 2 - spec_.height.taps * spec_.width.taps, most_pixels);
        const Place at{b_.variable(input), b_.variable(output),
                       b_.variable(b_.argument(&Arguments::pixels)), Range(b_, &Arguments::across)};
        b_.loop(at.left >= turn, [&] {
            sum_pixels(at, turn);
            at.input += Int(turn * spec_.width.stride) * spec_.input_bytes;
            at.output += Int(turn) * spec_.output_bytes;
            at.left -= turn;
            at.across.advance(turn * spec_.width.stride);
        });
        sum_rest(at, {1, turn});
    }

    // Finds by bisection how many pixels are left, if it is one of these numbers.
    void sum_rest(const Place& at, Interval counts) {
        if (counts.size() == 1) {
            b_.when(at.left > 0, [&] { sum_pixels(at, static_cast<int>(counts.begin)); });
            return;
        }
        const Index middle = counts.begin + counts.size() / 2;
        b_.when(at.left < middle, [&] { sum_rest(at, {counts.begin, middle}); });
        b_.when(at.left >= middle, [&] { sum_rest(at, {middle, counts.end}); });
    }

    [[nodiscard]] Index position_of(int pixel, Index tap) const {
        return pixel * spec_.width.stride + tap * spec_.width.dilation;
    }

    void sum_pixels(const Place& at, int pixels) {
        const Elements channels{f32, spec_.channels};
        struct Use {
            int tap;
            Vec factor;
        };
        std::map<Index, std::vector<Use>> uses;  // By position.
        for (int pixel = 0; pixel < pixels; ++pixel) {
            const Vec factor = b_.load({at.output, Int(pixel) * spec_.output_bytes, 0}, channels);
            if (spec_.has_bias) sums_.back() += factor;
            for (int tap = 0; tap < spec_.width.taps; ++tap)
                uses[position_of(pixel, tap)].push_back({tap, factor});
        }
        for (int row = 0; row < spec_.height.taps; ++row) {
            const Index down = row * spec_.height.dilation;
            down_.when_inside(b_, down, [&] {
                const Int line = at.input + b_.argument(&Arguments::input_line_stride) * down;
                for (const auto& entry : uses) {
                    const auto multiply = [&] {
                        const Vec x =
                            b_.load({line, Int(entry.first) * spec_.input_bytes, 0}, channels);
                        for (const auto& [tap, factor] : entry.second) {
                            const VecVariable& sum = sums_[row * spec_.width.taps + tap];
                            sum.set(b_.fma(x, factor, sum));
                        }
                    };
                    at.across.when_inside(b_, entry.first, multiply, entry.first < spec_.leading,
                                          uses.rbegin()->first - entry.first < spec_.trailing);
                }
            });
        }
        prefetch(at, pixels);
    }

    // The next vector of channels, where pixels lie too far apart for the hardware to follow them.
    // With a stride there is too little arithmetic to hide so many requests.
    void prefetch(const Place& at, int pixels) {
        constexpr Index followed_bytes = 1024;
        if (spec_.input_bytes <= followed_bytes || spec_.height.stride * spec_.width.stride > 1)
            return;
        const Index ahead = b_.vector_bytes();
        const Int middle_line = at.input + b_.argument(&Arguments::input_line_stride) *
                                               (spec_.height.taps / 2 * spec_.height.dilation);
        for (int pixel = 0; pixel < pixels; ++pixel) {
            const Index middle = position_of(pixel, spec_.width.taps / 2);
            b_.prefetch({at.output, Int(pixel) * spec_.output_bytes, ahead}, 2);
            b_.prefetch({middle_line, Int(middle) * spec_.input_bytes, ahead}, 2);
        }
    }

    void store() {
        const auto add = [&](Address to, Vec sum) { b_.store(to, sum + b_.load(to)); };
        const Int sums = b_.argument(&Arguments::sums);
        for (int row = 0; row < spec_.height.taps; ++row) {
            b_.when(b_.argument(&Arguments::rows) > row, [&] {
                for (int i = row * spec_.width.taps; i < (row + 1) * spec_.width.taps; ++i)
                    add({sums, i * b_.vector_bytes()}, sums_[i]);
            });
        }
        if (!spec_.has_bias) return;
        const Int bias = b_.argument(&Arguments::bias);
        b_.when(bias != 0, [&] { add(bias, sums_.back()); });
    }

    Builder& b_;
    const TapSums& spec_;
    Range down_;
    std::vector<VecVariable> sums_;  // The bias's is the last.
};

}  // namespace

std::string TapSums::name() const {
    return text(
        "tap sums {}x{} stride {}x{} dilation {}x{} edges {},{} of {} channels bytes {},{}{}",
        height.taps, width.taps, height.stride, width.stride, height.dilation, width.dilation,
        leading, trailing, channels, input_bytes, output_bytes, has_bias ? " bias" : "");
}

void TapSums::generate(Builder& b) const { SumGenerator(b, *this).generate(); }

}  // namespace lanewise::cpu
