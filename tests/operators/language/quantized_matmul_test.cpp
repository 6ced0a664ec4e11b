#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <list>

#include "support/buffer.hpp"
#include "support/epilogue.hpp"
#include "support/errors.hpp"
#include "support/numbers.hpp"
#include "support/random_layout.hpp"
#include "support/random_products.hpp"
#include "support/settings.hpp"

// Matmul as language models use it: few rows, quantised weights, and rows that are independent.
namespace lanewise::test {
namespace {

// The values of an operator's tensors. Scales and zero points are under their roles.
struct Values {
    Array src;
    Array weights;
    std::vector<std::pair<Role, Input>> parts{};
};

// Each value of a part, repeated over its group.
Array spread(const Input& part, const Dims& shape) {
    Dims own = part.values.shape;
    own.insert(own.begin(), shape.size() - own.size(), 1);
    Array result = Array::filled(shape, 0);
    const std::vector<Index> offsets = [&] {
        std::vector<std::vector<Layout::Piece>> pieces;
        for (int dim = 0; dim < std::ssize(shape); ++dim) {
            const Index group = own[dim] == 0 ? 0 : shape[dim] / own[dim];
            pieces.push_back({{std::max<Index>(own[dim], 1), Layout::dense(own).stride(dim)},
                              {std::max<Index>(group, 1), 0}});
        }
        return element_offsets(Layout::from_pieces(shape, pieces));
    }();
    for (Index i = 0; i < result.size(); ++i) result[i] = part.values[offsets[i]];
    return result;
}

void quantize_rows(Array& src) {
    const Index k = src.shape.back();
    for (Index first = 0; first < src.size(); first += k) {
        const std::span row(&src[first], k);
        const auto largest = static_cast<float>(
            std::abs(*std::ranges::max_element(row, {}, [](double x) { return std::abs(x); })));
        if (largest == 0) continue;
        for (double& x : row)
            x = std::nearbyint(static_cast<float>(x) * (127 / largest)) * double{largest} / 127;
    }
}

// The reference multiplies what the elements stand for.
Trial quantized_trial(const Matmul& matmul, const Values& values,
                      const std::vector<Input>& operands = {}) {
    const Input src = make_input(matmul.src, values.src);
    const Input weights = make_input(matmul.weights, values.weights);
    Array a = src.values;
    Array b = weights.values;
    if (matmul.quantize_rows) quantize_rows(a);
    for (const Role role : {Role::weights_zero_points, Role::weights_scales, Role::src_scales}) {
        const auto part = std::ranges::find(values.parts, role, &std::pair<Role, Input>::first);
        if (part == values.parts.end()) continue;
        Array& changed = role == Role::src_scales ? a : b;
        const Array by = spread(part->second, changed.shape);
        for (Index i = 0; i < changed.size(); ++i)
            changed[i] =
                role == Role::weights_zero_points ? changed[i] - by[i] : changed[i] * by[i];
    }
    const Matmul floats{.src = Tensor::dense(f32, a.shape),
                        .weights = Tensor::dense(f32, b.shape),
                        .epilogue = matmul.epilogue};
    Trial trial = make_trial(floats, a, b, operands);
    trial.plan = planner(matmul);
    trial.src = src;
    trial.weights = weights;
    trial.inputs = values.parts;
    return trial;
}

// Elements of 4 bits must begin with a byte.
Tensor random_tensor(Random& random, DataType type, const Dims& shape, bool strided = false) {
    for (;;) {
        const Layout layout =
            random.chance(0.4) ? Layout::dense(shape) : random_matrix_layout(random, shape, true);
        if ((bits_of(type) > 4 || layout.offset() % 2 == 0) && (!strided || layout.is_strided()))
            return {type, layout};
    }
}

// For each tensor, column or group of `weights`.
Dims random_part_shape(Random& random, const Dims& weights, Index group) {
    if (random.chance(0.1)) return {};
    Dims shape = weights;
    Index& k = shape[std::max<Index>(std::ssize(shape) - 2, 0)];
    k = random.chance(0.25) ? 1 : k / group;
    if (k % 3 == 0 && k > 0 && random.chance(0.3)) k /= 3;
    return random.chance(0.85) ? shape : random_broadcast_shape(random, shape);
}

Values random_values(Random& random, const Matmul& matmul) {
    Values values{Array::random(random, matmul.src.shape(), matmul.src.type),
                  Array::random(random, matmul.weights.shape(), matmul.weights.type)};
    const auto add_scales = [&](Role role, const std::optional<Tensor>& scales) {
        if (!scales) return;
        values.parts.emplace_back(
            role, make_input(*scales, Array::uniform(random, scales->shape(), -0.02, 0.05)));
    };
    add_scales(Role::src_scales, matmul.src_quantization.scales);
    add_scales(Role::weights_scales, matmul.weights_quantization.scales);
    if (const std::optional<Tensor>& points = matmul.weights_quantization.zero_points) {
        values.parts.emplace_back(
            Role::weights_zero_points,
            make_input(*points, Array::random(random, points->shape(), matmul.weights.type)));
    }
    return values;
}

Trial random_trial(Random& random, const Budget& budget, bool quantize_rows) {
    auto [src, weights] = random_matrix_shapes(random, budget);
    const Index group =
        std::min(random.pick<Index>({1, 3, 8, 20, 24, 32, 32, 64, 96, 128, 128, 320}),
                 std::max<Index>(src.back(), 1));
    if (src.back() > 0 && group > 1) src.back() -= src.back() % group;
    weights[std::max<Index>(std::ssize(weights) - 2, 0)] = src.back();

    DataType type = random.pick({s4, u4, u4, s8, u8});
    if (!quantize_rows && random.chance(0.25)) type = random.pick({f8_e4m3, f8_e5m2, bf16, f32});
    const DataType src_type = random.pick({f32, f32, bf16, f16, f8_e4m3});
    Matmul matmul{.src = random_tensor(random, src_type, src),
                  .weights = random_tensor(random, type, weights),
                  .constant_weights = random.chance(0.5),
                  .quantize_rows = quantize_rows,
                  .independent_rows = random.chance(0.2)};
    const auto random_part = [&](DataType part_type, const Dims& shape) {
        return random_tensor(random, part_type, shape, true);
    };
    if (random.chance(0.9)) {
        const Dims shape = random_part_shape(random, weights, group);
        matmul.weights_quantization.scales = random_part(random.pick({f32, bf16, f16}), shape);
    }
    if (!is_floating(type) && random.chance(0.6)) {
        const Dims shape = random_part_shape(random, weights, group);
        matmul.weights_quantization.zero_points =
            random_part(random.pick({s32, type, type, type == u8 ? u8 : s8}), shape);
    }
    if (random.chance(0.15)) {
        src.back() = 1;
        matmul.src_quantization.scales = random_part(f32, random_broadcast_shape(random, src));
    }

    const Dims shape = result_shape(matmul);
    if (random.chance(0.4)) matmul.dst = random_matrix_layout(random, shape, false);
    matmul.dst.type = random.chance(0.75) ? f32 : src_type;
    const EpilogueInputs epilogue =
        random_epilogue(random, shape, static_cast<int>(shape.size()) - 1, matmul.dst, 0.1);
    matmul.epilogue = epilogue.steps;
    return quantized_trial(matmul, random_values(random, matmul), epilogue.operands);
}

// Strategies that decline all of these problems cannot run.
constexpr Coverage own_strategy{.every_strategy = false};

TEST(WeightOnly, RandomProblems) {
    check_random(
        100, [](Random& random) { return random_trial(random, Budget::usual(random), false); },
        own_strategy);
}

TEST(QuantizedRows, RandomProblems) {
    check_random(
        60, [](Random& random) { return random_trial(random, Budget::usual(random), true); },
        own_strategy);
}

TEST(HeavyWeightOnly, RandomLargeProblems) {
    const auto trial = [](Random& random) {
        const Budget budget = Budget::large(random);
        return random_trial(random, budget, random.chance(0.4));
    };
    check_random(5, trial, own_strategy);
}

Matmul layer(Index m, Index k, Index n, DataType type, bool transposed = false) {
    return {.src = Tensor::dense(f32, {m, k}),
            .weights = transposed ? Tensor::dense(type, {n, k}).transposed()
                                  : Tensor::dense(type, {k, n})};
}

Matmul in_groups(Matmul matmul, Index group) {
    const Dims shape{matmul.weights.size(0) / group, matmul.weights.size(1)};
    matmul.weights_quantization = {Tensor::dense(f16, shape),
                                   Tensor::dense(matmul.weights.type, shape)};
    return matmul;
}

TEST(FewRows, RandomProblemsInEitherOrientation) {
    const auto trial = [](Random& random) {
        const Index m = random.pick({1, 1, 1, 2, 3, 5, 8, 13, 16});
        const Index k = random.chance(0.3) ? random.between(1000, 5000) : random.between(1, 300);
        const Index n = random.between(1, 150'000 / (k + 300));
        const DataType type = random.pick({f32, f32, bf16, bf16, f16, f8_e4m3, f8_e5m2, s8, u8});
        const bool exchanged = random.chance(0.3);
        Matmul matmul =
            layer(exchanged ? n + 64 : m, k, exchanged ? m : n, type, random.chance(0.5));
        matmul.src.type = is_floating(type) ? random.pick({f32, type}) : random.pick({s8, u8});
        if (is_floating(type)) matmul.dst = f32;
        return make_trial(matmul, random);
    };
    check_random(80, trial);
}

TEST(WeightOnly, NibblesGroupsAndZeroPointsMeanWhatTheHeaderSays) {
    const Matmul matmul = in_groups(layer(1, 4, 2, u4), 2);
    const Quantization& parts = matmul.weights_quantization;
    const Values values{
        {{1, 4}, {1, 10, 100, 1000}},
        {{4, 2}, {0, 15, 1, 14, 2, 13, 3, 12}},
        {{Role::weights_scales, {*parts.scales, {{2, 2}, {1, 2, 0.5, -1}}}},
         {Role::weights_zero_points, {*parts.zero_points, {{2, 2}, {0, 15, 4, 8}}}}}};
    check_answer(quantized_trial(matmul, values), {{1, 2}, {10 - 600, -20 - 4500}});
}

// Each pattern lies in an even column and in an odd one.
TEST(WeightOnly, EveryPatternOfF8IsExact) {
    for (const DataType type : {f8_e4m3, f8_e5m2}) {
        const Matmul matmul{.src = Tensor::dense(f32, {1, 1}),
                            .weights = Tensor::dense(type, {1, 512})};
        Array weights = Array::filled({1, 512}, 0);
        for (Index i = 0; i < weights.size(); ++i) weights[i] = decode((i + i / 256) % 256, type);
        check({.plan = planner(matmul),
               .src = make_input(matmul.src, Array::filled({1, 1}, 1)),
               .weights = make_input(matmul.weights, weights),
               .expected = Expected{weights}});
    }
}

// Folded out of an f32 sum, the zero points would leave rounding errors behind.
TEST(WeightOnly, WeightsThatEqualTheirZeroPointsGiveExactZeros) {
    Random random(1);
    for (const auto& [type, value] : {std::pair(u4, 13), {s4, -7}, {u8, 251}, {s8, 127}}) {
        const Matmul matmul = in_groups(layer(2, 128, 20, type), 64);
        Values values = random_values(random, matmul);
        values.weights = Array::filled({128, 20}, value);
        values.parts.back().second.values = Array::filled({2, 20}, value);
        check_answer(quantized_trial(matmul, values), Array::filled({2, 20}, 0));
    }
}

TEST(HeavyWeightOnly, LongSumsOfOneSignKeepTheBound) {
    Random random(2);
    for (const Index group : {1, 8, 300'000}) {
        Matmul matmul = layer(1, 300'000, 2, u4, group == 8);
        matmul.weights_quantization.scales = Tensor::dense(f32, {300'000 / group, 1});
        const Tensor& scales = *matmul.weights_quantization.scales;
        const Values values{
            Array::filled({1, 300'000}, 0.1),
            Array::filled({300'000, 2}, 7),
            {{Role::weights_scales, make_input(scales, Array::filled(scales.shape(), 0.3))}}};
        check(quantized_trial(matmul, values));
    }
}

TEST(QuantizedRows, EachRowHasItsOwnScaleAndTiesGoToEven) {
    Matmul matmul = layer(5, 3, 1, s8);
    matmul.quantize_rows = true;
    const double nan = std::nan("");
    const Array src{{5, 3}, {127, 2.5, 3.5, -254, 0.9, 7, 0, 0, 0, 1, nan, 1, 1, HUGE_VAL, 1}};
    Trial trial = quantized_trial(matmul, {Array::filled({5, 3}, 1), {{3, 1}, {1, 100, -1}}});
    trial.src.values = src;
    trial.expected = {{{5, 1}, {127 + 200 - 4, -254 - 8, 0, nan, nan}}};
    check(trial);
}

// An operator's inputs in memory, for runs outside a Trial.
class Session {
public:
    Session(const Matmul& matmul, const Values& values)
        : matmul_(matmul), src_(values.src), weights_(matmul.weights, values.weights) {
        for (const auto& [role, input] : values.parts)
            arguments_.set(role, parts_.emplace_back(input.tensor, input.values).data());
    }

    [[nodiscard]] Plan plan_for(const Dims& rows, const PlanOptions& options) const {
        Matmul matmul = matmul_;
        Dims shape = rows;
        shape.push_back(matmul.src.size(-1));
        matmul.src = Tensor::dense(matmul.src.type, shape);
        return plan(matmul, options);
    }

    [[nodiscard]] const void* weights() const { return weights_.data(); }

    // On the rows of src from `first` on.
    [[nodiscard]] std::vector<double> run(const Plan& planned, Index first, Weights weights) const {
        const Tensor& tensor = planned.tensor(Role::src);
        const auto begin = src_.values.begin() + first * tensor.size(-1);
        const Buffer src(tensor, Array{tensor.shape(), {begin, begin + tensor.elements()}});
        const Buffer dst(planned.dst());
        Arguments arguments = arguments_;
        arguments.src = src.data();
        arguments.weights = weights;
        arguments.dst = dst.data();
        planned.run(arguments);
        return dst.read().values;
    }

private:
    Matmul matmul_;
    Array src_;
    Buffer weights_;
    std::list<Buffer> parts_;
    Arguments arguments_;
};

// Of every kind, with K and N that end inside a lane and a vector.
std::vector<Matmul> kinds_of_layer(Index m, Index k, Index n) {
    std::vector<Matmul> layers;
    for (const bool transposed : {false, true}) {
        layers.push_back(layer(m, k + 3, n, f32, transposed));
        layers.push_back(
            in_groups(layer(m, k, n, transposed ? u4 : s8, transposed), transposed ? 32 : 12));
        layers.push_back(in_groups(layer(m, k, n, transposed ? u8 : s4, transposed), 96));
        layers.back().quantize_rows = true;
    }
    layers.push_back(layer(m, k + 1, n, u4));
    layers.push_back(layer(m, k + 1, 3, f32));
    layers.push_back(layer(m, k + 1, n, bf16, true));
    layers.back().src.type = bf16;
    layers.back().dst = f32;
    layers.back().math = MathMode::allow_bf16;
    return layers;
}

void check_independent_rows(Index m, Index k, Index n, const std::vector<Dims>& parts) {
    Random random(3);
    for (Matmul matmul : kinds_of_layer(m, k, n)) {
        matmul.independent_rows = true;
        const Session session(matmul, random_values(random, matmul));
        for (const std::string& target : test_targets()) {
            if (target == "interpreter" && m * k * n > 1'000'000) continue;
            const Plan whole = session.plan_for({m}, {.target = target});
            const std::vector<double> all = session.run(whole, 0, session.weights());
            for (const Dims& rows : parts) {
                const Index first = random.between(0, m - element_count(rows));
                const Plan part = session.plan_for(rows, {.target = target});
                const std::vector<double> some = session.run(part, first, session.weights());
                ASSERT_TRUE(std::equal(some.begin(), some.end(),
                                       all.begin() + first * matmul.weights.size(1)))
                    << part.explain() << whole.explain();
            }
        }
    }
}

TEST(IndependentRows, HaveTheSameBitsAmongFewOthers) {
    check_independent_rows(19, 288, 22, {{}, {2, 3}});
}

TEST(HeavyIndependentRows, HaveTheSameBitsAmongHundreds) {
    check_independent_rows(400, 1920, 300, {{1}, {2}, {5}, {16}, {17}, {7, 1}, {3, 23}, {230}});
}

TEST(FewRows, PrefillAndDecodeShareTheirPackedWeights) {
    Random random(4);
    for (const Matmul& matmul : kinds_of_layer(20, 96, 22)) {
        const Values values = random_values(random, matmul);
        const Session session(matmul, values);
        const Expected expected = quantized_trial(matmul, values).expected;
        for (const std::string& target : test_targets()) {
            for (const auto& [packer, reader] : {std::pair(20, 1), {1, 20}}) {
                const Packed packed =
                    session.plan_for({packer}, {.target = target}).pack(session.weights());
                const Plan planned = session.plan_for(
                    {reader}, {.target = target, .weights_format = packed.format()});
                // Only few columns have a format of their own.
                if (matmul.weights.size(1) > 16) {
                    EXPECT_EQ(planned.strategy(),
                              session.plan_for({reader}, {.target = target}).strategy());
                }
                Array result = expected.values;
                std::ranges::copy(session.run(planned, 0, packed), result.values.begin());
                EXPECT_EQ(mismatch(result, expected), "") << planned.explain();
            }
        }
    }
}

TEST(Matmul, ABroadcastSrcIsCopiedOnce) {
    const Matmul matmul{.src = Tensor::strided(f32, {50, 40, 30}, {0, 1, 40}),
                        .weights = Tensor::dense(f32, {50, 30, 2})};
    EXPECT_LT(plan(matmul).workspace_size(1), matmul.src.elements() * sizeof(float) / 2);
    Random random(5);
    check(make_trial(matmul, random));
}

TEST(MatmulErrors, Quantization) {
    const auto with = [](Matmul matmul, Quantization Matmul::* part, const Quantization& value) {
        matmul.*part = value;
        return matmul;
    };
    Matmul matmul = layer(2, 12, 6, u4);
    expect_refusal(with(matmul, &Matmul::weights_quantization, {Tensor::dense(f32, {5, 6})}),
                   "matmul: weights_scales have shape (5, 6), but for weights (12, 6) their size "
                   "along dimension 0 must divide 12");
    expect_refusal(with(matmul, &Matmul::weights_quantization, {Tensor::dense(f32, {3})}),
                   "their size along dimension 1 must be 1 or 6");
    expect_refusal(
        with(matmul, &Matmul::src_quantization, {Tensor::dense(f32, {12})}),
        "src_scales have shape (12), but for src (2, 12) they cannot vary along dimension 1");
    expect_refusal(in_groups(layer(2, 12, 6, f8_e4m3), 4),
                   "weights is f8_e4m3 and has zero points");

    matmul = in_groups(layer(2, 12, 6, s8), 4);
    matmul.src.type = u8;
    expect_refusal(matmul,
                   "weights_scales have shape (3, 6), but for weights (12, 6) they cannot vary "
                   "along dimension 0");
    matmul = layer(2, 12, 6, bf16);
    matmul.quantize_rows = true;
    expect_refusal(matmul,
                   "matmul: src is f32 and weights are bf16, but quantize_rows needs a "
                   "floating-point src and integer weights");
}

}  // namespace
}  // namespace lanewise::test
