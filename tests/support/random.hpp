#pragma once

#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <utility>
#include <vector>

namespace lanewise::test {

using Index = std::int64_t;

// SplitMix64. Unlike the standard distributions, it gives the same numbers with every compiler.
// Draw at most once among a call's arguments, whose order differs between compilers too.
class Random {
public:
    explicit Random(std::uint64_t seed) : state_(seed) {}

    std::uint64_t bits() {
        std::uint64_t mixed = state_ += 0x9E3779B97F4A7C15U;
        mixed = (mixed ^ (mixed >> 30U)) * 0xBF58476D1CE4E5B9U;
        mixed = (mixed ^ (mixed >> 27U)) * 0x94D049BB133111EBU;
        return mixed ^ (mixed >> 31U);
    }

    // Both ends are included.
    Index between(Index low, Index high) {
        return low + static_cast<Index>(bits() % static_cast<std::uint64_t>(high - low + 1));
    }

    double uniform(double low, double high) {
        return low + (high - low) * static_cast<double>(bits() >> 11U) * 0x1p-53;
    }

    bool chance(double probability) { return uniform(0, 1) < probability; }

    template <class Value>
    Value pick(std::initializer_list<Value> values) {
        return values.begin()[bits() % values.size()];
    }

    template <class Value>
    void shuffle(std::vector<Value>& values) {
        for (std::size_t left = values.size(); left > 1; --left) {
            std::swap(values[left - 1], values[bits() % left]);
        }
    }

private:
    std::uint64_t state_;
};

}  // namespace lanewise::test
