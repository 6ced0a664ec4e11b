#pragma once

#include <cstdint>
#include <initializer_list>
#include <random>
#include <string_view>

namespace lanewise::bench {

// Random choices that a seed fixes on every system, which the standard's distributions do not.
class Dice {
public:
    template <class Value>
    struct Weighted {
        int weight;
        Value value;
    };

    explicit Dice(std::uint64_t seed) : engine_(seed) {}

    // Both ends included.
    std::int64_t between(std::int64_t low, std::int64_t high) {
        return low + static_cast<std::int64_t>(engine_() % (high - low + 1));
    }

    bool percent(int chance) { return between(0, 99) < chance; }

    template <class Values>
    auto among(const Values& values) {
        return std::begin(values)[between(0, std::ssize(values) - 1)];
    }

    // Each is as likely as the others. One that is listed twice is twice as likely.
    std::int64_t number(std::initializer_list<std::int64_t> values) { return among(values); }
    std::string_view word(std::initializer_list<std::string_view> values) { return among(values); }

    template <class Value = std::string_view>
    Value weighted(std::initializer_list<Weighted<Value>> values) {
        int total = 0;
        for (const auto& each : values) total += each.weight;
        const auto* found = values.begin();
        for (auto left = between(0, total - 1); left >= found->weight; ++found)
            left -= found->weight;
        return found->value;
    }

private:
    std::mt19937_64 engine_;
};

}  // namespace lanewise::bench
