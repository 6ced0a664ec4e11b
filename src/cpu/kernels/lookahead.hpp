#pragma once

#include <utility>

#include "core/text.hpp"
#include "cpu/jit/builder.hpp"

namespace lanewise::cpu {

// `rows` ranges of `width` bytes each, `stride` bytes apart.
struct Ranges {
    const std::byte* data = nullptr;
    Index width = 0;
    Index stride = 0;
    Index rows = 1;

    [[nodiscard]] bool has_gaps() const { return rows > 1 && stride != width; }
};

// Brings a region into L2 at an even pace. Each turn of a kernel's inner loop takes so many
// `steps`, and a step is a line from each of several equal parts of the region.
struct Lookahead {
    int steps = 0;
    int streams = 1;
    bool gaps = false;

    // Among a kernel's arguments. It carries on from one call to the next.
    struct State {
        const std::byte* at = nullptr;
        const std::byte* row_end = nullptr;
        Index step = 0;
        Index width = 0;
        Index stride = 0;
        Index spacing = 0;  // Of the streams.
    };

    // The least that covers a region like this one in so many turns.
    static Lookahead covering(const Ranges& region, Index turns, int most_streams) {
        if (region.width == 0) return {};
        constexpr Index most_lines = 16;
        const Index lines = ceil_div(region.width, cache_line) * region.rows;
        const Index needed = std::min(ceil_div(lines, turns), most_lines);
        const Index steps = ceil_div(needed, most_streams);
        return {static_cast<int>(steps), static_cast<int>(ceil_div(needed, steps)),
                region.has_gaps()};
    }

    [[nodiscard]] std::string name() const {
        return text("ahead {}x{}{}", steps, streams, gaps ? " with gaps" : "");
    }

    // Sizes are divided as 32-bit numbers, which is much quicker.
    [[nodiscard]] State start(Ranges region, Index turns) const {
        const auto divide = [](Index a, Index b) {
            return Index{static_cast<unsigned>(a + b - 1) / static_cast<unsigned>(b)};
        };
        Index spacing = 0;
        if (gaps) {
            region.rows = divide(region.rows, streams);
            spacing = region.rows * region.stride;
        } else {
            spacing = region.width = divide(region.width * std::exchange(region.rows, 1), streams);
        }
        const Index steps_a_row = std::max<Index>(divide(turns * steps + 1, region.rows) - 1, 1);
        return {.at = region.data,
                .row_end = region.data + region.width,
                .step = std::min(divide(region.width, steps_a_row), cache_line),
                .width = region.width,
                .stride = region.stride,
                .spacing = spacing};
    }
};

// Generates a Lookahead.
class Prefetcher {
public:
    Prefetcher(jit::Builder& b, Lookahead pace, jit::Address state)
        : b_(b),
          pace_(pace),
          state_(state),
          at_(b.variable(field(&State::at))),
          row_end_(b.variable(field(&State::row_end))),
          step_(field(&State::step)),
          spacing_(field(&State::spacing)) {}

    // The steps of one of a turn's so many `parts`.
    void turn(int part = 0, int parts = 1) const {
        for (Index step = pace_.steps * (part + 1) / parts - pace_.steps * part / parts; step > 0;
             --step) {
            jit::Int line = at_;
            for (int stream = 0; stream < pace_.streams; ++stream, line = line + spacing_)
                b_.prefetch(line, 2);
            at_ += step_;
            if (!pace_.gaps) continue;
            b_.when(at_ >= row_end_, [&] {
                row_end_ += field(&State::stride);
                at_.set(row_end_ - field(&State::width));
            });
        }
    }

    void save() const {
        b_.store_scalar(jit::Builder::member(state_, &State::at), at_);
        b_.store_scalar(jit::Builder::member(state_, &State::row_end), row_end_);
    }

private:
    using State = Lookahead::State;

    template <class Member>
    [[nodiscard]] jit::Int field(Member State::* member) const {
        return b_.load_scalar(jit::Builder::member(state_, member));
    }

    jit::Builder& b_;
    Lookahead pace_;
    jit::Address state_;
    jit::IntVariable at_;
    jit::IntVariable row_end_;
    jit::Int step_;
    jit::Int spacing_;
};

}  // namespace lanewise::cpu
