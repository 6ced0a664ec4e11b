#include "lanewise/attention.hpp"

#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <limits>
#include <set>

#include "support/errors.hpp"
#include "support/random_layout.hpp"
#include "support/settings.hpp"
#include "support/trial.hpp"

namespace lanewise::test {
namespace {

using Causal = Attention::Causal;

constexpr double infinity = std::numeric_limits<double>::infinity();
constexpr double not_a_number = std::numeric_limits<double>::quiet_NaN();

struct Values {
    Array query{};
    Array key{};
    Array value{};
    Array mask{};
};

// The row of an array that belongs to a position in dst, with the heads of a group sharing theirs.
const double* row_of(const Array& array, const Dims& index, const Dims& shape, Index row) {
    Index position = 0;
    const Index rank = std::ssize(array.shape);
    for (Index dim = -rank; dim < -1; ++dim) {
        const Index size = array.shape.end()[dim];
        const Index own = dim == -2 ? row % size : index.end()[dim] * size / shape.end()[dim];
        position = position * size + own;
    }
    return array.values.data() + (rank > 0 ? position * array.shape.back() : 0);
}

// A key that a query sees.
struct Seen {
    const double* value;
    double score;
};

// Also raises `largest` to the largest root sum of squares of a score's terms.
std::vector<Seen> seen_keys(const Attention& attention, const Values& given, const Dims& index,
                            const Dims& shape, double& largest) {
    const Index depth = attention.query.size(-1);
    const Index keys = attention.key.size(-2);
    const Index i = index.end()[-2];
    const double scale = attention.scale ? *attention.scale : 1 / std::sqrt(depth);
    const Index diagonal = attention.causal == Causal::top_left ? 0 : keys - shape.end()[-2];
    const double* query = row_of(given.query, index, shape, i);
    std::vector<Seen> seen;
    for (Index j = 0; j < keys && (attention.causal == Causal::none || j <= i + diagonal); ++j) {
        double score = 0;
        if (attention.mask) {
            const Index length = attention.mask->rank() > 0 ? attention.mask->size(-1) : 1;
            score = row_of(given.mask, index, shape, i)[j % length];
            if (attention.mask->type == u8) score = score == 0 ? -infinity : 0;
            if (score == -infinity) continue;
        }
        const double* key = row_of(given.key, index, shape, j);
        double squares = 0;
        for (Index d = 0; d < depth; ++d) {
            const double term = scale * query[d] * key[d];
            score += term;
            squares += term * term;
        }
        if (std::isfinite(squares)) largest = std::max(largest, std::sqrt(squares));
        if (score != -infinity) seen.push_back({row_of(given.value, index, shape, j), score});
    }
    return seen;
}

// The bound is that of docs/numerics.md.
Expected reference(const Attention& attention, const Values& given, const Dims& shape) {
    Array result = Array::filled(shape, 0);
    Array squares = result;
    double largest_score = 0;
    for (Index first = 0; first < result.size(); first += shape.back()) {
        const std::vector<Seen> seen =
            seen_keys(attention, given, index_at(shape, first), shape, largest_score);
        double maximum = -infinity;
        double sum = 0;
        for (const Seen& key : seen) maximum = std::max(maximum, key.score);
        for (const Seen& key : seen) sum += std::exp(key.score - maximum);
        for (const Seen& key : seen) {
            const double weight = std::exp(key.score - maximum) / sum;
            for (Index e = 0; e < shape.back(); ++e) {
                const double term = weight * key.value[e];
                result[first + e] += term;
                squares[first + e] += term * term;
            }
        }
    }
    return {result, error_bound(result, squares) * std::max(1.0, largest_score / 4)};
}

Trial trial_of(const Attention& attention, Values values) {
    Trial trial{.plan = planner(attention)};
    const auto add = [&](Role role, const Tensor& tensor, Array& array) {
        array = trial.inputs.emplace_back(role, make_input(tensor, array)).second.values;
    };
    add(Role::query, attention.query, values.query);
    add(Role::key, attention.key, values.key);
    add(Role::value, attention.value, values.value);
    if (attention.mask) add(Role::mask, *attention.mask, values.mask);
    const Dims shape = plan(attention).dst().shape();
    trial.expected = reference(attention, values, shape);
    const Index rows = element_count({shape.begin(), shape.end() - 1});
    trial.work = static_cast<double>((rows + 8) * (attention.key.size(-2) + 1) *
                                     (attention.query.size(-1) + shape.back() + 20));
    return trial;
}

// Dense f32 tensors of these shapes.
Attention dense(const Dims& query, const Dims& key, Index width) {
    Dims value = key;
    value.back() = width;
    return {Tensor::dense(f32, query), Tensor::dense(f32, key), Tensor::dense(f32, value)};
}

Values random_values(Random& random, const Attention& attention, double spread = 1) {
    Values values;
    values.query = Array::uniform(random, attention.query.shape(), -spread, spread);
    values.key = Array::uniform(random, attention.key.shape(), -1, 1);
    values.value = Array::uniform(random, attention.value.shape(), -1, 1);
    return values;
}

// Scattered holes, or long stretches that hide whole blocks and whole rows.
Array random_mask(Random& random, const Tensor& mask) {
    Array values = Array::uniform(random, mask.shape(), mask.type == u8 ? 1 : -2, 3);
    const double switching = random.pick({0.5, 0.02, 0.002});
    bool hidden = random.chance(0.5);
    for (double& value : values.values) {
        hidden = hidden != random.chance(switching);
        if (hidden) value = mask.type == u8 ? 0 : -infinity;
    }
    return values;
}

Trial random_trial(Random& random) {
    const Index group = random.pick({1, 1, 2, 5});
    const Index heads = random.between(1, 3);
    const Index batch = random.between(1, 2);
    const Index depth = random.between(random.chance(0.02) ? 0 : 1, random.pick({8, 40, 150}));
    const Index width = random.chance(0.5) ? depth : random.between(1, random.pick({8, 40, 150}));
    const Index queries = random.between(1, random.pick({1, 4, 20, 150}));
    const Index room = random.pick({100'000, 1'000'000, 3'000'000}) /
                       (batch * heads * group * (queries + 4) * (depth + width + 20));
    const Index keys = random.between(random.chance(0.02) ? 0 : 1, std::max<Index>(room, 10));
    const Index rank = random.pick({2, 3, 4, 4, 4});
    const auto last = [&](const Dims& shape) { return Dims(shape.end() - rank, shape.end()); };

    const bool mixed = random.chance(0.2);
    const DataType usual = random.pick({f32, f32, bf16, f16});
    const auto tensor = [&](const Dims& shape, bool input = true) {
        LayoutRules rules{.broadcast = input, .blocked = random.chance(0.1)};
        if (random.chance(0.7)) rules.adjacent = static_cast<int>(rank - 1);
        const DataType type = mixed ? random.pick({f32, bf16, f16}) : usual;
        return Tensor{type, random_layout(random, last(shape), rules)};
    };
    Attention attention;
    attention.query = tensor({batch, heads * group, queries, depth});
    attention.key = tensor({random.pick({batch, Index{1}}), heads, keys, depth});
    attention.value = tensor({batch, random.chance(0.1) ? 1 : heads, keys, width});
    if (random.chance(0.5)) attention.dst = tensor({batch, heads * group, queries, width}, false);
    attention.causal =
        random.pick({Causal::none, Causal::none, Causal::top_left, Causal::bottom_right});
    if (random.chance(0.3)) attention.scale = static_cast<float>(random.uniform(-1, 1));

    Values values = random_values(random, attention, random.pick({1.0, 5.0, 40.0}));
    if (random.chance(0.6)) {
        Dims shape = last({batch, heads * group, queries, keys});
        if (random.chance(0.6)) shape = random_broadcast_shape(random, shape);
        const DataType type = random.pick({u8, u8, f32, usual});
        attention.mask = {type, random_layout(random, shape, {.broadcast = true})};
        values.mask = random_mask(random, *attention.mask);
    }
    for (Array* array : {&values.query, &values.key, &values.value, &values.value}) {
        if (array->size() > 0 && random.chance(0.15)) {
            (*array)[random.between(0, array->size() - 1)] = not_a_number;
        }
    }
    return trial_of(attention, values);
}

TEST(Attention, RandomProblems) { check_random(100, random_trial); }

// With equal scores, each query gets the mean of the values that it sees.
TEST(Attention, CausalMasksAlignAtEitherCorner) {
    Attention attention = dense({2, 1}, {4, 1}, 1);
    Values values{Array::filled({2, 1}, 0), Array::filled({4, 1}, 1), {{4, 1}, {1, 3, 8, 4}}};
    attention.causal = Causal::top_left;
    check_answer(trial_of(attention, values), {{2, 1}, {1, 2}});
    attention.causal = Causal::bottom_right;
    check_answer(trial_of(attention, values), {{2, 1}, {4, 4}});

    attention.query = Tensor::dense(f32, {6, 1});
    values.query = Array::filled({6, 1}, 0);
    check_answer(trial_of(attention, values), {{6, 1}, {0, 0, 1, 2, 4, 4}});
}

TEST(Attention, NothingOfAHiddenKeyReachesTheResult) {
    constexpr Index keys = 530;
    for (const DataType type : {u8, f32}) {
        Random random(1);
        Attention attention = dense({3, 4}, {keys, 4}, 4);
        attention.mask = Tensor::dense(type, {3, keys});
        attention.causal = Causal::bottom_right;
        Values values = random_values(random, attention);
        values.mask = Array::filled({3, keys}, 1);
        for (Index j = 0; j < keys; ++j) {
            const double hidden = type == u8 ? 0 : -infinity;
            values.mask.at({0, j}) = hidden;
            if (j % 7 != 0 && j != keys - 1) continue;
            if (j != keys - 1) values.mask.at({1, j}) = hidden;
            values.key.at({j, j % 4}) = random.pick({infinity, -infinity, not_a_number});
            values.value.at({j, j % 3}) = random.pick({infinity, -infinity, not_a_number});
        }
        const Trial trial = trial_of(attention, values);
        EXPECT_EQ(trial.expected.values[0], 0);
        EXPECT_TRUE(std::isfinite(trial.expected.values[4]));
        EXPECT_TRUE(std::isnan(trial.expected.values[8]));
        check(trial);
    }
}

// Models hide keys with the lowest number too. As in PyTorch, a row of nothing else gives the mean.
TEST(Attention, TheLowestNumberIsAnOrdinaryMask) {
    const double lowest = std::numeric_limits<float>::lowest();
    Attention attention = dense({2, 1}, {2, 1}, 1);
    attention.mask = Tensor::dense(f32, {2, 2});
    const Array ones = Array::filled({2, 1}, 1);
    check_answer(
        trial_of(attention, {ones, ones, {{2, 1}, {2, 6}}, {{2, 2}, {lowest, 0, lowest, lowest}}}),
        {{2, 1}, {6, 4}});
}

// Equal terms round the same way at each step. One head is split, and many are not.
TEST(HeavyLongSums, Attention) {
    for (const auto& [heads, keys] : {std::pair<Index, Index>{1, 500'003}, {33, 30'003}}) {
        Attention attention = dense({heads, 1, 1, 1}, {keys, 1}, 1);
        Values values{Array::filled({heads, 1, 1, 1}, 1), Array::filled({keys, 1}, -2.25),
                      Array::filled({keys, 1}, 0.7F)};
        values.key[0] = 0;
        check(trial_of(attention, values));
    }
}

TEST(HeavyAttention, BundlesOfPanelsShareTheirKeys) {
    Random random(2);
    Attention attention = dense({12, 4, 150, 8}, {12, 2, 200, 8}, 5);
    attention.key.type = bf16;
    attention.causal = Causal::bottom_right;
    attention.mask = Tensor::dense(u8, {150, 200});
    EXPECT_EQ(plan(attention).explain().find("bundles of 1,"), std::string::npos);
    Values values = random_values(random, attention, 3);
    values.mask = random_mask(random, *attention.mask);
    values.value.at({3, 1, 120, 2}) = not_a_number;
    check(trial_of(attention, values));
}

TEST(Attention, TheWorkspaceDoesNotGrowWithTheLength) {
    for (const std::string& target : test_targets()) {
        const auto bytes = [&](Index queries, Index keys) {
            Attention attention = dense({12, queries, 64}, {12, keys, 64}, 64);
            attention.mask = Tensor::dense(u8, {queries, keys});
            return plan(attention, {.target = target}).workspace_size(2);
        };
        EXPECT_LT(bytes(1024, 1024), 1U << 19U);
        EXPECT_EQ(bytes(65'536, 65'536), bytes(1024, 1024));
        EXPECT_EQ(bytes(1, 1'000'000), bytes(1, 4096));
    }
}

TEST(Attention, AGrowingCacheNeedsNoNewKernels) {
    for (const Index group : {1, 4, 32}) {
        std::set<std::string> lists;
        for (const Index keys : {2, 3, 16, 17, 63, 200, 1025, 4096}) {
            const Tensor cache = Tensor::strided(f32, {2, keys, 16}, {16, 32, 1});
            const std::string explanation =
                plan(Attention{.query = Tensor::dense(f32, {2 * group, 1, 16}),
                               .key = cache,
                               .value = cache,
                               .mask = Tensor::dense(u8, {keys}),
                               .causal = Causal::bottom_right})
                    .explain();
            const std::size_t kernels = explanation.find("kernels:");
            lists.insert(explanation.substr(kernels, explanation.find("candidates:") - kernels));
        }
        EXPECT_EQ(lists.size(), 1U);
    }
}

TEST(Attention, Errors) {
    const auto refuses = [](const auto& change, std::string_view text,
                            Error::Kind kind = Error::Kind::invalid_argument) {
        Attention attention = dense({2, 4, 3, 8}, {2, 2, 5, 8}, 6);
        change(attention);
        expect_refusal(attention, text, kind);
    };
    const auto shaped = [](const Dims& shape) { return Tensor::dense(f32, shape); };
    refuses([&](Attention& a) { a.query = shaped({8}); }, "attention: query has rank 1");
    refuses([&](Attention& a) { a.key = shaped({5, 7}); }, "D = 8, but key (5, 7) has D = 7");
    refuses([&](Attention& a) { a.value = shaped({4, 6}); }, "S = 5, but value (4, 6) has S = 4");
    refuses([&](Attention& a) { a.query = shaped({3, 3, 8}); }, "query has 3 heads");
    refuses([&](Attention& a) { a.query = shaped({3, 4, 3, 8}); }, "do not broadcast");
    refuses([&](Attention& a) { a.value = shaped({4, 5, 6}); }, "do not broadcast");
    refuses([&](Attention& a) { a.mask = shaped({5, 3}); }, "to the scores (2, 4, 3, 5)");
    refuses([&](Attention& a) { a.dst = shaped({2, 4, 3, 8}); }, "result has shape (2, 4, 3, 6)");
    refuses([](Attention& a) { a.scale = HUGE_VALF; }, "scale is inf, but must be finite");
    refuses([&](Attention& a) { a.value = shaped({5, 1 << 25}); }, "E is 33554432",
            Error::Kind::unsupported);
    refuses([](Attention& a) { a.key.type = s8; }, "key is s8", Error::Kind::unsupported);
    refuses([](Attention& a) { a.mask = Tensor{s32}; }, "mask is s32", Error::Kind::unsupported);
    refuses([](Attention& a) { a.dst = u8; }, "dst is u8", Error::Kind::unsupported);

    const Plan unmasked = plan(dense({1, 1}, {1, 1}, 1));
    float x = 0;
    float y = 0;
    expect_error([&] { unmasked.run({.query = &x, .key = &x, .dst = &y}); }, "value is null");
    expect_error(
        [&] { unmasked.run({.query = &x, .key = &x, .value = &x, .mask = &x, .dst = &y}); },
        "it takes no mask");
}

}  // namespace
}  // namespace lanewise::test
