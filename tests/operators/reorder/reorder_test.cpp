#include "lanewise/reorder.hpp"

#include <gtest/gtest.h>

#include <cmath>
#include <limits>
#include <numeric>

#include "lanewise/concat.hpp"
#include "lanewise/shuffle.hpp"
#include "support/epilogue.hpp"
#include "support/errors.hpp"
#include "support/numbers.hpp"
#include "support/random_layout.hpp"
#include "support/random_shape.hpp"
#include "support/settings.hpp"

namespace lanewise::test {
namespace {

constexpr double infinity = std::numeric_limits<double>::infinity();
constexpr std::array every_type{f32, s32, s8, u8, bf16, f16, f8_e4m3, f8_e5m2, s4, u4};

DataType random_type(Random& random, bool of_4_bits = true) {
    return random.chance(0.2) ? f32 : every_type[random.between(0, of_4_bits ? 9 : 7)];
}

Tensor random_tensor(Random& random, DataType type, const Dims& shape,
                     const LayoutRules& rules = {}) {
    Layout layout = random_layout(random, shape, rules);
    while (bits_of(type) == 4 && layout.offset() % 2 != 0)
        layout = random_layout(random, shape, rules);
    return {type, layout};
}

Input random_source(Random& random, DataType type, const Dims& shape) {
    const Tensor tensor = random_tensor(random, type, shape, {.broadcast = true});
    return is_floating(type) ? make_input(tensor, Array::uniform(random, shape, -300, 300))
                             : random_input(random, tensor);
}

Trial trial_of(const Reorder& reorder, const Array& values) {
    Trial trial{.plan = planner(reorder), .src = make_input(reorder.src, values)};
    trial.expected.values =
        trial.src.values.rounded_to(reorder.dst.type.value_or(reorder.src.type));
    return trial;
}

void check_layouts(const Layout& src, const Layout& dst, DataType type = f32) {
    Random random(1);
    check(trial_of({{type, src}, dst}, Array::random(random, src.shape(), type)));
}

TEST(Reorder, RandomProblems) {
    check_random(300,
                 [](Random& random) {
                     const Dims shape = random_shape(random);
                     const Input src = random_source(random, random_type(random), shape);
                     const DataType to = random.chance(0.3) ? src.tensor.type : random_type(random);
                     return trial_of({src.tensor, random_tensor(random, to, shape)}, src.values);
                 },
                 {.split_share = 0.02});
}

// Adds scales or zero points of a random shape to a trial, and gives each element's own.
Array add_part(Random& random, Trial& trial, Role role, DataType type,
               std::optional<Tensor>& part) {
    Array each = trial.src.values;
    Dims shape = each.shape;
    for (Index& size : shape) {
        size = random.chance(0.4) || size == 0
                   ? 1
                   : size / std::gcd(size, random.pick({1, 1, 2, 3, 8, 32}));
    }
    part = random_tensor(random, type, shape, {.blocked = false});
    const Array values = is_floating(type) ? Array::uniform(random, shape, 0.5, 40)
                                           : Array::uniform(random, shape, 0, 7);
    Array given = trial.inputs.emplace_back(role, make_input(*part, values)).second.values;
    for (Index i = 0; i < each.size(); ++i) {
        Dims index = index_at(each.shape, i);
        for (std::size_t dim = 0; dim < shape.size(); ++dim)
            index[dim] /= each.shape[dim] / shape[dim];
        each[i] = given.at(index);
    }
    return each;
}

// Each operation rounds once, so the reference in f32 must be met exactly.
Trial random_quantization(Random& random) {
    Dims shape = random_shape(random);
    if (element_count(shape) > 20'000 && random.chance(0.7)) shape = {24, 96};
    Trial trial{.src = random_source(random, random_type(random), shape)};
    const DataType from = trial.src.tensor.type;
    const Tensor dst = random_tensor(random, random_type(random), shape);
    Reorder reorder{trial.src.tensor, dst};
    Array& result = trial.expected.values = trial.src.values;
    const auto apply = [&](const Array& operand, double (*operation)(double, double)) {
        for (Index i = 0; i < result.size(); ++i)
            result[i] = rounded(operation(result[i], operand[i]), f32);
    };
    if (!is_floating(from) && random.chance(0.5)) {
        apply(add_part(random, trial, Role::src_zero_points, random.pick({from, s32}),
                       reorder.src_quantization.zero_points),
              [](double x, double y) { return x - y; });
    }
    if (random.chance(0.5)) {
        apply(add_part(random, trial, Role::src_scales, random.pick({f32, f16}),
                       reorder.src_quantization.scales),
              [](double x, double y) { return x * y; });
    }
    if (random.chance(0.3)) {
        Input& old = trial.operands.emplace_back(random_input(random, dst));
        old.in_place = true;
        old.passed = false;
        reorder.epilogue = {add_dst(2)};
        apply(old.values, [](double x, double y) { return x + 2 * y; });
    }
    if (random.chance(0.6)) {
        apply(add_part(random, trial, Role::dst_scales, random.pick({f32, bf16}),
                       reorder.dst_quantization.scales),
              [](double x, double y) { return x / y; });
        Epilogue last;
        saturate(last, dst.type);
        for (const Step& step : last) {
            for (double& value : result.values) value = exact_step(step, value);
        }
    }
    if (!is_floating(dst.type) && random.chance(0.5)) {
        apply(add_part(random, trial, Role::dst_zero_points, random.pick({dst.type, u8}),
                       reorder.dst_quantization.zero_points),
              [](double x, double y) { return std::nearbyint(x) + y; });
    }
    trial.plan = planner(reorder);
    return trial;
}

TEST(Reorder, RandomQuantization) { check_random(200, random_quantization, {.split_share = 0.01}); }

TEST(Reorder, QuantisesAsOnnxDoes) {
    const Tensor src = Tensor::dense(f32, {5});
    const Tensor scale{f32};
    const Tensor zero_point{u8};
    check({.plan = planner(Reorder{.src = src, .dst = u8, .dst_quantization = {scale, zero_point}}),
           .src = make_input(src, {{5}, {20.5, 61.5, 102.5, -1000, 1e6}}),
           .expected = {{{5}, {1, 3, 3, 0, 255}}},
           .inputs = {{Role::dst_scales, make_input(scale, {{}, {41}})},
                      {Role::dst_zero_points, make_input(zero_point, {{}, {1}})}}});
}

// Long rows do without the divider, and must still round as its quotients do.
TEST(Reorder, QuantisesLongRowsAtTiesWithAnyScale) {
    const std::vector<double> scales{41, -0x1.fffffep-3, 0x1.234568p-100, 0x1.cp-140, 0x1.7p119,
                                     0,  infinity};
    const Tensor src = Tensor::dense(f32, {std::ssize(scales), 300});
    const Tensor scale = Tensor::dense(f32, {std::ssize(scales), 1});
    Array values = Array::filled(src.shape(), 0);
    Array quotients = values;
    for (Index i = 0; i < values.size(); ++i) {
        const double y = scales[i / 300];
        const Index tie = i % 300 - 150;
        const std::array specials{infinity, -0x1p127, 0x1p-149, 0.0, std::nan("")};
        const double nudge = 1 + 0x1p-23 * static_cast<double>(i % 3 - 1);
        values[i] = i % 300 < std::ssize(specials)
                        ? specials[i % 300]
                        : rounded((static_cast<double>(tie) + 0.5) * y * nudge, f32);
        quotients[i] = rounded(values[i] / y, f32);
    }
    check({.plan = planner(Reorder{.src = src, .dst = s8, .dst_quantization = {scale}}),
           .src = make_input(src, values),
           .expected = {quotients.rounded_to(s8)},
           .inputs = {{Role::dst_scales, make_input(scale, {scale.shape(), scales})}}});
}

TEST(Reorder, RowsOfOneVectorAndTheirPadding) {
    Random random(1);
    for (const Index block : {4, 8, 16}) {
        const Dims shape{2, 2 * block + 3, 70};
        const Layout plain = Layout::channels_last(shape);
        const Layout blocked = Layout::channels_blocked(shape, block);
        for (const auto& [from, to] : {std::pair(plain, blocked), {blocked, plain}}) {
            const Reorder reorder{
                .src = Tensor{u8, from}, .dst = Tensor{f32, to}, .epilogue = {linear(0.5F, 0)}};
            Trial trial = trial_of(reorder, Array::random(random, shape, u8));
            for (double& value : trial.expected.values.values) value /= 2;
            check(trial);
        }
    }
}

// The blocks of a tile's pixels become one row.
TEST(Reorder, QuantisesFromBlocksToChannelsLast) {
    Random random(1);
    const Tensor scale{f32};
    for (const Index block : {4, 8, 16}) {
        const Dims shape{1, 2 * block, 150};
        const Reorder reorder{.src = Tensor{f32, Layout::channels_blocked(shape, block)},
                              .dst = Tensor::channels_last(s8, shape),
                              .dst_quantization = {scale}};
        Array values = Array::uniform(random, shape, -60, 60);
        Trial trial = trial_of(reorder, values);
        values = trial.src.values;
        for (double& value : values.values) value *= 2;
        trial.expected.values = values.rounded_to(s8);
        trial.inputs = {{Role::dst_scales, make_input(scale, {{}, {0.5}})}};
        check(trial);
    }
}

TEST(Reorder, AnF8ResultSaturatesOnlyWithScales) {
    const Tensor src = Tensor::dense(f32, {5});
    const Input values = make_input(src, {{5}, {3, 1e6, -1e6, HUGE_VAL, NAN}});
    const Tensor scale{f32};
    for (const auto& [type, largest] : {std::pair(f8_e4m3, 448.0), std::pair(f8_e5m2, 57'344.0)}) {
        check({.plan = planner(Reorder{.src = src, .dst = type, .dst_quantization = {scale}}),
               .src = values,
               .expected = {{{5}, {1.5, largest, -largest, largest, NAN}}},
               .inputs = {{Role::dst_scales, make_input(scale, {{}, {2}})}}});
    }
    check({.plan = planner(Reorder{.src = src, .dst = f8_e5m2}),
           .src = values,
           .expected = {{{5}, {3, HUGE_VAL, -HUGE_VAL, HUGE_VAL, NAN}}}});
}

TEST(Reorder, CopiesKeepEveryBitPattern) {
    constexpr Index side = 256;
    std::vector<std::uint16_t> src(side * side);
    std::iota(src.begin(), src.end(), 0);
    for (const std::string& target : test_targets()) {
        for (const DataType type : {f16, bf16}) {
            std::vector<std::uint16_t> dst(src.size());
            const Tensor square = Tensor::dense(type, {side, side});
            plan(Reorder{square, square.transposed()}, {.target = target})
                .run({.src = src.data(), .dst = dst.data()});
            for (Index i = 0; i < side * side; ++i) ASSERT_EQ(dst[i], i % side * side + i / side);
        }
    }
}

TEST(Reorder, IndicesOf64Bits) {
    const Dims shape{3, 3};
    const Array values{
        shape, {0, -1, 0x1p31 - 1, 0x1p31, -0x1p31, -0x1p31 - 1, 0x1p32, -0x1p40, 0x1p50 + 1}};
    for (const Layout& dst : {Layout::dense(shape), Layout::ordered(shape, {1, 0}),
                              Layout::channels_blocked(shape, 2)}) {
        for (const auto& [from, to] :
             {std::pair(s64, s64), std::pair(s64, s32), std::pair(s32, s64)}) {
            check(trial_of({Tensor::dense(from, shape), Tensor{to, dst}}, values));
        }
    }
}

TEST(Reorder, ConversionsRoundAndSaturate) {
    const std::vector<double> floats{0.5,          1.5,      2.5,      -0.5,     -1.5,
                                     127.5,        -128.5,   254.5,    255.5,    0x1p31,
                                     -0x1p31,      0x1p32,   -0x1p40,  0x1p-149, 0x1p31 - 128,
                                     std::nan(""), infinity, -infinity};
    const std::vector<double> integers{-0x1p31,
                                       -0x1p31 + 127,
                                       -257,
                                       -129,
                                       -128,
                                       -1,
                                       0,
                                       127,
                                       128,
                                       255,
                                       256,
                                       0x1p24 + 1,
                                       0x1p24 + 0x1p16 + 1,
                                       -0x1p30 - 0x1p22 - 1,
                                       0x1p30 + 0x3p22 - 1,
                                       0x1p24 + 3,
                                       0x1p31 - 256,
                                       0x1p31 - 129,
                                       0x1p31 - 128,
                                       0x1p31 - 1};
    for (const DataType from : every_type) {
        Array values{.shape = {}, .values = is_floating(from) ? floats : integers};
        values.shape = {values.size()};
        for (const DataType to : every_type) {
            check(trial_of({Tensor::dense(from, values.shape), to}, values));
        }
    }
}

TEST(Reorder, TransposesOfEveryNarrowShape) {
    for (Index side = 2; side <= 17; ++side) {
        for (const Dims& shape : {Dims{side, 19}, Dims{32, side}, Dims{side, 19 - side}}) {
            check_layouts(Layout::dense(shape), Layout::ordered(shape, {1, 0}),
                          std::array{f32, u8, bf16}[side % 3]);
        }
    }
}

// Weaves, whole squares, squares of fewer quads, and edges.
TEST(Reorder, TransposesOfWholeVectorsOfNarrowElements) {
    for (const DataType type : {u8, bf16}) {
        for (const Index channels : {2, 3, 4, 8, 16, 32, 117}) {
            const Dims shape{2, channels, channels < 100 ? 131 : 101};
            check_layouts(Layout::dense(shape), Layout::channels_last(shape), type);
            check_layouts(Layout::channels_last(shape), Layout::dense(shape), type);
        }
    }
}

// As the heads of attention do. Short runs are one step of the kernel, and long ones a loop.
TEST(Reorder, RunsThatChangePlaces) {
    for (const auto& [run, type] : {std::pair(26, f32), {64, f32}, {37, bf16}, {150, f32}}) {
        const Dims shape{1, 29, 3, run};
        check_layouts(Layout::dense(shape), Layout::ordered(shape, {0, 2, 1, 3}), type);
        check_layouts(Layout::ordered(shape, {0, 2, 1, 3}), Layout::dense(shape), type);
    }
}

TEST(Reorder, ColoursOfImages) {
    Random random(1);
    for (const Index colours : {2, 3, 4}) {
        const Dims shape{2, colours, 150};
        for (const auto& [from, to] :
             {std::pair(u8, u8), std::pair(s8, f32), std::pair(f32, bf16)}) {
            const Array values = Array::random(random, shape, from);
            check(trial_of({Tensor::channels_last(from, shape), to}, values));
            check(trial_of({Tensor::dense(from, shape), Tensor::channels_last(to, shape)}, values));
        }
    }
}

TEST(HeavyReorder, TransposesLargerThanTheCache) {
    for (const Dims& shape : {Dims{1003, 1101}, Dims{150, 7001}, Dims{592, 4301}}) {
        check_layouts(Layout::dense(shape), Layout::ordered(shape, {1, 0}));
    }
    check_layouts(Layout::dense({1100, 1090}), Layout::ordered({1100, 1090}, {1, 0}), u8);
}

TEST(Reorder, BlocksThatDoNotDivideEachOther) {
    const Dims shape{2, 29, 5};
    const Layout threes = Layout::channels_blocked(shape, 3);
    const Layout eights = Layout::channels_blocked(shape, 8);
    check_layouts(threes, eights);
    check_layouts(eights, threes, s8);
    check_layouts(eights, threes, u4);
    EXPECT_LT(plan(Reorder{{f32, Layout::channels_blocked(shape, 16)}, eights}).workspace_size(1),
              plan(Reorder{{f32, threes}, eights}).workspace_size(1));
}

TEST(Reorder, PaddingOfSeveralDimensionsAndWholeBlocks) {
    const Dims shape{5, 7};
    check_layouts(Layout::dense(shape),
                  Layout::from_pieces(shape, {{{3, 48}, {4, 2}}, {{2, -24}, {3, 8}, {2, 1}}}, 24));
}

TEST(Reorder, HighestRank) {
    const Dims shape(max_rank, 2);
    check_layouts(Layout::dense(shape),
                  Layout::ordered(shape, {11, 9, 7, 5, 3, 1, 10, 8, 6, 4, 2, 0}));
}

TEST(Reorder, DstIsRowMajorAndOfTheSameTypeByDefault) {
    EXPECT_EQ(plan(Reorder{.src = Tensor::channels_blocked(s8, {2, 3, 4}, 8)}).dst(),
              Tensor::dense(s8, {2, 3, 4}));
}

TEST(Reorder, Errors) {
    const Tensor src = Tensor::dense(f32, {2, 3});
    expect_refusal(Reorder{src, Layout::dense({3, 2})},
                   "reorder: dst has shape (3, 2), but the result has shape (2, 3)");
    expect_refusal(Reorder{src, Layout::strided({2, 3}, {0, 1})}, "overlaps itself");
    expect_refusal(Reorder{src, s64}, "s64 goes only to and from s32 and s64",
                   Error::Kind::unsupported);
    expect_refusal(Reorder{.src = {s32}, .dst = s64, .epilogue = {relu()}},
                   "cannot have quantisation or an epilogue", Error::Kind::unsupported);
    expect_refusal(Reorder{.src = src, .dst = s4, .dst_quantization = {Tensor::dense(f32, {2, 2})}},
                   "their size along dimension 1 must divide 3");
    std::vector<float> memory(6);
    const Plan transpose = plan(Reorder{src, Layout::ordered({2, 3}, {1, 0})});
    expect_error([&] { transpose.run({.src = memory.data(), .dst = memory.data()}); }, "overlap");
}

Trial random_concat(Random& random) {
    Dims shape = random_shape(random, 1);
    const auto axis = static_cast<int>(random.between(0, std::ssize(shape) - 1));
    const DataType type = random_type(random, false);
    Concat concat{.axis = random.chance(0.5) ? axis : axis - static_cast<int>(shape.size())};
    if (random.chance(0.7)) concat.dst = random_tensor(random, random_type(random, false), shape);
    Trial trial{.expected = {Array::filled(shape, 0)}};
    const Index granule = random.pick({1, 8, 16});
    for (Index begin = 0, total = shape[axis]; begin < total || trial.inputs.empty();
         begin += shape[axis]) {
        shape[axis] = std::min(total - begin, granule * random.between(0, total / granule / 2 + 1));
        const Input source =
            random_source(random, random.chance(0.8) ? type : random_type(random, false), shape);
        for (Index i = 0; i < source.values.size(); ++i) {
            Dims index = index_at(shape, i);
            index[axis] += begin;
            trial.expected.values.at(index) = source.values[i];
        }
        concat.sources.push_back(source.tensor);
        trial.inputs.emplace_back(Role::sources, source);
    }
    trial.plan = planner(concat);
    return trial;
}

TEST(Concat, RandomProblems) { check_random(100, random_concat, {.split_share = 0.02}); }

TEST(Concat, DstFollowsTheSources) {
    const Concat concat{{Tensor::dense(bf16, {2, 1, 5}), Tensor::channels_last(f32, {2, 3, 5})}, 1};
    EXPECT_EQ(plan(concat).dst(), Tensor::channels_last(bf16, {2, 4, 5}));
}

TEST(Concat, Errors) {
    const Tensor first = Tensor::dense(f32, {2, 3});
    expect_refusal(Concat{}, "concat: sources is empty");
    expect_refusal(Concat{{first}, 2},
                   "axis is 2, but for source 0 (2, 3) it must be from -2 to 1");
    expect_refusal(Concat{{first, first.transposed()}},
                   "source 1 has shape (3, 2), but must match");
    expect_refusal(Concat{{first, Tensor{}}}, "source 1 has shape (), but must match");
    expect_refusal(Concat{{first}, 0, s4}, "dst is s4", Error::Kind::unsupported);
    expect_refusal(Concat{std::vector(4, Tensor::dense(u8, {Index{1} << 57}))}, "overflows");
}

Trial random_shuffle(Random& random) {
    Dims shape = random_shape(random, 1);
    const auto axis = static_cast<int>(random.between(0, std::ssize(shape) - 1));
    const Index groups = random.pick({1, 2, 2, 3, 4, 8});
    const Index members = (shape[axis] + groups - 1) / groups;
    shape[axis] = groups * members;
    const Input given = random_source(random, random_type(random, false), shape);
    const Tensor result = random_tensor(random, random.pick({given.tensor.type, f32}), shape);
    const bool is_forward = random.chance(0.6);

    Trial trial{.expected = {given.values}};
    Array read = given.values;
    for (Index i = 0; i < read.size(); ++i) {
        const Dims in_dst = index_at(shape, i);
        Dims in_src = in_dst;
        in_src[axis] = in_dst[axis] % groups * members + in_dst[axis] / groups;
        trial.expected.values.at(is_forward ? in_dst : in_src) =
            read.at(is_forward ? in_src : in_dst);
    }
    if (is_forward) {
        trial.src = given;
        trial.plan = planner(Shuffle{given.tensor, result, groups, axis});
    } else {
        const EpilogueInputs epilogue =
            random_epilogue(random, shape, shape.size() > 1 ? 1 : 0, result, 0);
        apply_epilogue(epilogue.steps, trial.operands = epilogue.operands, shape.size() > 1 ? 1 : 0,
                       trial.expected);
        trial.dst_gradient = given;
        trial.plan = planner(
            SrcGradient<Shuffle>{{result, {}, groups, axis}, given.tensor, result, epilogue.steps});
    }
    return trial;
}

TEST(Shuffle, RandomProblems) { check_random(100, random_shuffle, {.split_share = 0.02}); }

// Groups of whole blocks need no copy in the workspace, if their number divides a block.
TEST(Shuffle, GroupsInBlocks) {
    Random random(1);
    for (const auto& [groups, members] :
         {std::pair<Index, Index>(2, 24), {4, 8}, {3, 16}, {2, 29}}) {
        const Dims shape{2, groups * members, 5};
        const Tensor src{f32, Layout::channels_blocked(shape, 8)};
        Trial trial{.plan = planner(Shuffle{.src = src, .dst = src.layout, .groups = groups}),
                    .src = random_input(random, src)};
        Array& result = trial.expected.values = trial.src.values;
        for (Index i = 0; i < result.size(); ++i) {
            Dims index = index_at(shape, i);
            index[1] = index[1] % groups * members + index[1] / groups;
            result[i] = trial.src.values.at(index);
        }
        check(trial);
    }
}

TEST(Shuffle, TakesOneFromEachGroupInTurn) {
    const Tensor src = Tensor::dense(f32, {1, 6});
    check({.plan = planner(Shuffle{.src = src, .groups = 2}),
           .src = make_input(src, {{1, 6}, {0, 1, 2, 3, 4, 5}}),
           .expected = {{{1, 6}, {0, 3, 1, 4, 2, 5}}}});
    expect_refusal(Shuffle{.src = src, .groups = 4},
                   "groups is 4, but must be 1 or more and divide the 6");
    expect_refusal(Shuffle{.src = src, .groups = 0}, "groups is 0");
    expect_refusal(Shuffle{.src = src, .axis = -3}, "axis is -3");
}

}  // namespace
}  // namespace lanewise::test
