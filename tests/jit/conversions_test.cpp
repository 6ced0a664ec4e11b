// The Builder's conversions against the definition of each type in support/numbers.hpp.

#include <cmath>
#include <limits>

#include "core/text.hpp"
#include "core/types.hpp"
#include "jit/harness.hpp"
#include "support/guarded_memory.hpp"
#include "support/numbers.hpp"
#include "support/random.hpp"

namespace lanewise::jit {
namespace {

constexpr Types narrow_types = {bf16, f16, f8_e4m3, f8_e5m2, s8, u8, s4, u4};

using Bytes = std::vector<std::uint8_t>;
using Step = std::function<void(Builder&, Address from, Address to)>;

struct Arguments {
    const void* src = nullptr;
    void* dst = nullptr;
};

// Takes the step `count` times, moving on by so many bytes.
void sweep(const Target& target, Arguments arguments, Index count, Index src_step, Index dst_step,
           const Step& step) {
    const Program program = record(target, [&](Builder& b) {
        const IntVariable src = b.variable(b.argument(&Arguments::src));
        const IntVariable dst = b.variable(b.argument(&Arguments::dst));
        b.repeat(count, [&] {
            step(b, src, dst);
            src += src_step;
            dst += dst_step;
        });
    });
    run(target, program, &arguments);
}

// Tells zeros apart, and no NaN from another.
bool is_same(double a, double b) {
    return std::isnan(a) ? std::isnan(b) : a == b && std::signbit(a) == std::signbit(b);
}

// Each pattern of the type, at least once, filling whole vectors of any length.
Bytes every_pattern(DataType type) {
    Bytes bytes;
    for (int pattern = 0; pattern < 1 << std::max(bits_of(type), 8); ++pattern) {
        bytes.push_back(static_cast<std::uint8_t>(pattern));
        if (bits_of(type) == 16) bytes.push_back(static_cast<std::uint8_t>(pattern >> 8));
    }
    return bytes;
}

Index count_in(const Bytes& bytes, DataType type) { return 8 * std::ssize(bytes) / bits_of(type); }

std::vector<float> values_of(const Bytes& bytes, DataType type) {
    std::vector<float> values;
    for (Index i = 0; i < count_in(bytes, type); ++i) {
        values.push_back(static_cast<float>(test::read_element(bytes.data(), i, type)));
    }
    return values;
}

// Every number of the type, every tie between two and the floats beside it, and what is out of
// range.
std::vector<float> hard_values(DataType type) {
    using Limits = std::numeric_limits<float>;
    std::vector<float> numbers = values_of(every_pattern(type), type);
    std::erase_if(numbers, [](float x) { return !std::isfinite(x); });
    std::ranges::sort(numbers);
    const double last_gap = is_float(type) ? numbers.back() - numbers.rbegin()[1] : 1;

    std::vector<float> values = numbers;
    const auto add_tie = [&](double tie) {
        const auto x = static_cast<float>(tie);
        values.insert(values.end(),
                      {x, std::nextafter(x, -HUGE_VALF), std::nextafter(x, HUGE_VALF)});
    };
    for (std::size_t i = 1; i < numbers.size(); ++i)
        add_tie((double{numbers[i - 1]} + numbers[i]) / 2);
    add_tie(numbers.front() - last_gap / 2);
    add_tie(numbers.back() + last_gap / 2);
    for (const float x :
         {Limits::denorm_min(), Limits::min(), 0x1p31F, Limits::max(), Limits::infinity()}) {
        values.insert(values.end(), {x, -x});
    }
    for (const Lane nan :
         {0x7F800001U, 0x7F808000U, 0x7FC00000U, 0x7FFFFFFFU, 0xFF800001U, 0xFFFFFFFFU}) {
        values.push_back(std::bit_cast<float>(nan));
    }
    test::Random random(1);
    for (int i = 0; i < 1000 || values.size() % 64 != 0; ++i) {
        values.push_back(std::bit_cast<float>(static_cast<Lane>(random.bits())));
    }
    return values;
}

void expect_same(const std::vector<float>& actual, const std::vector<float>& expected,
                 const char* how) {
    const auto [found, wanted] = std::ranges::mismatch(actual, expected, is_same);
    EXPECT_TRUE(found == actual.end())
        << text("{}: element {} is {:a}, not {:a}", how, found - actual.begin(), *found, *wanted);
}

class Conversions : public testing::TestWithParam<DataType> {};

TEST_P(Conversions, WidenEveryPattern) {
    const DataType type = GetParam();
    const Bytes patterns = every_pattern(type);
    const std::vector<float> expected = values_of(patterns, type);
    for_each_target([&](const Target& target) {
        const auto check = [&](const char* how, int count,
                               const std::function<Vec(Builder&, Address)>& read) {
            std::vector<float> actual(expected.size());
            sweep(target, {patterns.data(), actual.data()}, std::ssize(actual) / count,
                  bytes_for(count, type), Index{4} * count,
                  [&](Builder& b, Address from, Address to) {
                      b.store(to, read(b, from), {f32, count});
                  });
            expect_same(actual, expected, how);
        };
        check("load_f32", target.lanes,
              [&](Builder& b, Address at) { return b.load_f32(at, {type}); });
        check("decode", target.lanes,
              [&](Builder& b, Address at) { return b.decode(b.load(at, {type}), type); });
        if (is_int4(type) || target.lanes == 64) return;
        check("broadcast_f32", 1, [&](Builder& b, Address at) {
            return b.permute(b.broadcast_f32(at, type), b.splat(b.lanes() - 1));
        });
    });
}

TEST_P(Conversions, RoundEveryTie) {
    const DataType type = GetParam();
    const std::vector<float> values = hard_values(type);
    std::vector<float> expected = values;
    for (float& value : expected) value = static_cast<float>(test::rounded(value, type));
    for_each_target([&](const Target& target) {
        const Index vectors = std::ssize(values) / target.lanes;
        Bytes stored(bytes_for(std::ssize(values), type));
        sweep(target, {values.data(), stored.data()}, vectors, target.vector_bytes(),
              bytes_for(target.lanes, type),
              [&](Builder& b, Address from, Address to) { b.store_f32(to, b.load(from), {type}); });
        expect_same(values_of(stored, type), expected, "store_f32");

        // What `encode` gives must also be extended as a load would extend it.
        std::vector<float> actual(values.size());
        sweep(target, {values.data(), actual.data()}, vectors, target.vector_bytes(),
              target.vector_bytes(), [&](Builder& b, Address from, Address to) {
                  const Vec lanes = b.encode(b.load(from), type);
                  const Vec excess = is_float(type) ? b.shift_right(lanes, bits_of(type)) : 0.0F;
                  b.store(to, b.integer_select(excess, Compare::equal, 0.0F, b.decode(lanes, type),
                                               0.1F));
              });
        expect_same(actual, expected, "encode");
    });
}

TEST_P(Conversions, TouchOnlyTheirElements) {
    const DataType type = GetParam();
    test::Random random(2);
    for_each_target([&](const Target& target) {
        for (int count = 1; count <= target.lanes; ++count) {
            const auto bytes = static_cast<std::size_t>(bytes_for(count, type));
            const test::GuardedMemory memory(bytes,
                                             count % 3 == 0 ? test::Edge::start : test::Edge::end);
            void* const elements = memory.bytes().data();
            std::vector<float> values(target.lanes);
            for (float& value : values) value = static_cast<float>(random.between(1, 7));
            const bool shares_a_byte = is_int4(type) && count % 2 != 0;
            const double neighbour = type == s4 ? -3 : 13;
            if (shares_a_byte) test::write_element(elements, count, type, neighbour);

            sweep(target, {values.data(), elements}, 1, 0, 0,
                  [&](Builder& b, Address from, Address to) {
                      b.store_f32(to, b.load(from), {type, count});
                  });
            std::vector<float> loaded(values.size(), 1);
            sweep(target, {elements, loaded.data()}, 1, 0, 0,
                  [&](Builder& b, Address from, Address to) {
                      b.store(to, b.load_f32(from, {type, count}));
                  });
            std::fill(values.begin() + count, values.end(), 0.0F);
            ASSERT_EQ(loaded, values) << count << " elements";
            ASSERT_TRUE(memory.slack_is_poisoned());
            ASSERT_TRUE(!shares_a_byte || test::read_element(elements, count, type) == neighbour);
        }
    });
}

INSTANTIATE_TEST_SUITE_P(, Conversions, testing::ValuesIn(narrow_types),
                         [](const auto& type) { return std::string(name_of(type.param)); });

}  // namespace
}  // namespace lanewise::jit
