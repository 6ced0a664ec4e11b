#pragma once

#include "core/integers.hpp"

namespace lanewise::cpu {

// Cuts a long sum into chunks, and orders their addition so that no run of additions is long.
//
// A run of n terms of one sign can err by n * 2.2e-8 of its sum. So each chunk is summed from zero,
// and the chunks' sums are gathered on a stack like the digits of a counter: a level takes `radix`
// sums, and is then added to the one below it. The order depends on the length alone.
class Chunks {
public:
    static constexpr Index longest = 384;

    // What a chunk's sum does: it takes `addends` partial sums off the stack, from `level` up, and
    // goes to `level` itself.
    struct Addition {
        Index level = 0;
        Index addends = 0;
    };

    // A sum of no terms has one chunk, which is empty. Chunks begin at multiples of `granule`,
    // which by default keeps the groups of an atom and unrolled loops whole.
    explicit Chunks(Index terms, Index limit = longest, Index granule = 16)
        : terms_(terms),
          size_(round_up(ceil_div(terms, std::max<Index>(ceil_div(terms, limit), 1)), granule)),
          count_(terms == 0 ? 1 : ceil_div(terms, size_)) {}

    // Sums of bytes are exact, and take four terms to a lane.
    static Chunks of(Index terms, DataType sum) {
        return Chunks(terms, sum == s32 ? 4 * longest : longest);
    }

    [[nodiscard]] Index count() const { return count_; }
    [[nodiscard]] Index size() const { return size_; }

    Interval operator[](Index chunk) const {
        return {chunk * size_, std::min(terms_, (chunk + 1) * size_)};
    }

    // The most partial sums that the stack holds.
    [[nodiscard]] Index levels() const {
        Index digits = 0;
        for (Index rest = count_ - 1; rest > 0; rest /= radix) ++digits;
        return digits;
    }

    [[nodiscard]] Addition addition(Index chunk) const {
        const Index level = chunk + 1 == count_ ? 0 : depth(chunk + 1) - 1;
        return {level, depth(chunk) - level};
    }

private:
    static constexpr Index radix = 16;

    // The height of the stack after so many chunks: their number's digits that are not zero.
    static Index depth(Index chunks) {
        Index digits = 0;
        for (; chunks > 0; chunks /= radix) digits += chunks % radix != 0 ? 1 : 0;
        return digits;
    }

    Index terms_;
    Index size_;
    Index count_;
};

}  // namespace lanewise::cpu
