#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <limits>
#include <random>
#include <span>

namespace lanewise::fuzz {

// Reads a fuzzer's input as a series of choices, of which most are sensible and a few hostile.
//
// The first bytes are a seed, and each of the others is one choice. Past the end the choices follow
// from the seed, so that the shortest input describes a whole problem too.
class Choices {
public:
    explicit Choices(std::span<const std::uint8_t> input) {
        std::uint32_t seed = 0;
        const auto head = input.first(std::min(input.size(), sizeof seed));
        for (const std::uint8_t digit : head) seed = seed << 8U | digit;
        random_.seed(seed);
        rest_ = input.subspan(head.size());
    }

    // From 0 to below `count`, which is 256 at most.
    int below(int count) { return byte() % count; }

    // True about once in `count` times, but not for a byte of 0, which fuzzers are fond of.
    bool one_in(int count) { return below(count) == count - 1; }

    template <class List>
    auto among(const List& values) {
        return *(values.begin() + below(static_cast<int>(values.size())));
    }

    // Near 0, or near a power of two of either sign.
    std::int64_t hostile() {
        if (one_in(4)) return below(5) - 3;
        const int bits =
            one_in(2) ? among(std::array{15, 16, 24, 31, 32, 48, 61, 62, 63}) : below(64);
        const std::uint64_t value = (std::uint64_t{1} << bits) + below(3) - 1;
        return static_cast<std::int64_t>(one_in(6) ? -value : value);
    }

    std::int64_t mostly(std::int64_t usual, int rarity = 100) {
        return one_in(rarity) ? hostile() : usual;
    }

    // An enumerator, an axis or a flag.
    std::int32_t code(int count, int first = 0) {
        return static_cast<std::int32_t>(mostly(first + below(count), 200));
    }

    std::int64_t size() { return mostly(1 + below(one_in(5) ? 70 : 6), 16); }

    double real() {
        using Limits = std::numeric_limits<double>;
        if (!one_in(8)) return (1 + below(12)) / 4.0;
        const double odd = among(std::array{0.0, 1e-300, 1e-42, 1e-9, 1.0, 1e9, 3e38, 1e300,
                                            Limits::infinity(), Limits::quiet_NaN()});
        return one_in(3) ? -odd : odd;
    }

private:
    int byte() {
        if (rest_.empty()) return static_cast<int>(random_() >> 24U);
        const int next = rest_.front();
        rest_ = rest_.subspan(1);
        return next;
    }

    std::span<const std::uint8_t> rest_;
    std::mt19937 random_;
};

}  // namespace lanewise::fuzz
