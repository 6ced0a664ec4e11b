#pragma once

#include "cpu/jit/builder.hpp"

namespace lanewise::cpu {

// `rows` ranges of `width` bytes each, `stride` bytes apart.
struct Region {
    const std::byte* data = nullptr;
    Index width = 0;
    Index stride = 0;
    Index rows = 1;
};

// Brings a region into L2 at an even pace, a little in each turn of a kernel's inner loop: `steps`
// times `lines` adjacent cache lines.
struct Lookahead {
    int steps = 0;
    int lines = 0;

    // Among a kernel's arguments. It carries on from one call to the next.
    struct State {
        const std::byte* at = nullptr;
        const std::byte* row_end = nullptr;
        Index step = 0;
        Index width = 0;
        Index stride = 0;
    };

    // The least that covers a region like this one in so many turns.
    static Lookahead covering(const Region& region, Index turns) {
        constexpr Index most_lines = 4;
        constexpr Index most_steps = 16;
        const Index row_lines = ceil_div(std::max<Index>(region.width, 1), cache_line);
        const Index needed = ceil_div(row_lines * region.rows, turns);
        const Index lines = std::clamp<Index>(needed, 1, std::min(row_lines, most_lines));
        return {static_cast<int>(std::min(ceil_div(needed, lines), most_steps)),
                static_cast<int>(lines)};
    }

    [[nodiscard]] State start(const Region& region, Index turns) const {
        const Index steps_a_row = std::max<Index>(turns * steps / region.rows, 1);
        return {.at = region.data,
                .row_end = region.data + region.width,
                .step = std::min(ceil_div(region.width, steps_a_row), lines * cache_line),
                .width = region.width,
                .stride = region.stride};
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
          step_(field(&State::step)) {}

    void turn() const {
        for (int step = 0; step < pace_.steps; ++step) {
            for (Index line = 0; line < pace_.lines; ++line)
                b_.prefetch({at_, line * cache_line}, 2);
            at_ += step_;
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
};

}  // namespace lanewise::cpu
