#include "lanewise/normalization.hpp"

#include <gtest/gtest.h>

#include <cmath>
#include <limits>

#include "cells.hpp"
#include "support/epilogue.hpp"
#include "support/errors.hpp"
#include "support/random_layout.hpp"

namespace lanewise::test {
namespace {

enum class Kind { layer, rms, group, batch };

constexpr std::array kinds{Kind::layer, Kind::rms, Kind::group, Kind::batch};

// Any of the four operators. `common` has the fields that they share.
struct Case {
    Kind kind = Kind::layer;
    LayerNormalization common{};
    Index groups = 1;

    [[nodiscard]] bool by_channel() const { return kind == Kind::group || kind == Kind::batch; }

    template <class Use>
    [[nodiscard]] MakePlan with_operator(const Use& use) const {
        const auto& [src, dst, axis, weights, bias, epsilon, statistics, epilogue, quantization] =
            common;
        if (kind == Kind::layer) return use(common);
        if (kind == Kind::rms) {
            return use(RmsNormalization{src, dst, axis, weights, bias, epsilon, statistics,
                                        epilogue, quantization});
        }
        if (kind == Kind::group) {
            return use(GroupNormalization{src, dst, groups, weights, bias, epsilon, statistics,
                                          epilogue, quantization});
        }
        return use(BatchNormalization{src, dst, weights, bias, epsilon, statistics, epilogue,
                                      quantization});
    }
};

// Which statistics and which weight each element has.
struct Indexing {
    explicit Indexing(const Case& test) {
        const Dims& shape = test.common.src.shape();
        const auto rank = std::ssize(shape);
        Dims weights(rank, 1);
        Dims cells(rank, 1);
        for (Index dim = 0; dim < rank; ++dim) {
            const bool weighted =
                test.by_channel() ? dim == 1 : dim >= (test.common.axis + rank) % rank;
            const bool kept = test.kind == Kind::batch ? dim == 1
                              : test.by_channel()      ? dim < 2
                                                       : !weighted;
            if (weighted) weights_shape.push_back(weights[dim] = shape[dim]);
            if (kept) statistics_shape.push_back(cells[dim] = shape[dim]);
        }
        weight = cells_of(shape, weights);
        statistic = cells_of(shape, cells);
        if (test.kind == Kind::group && shape[1] > 0) {
            statistics_shape[1] = test.groups;
            for (Index& each : statistic) each /= shape[1] / test.groups;
        }
    }

    // For each of the statistics, the mean of a function of its elements' positions.
    template <class Term>
    [[nodiscard]] Array mean_of(const Term& term) const {
        Array means = Array::filled(statistics_shape, 0);
        for (Index i = 0; i < std::ssize(statistic); ++i) means[statistic[i]] += term(i);
        for (double& each : means.values) {
            each /= static_cast<double>(statistic.size()) / static_cast<double>(means.size());
        }
        return means;
    }

    Dims weights_shape;
    Dims statistics_shape;
    std::vector<Index> weight;
    std::vector<Index> statistic;
};

// Makes the inputs of a case, and its results in float64.
class Reference {
public:
    Reference(Random& random, const Case& test, const Array& values, bool gradient)
        : test_(test), at_(test), trial_{.src = make_input(test.common.src, values)} {
        const Array& x = trial_.src.values;
        const bool centred = test.kind != Kind::rms;
        mean_ = centred ? at_.mean_of([&](Index i) { return x[i]; })
                        : Array::filled(at_.statistics_shape, 0);
        variance_ =
            at_.mean_of([&](Index i) { return std::pow(x[i] - mean_[at_.statistic[i]], 2); });
        const Statistics statistics = test.common.statistics;
        if (statistics == Statistics::written && !gradient) {
            if (centred)
                trial_.results.push_back({Role::mean, {mean_, error_bound(mean_, variance_)}});
            trial_.results.push_back({Role::variance, {variance_, error_bound(variance_)}});
        } else if (statistics != Statistics::computed) {
            for (Index i = 0; i < mean_.size() && statistics == Statistics::given; ++i) {
                variance_[i] = (variance_[i] + 0.01) * random.uniform(0.5, 2);
                if (centred) mean_[i] += random.uniform(-1, 1) * std::sqrt(variance_[i]);
            }
            const Tensor tensor = Tensor::dense(f32, at_.statistics_shape);
            if (centred) mean_ = take(Role::mean, make_input(tensor, mean_));
            variance_ = take(Role::variance, make_input(tensor, variance_));
        }
        const auto parameter = [&](Role role, const std::optional<Tensor>& tensor, double absent) {
            return tensor ? take(role, random_input(random, *tensor))
                          : Array::filled(at_.weights_shape, absent);
        };
        weights_ = parameter(Role::weights, test.common.weights, 1);
        bias_ = parameter(Role::bias, test.common.bias, 0);
    }

    Trial forward() {
        Array y = trial_.src.values;
        for (Index i = 0; i < y.size(); ++i)
            y[i] = normalized(i) * weight(i) + bias_[at_.weight[i]];
        trial_.plan = test_.with_operator([](const auto& operation) { return planner(operation); });
        trial_.expected = {y, error_bound(y)};
        return trial_;
    }

    Trial backward(const Input& dst_gradient, const Output& src_gradient, bool of_weights,
                   bool of_bias) {
        trial_.plan = test_.with_operator([&]<class Operator>(const Operator& operation) {
            return planner(Gradients<Operator>{operation, dst_gradient.tensor, src_gradient,
                                               of_weights, of_bias});
        });
        trial_.dst_gradient = dst_gradient;
        const Array& dy = dst_gradient.values;
        const bool constants = test_.common.statistics == Statistics::given;
        const Array level = at_.mean_of(
            [&](Index i) { return constants || test_.kind == Kind::rms ? 0 : dy[i] * weight(i); });
        const Array slope =
            at_.mean_of([&](Index i) { return constants ? 0 : dy[i] * weight(i) * normalized(i); });
        Array dx = dy;
        Array squares = dy;
        for (Index i = 0; i < dy.size(); ++i) {
            const Index own = at_.statistic[i];
            dx[i] = scale(i) * (dy[i] * weight(i) - level[own] - normalized(i) * slope[own]);
            squares[i] = std::pow(scale(i) * dy[i] * weight(i), 2);
        }
        trial_.expected = {dx, error_bound(dx, squares)};

        const auto sum_by_weight = [&](Role role, const auto& term) {
            Array sums = Array::filled(at_.weights_shape, 0);
            Array sums_of_squares = sums;
            for (Index i = 0; i < dy.size(); ++i) {
                sums[at_.weight[i]] += term(i);
                sums_of_squares[at_.weight[i]] += term(i) * term(i);
            }
            trial_.results.push_back({role, {sums, error_bound(sums, sums_of_squares)}});
        };
        if (of_weights)
            sum_by_weight(Role::weights_gradient, [&](Index i) { return dy[i] * normalized(i); });
        if (of_bias) sum_by_weight(Role::bias_gradient, [&](Index i) { return dy[i]; });
        return trial_;
    }

private:
    const Array& take(Role role, const Input& input) {
        return trial_.inputs.emplace_back(role, input).second.values;
    }

    [[nodiscard]] double weight(Index i) const { return weights_[at_.weight[i]]; }
    [[nodiscard]] double scale(Index i) const {
        return 1 / std::sqrt(variance_[at_.statistic[i]] + test_.common.epsilon);
    }
    [[nodiscard]] double normalized(Index i) const {
        return (trial_.src.values[i] - mean_[at_.statistic[i]]) * scale(i);
    }

    Case test_;
    Indexing at_;
    Trial trial_;
    Array mean_;
    Array variance_;
    Array weights_;
    Array bias_;
};

DataType random_float(Random& random) { return random.pick({f32, f32, f32, bf16, f16}); }

Case random_case(Random& random, DataType type, bool broadcast) {
    Case test{.kind = kinds[random.between(0, 3)]};
    LayerNormalization& common = test.common;
    const Index rank = random.between(test.by_channel() ? 2 : 1, 4);
    const Dims shape = random_shape(random, rank);
    common.src = {type, random_layout(random, shape, {.broadcast = broadcast})};
    common.axis = static_cast<int>(random.chance(0.5) ? -1 : random.between(-rank, rank - 1));
    if (test.kind == Kind::group && shape[1] > 0) {
        for (test.groups = random.between(1, shape[1]); shape[1] % test.groups != 0;) --test.groups;
    }
    const Dims weights_shape = Indexing(test).weights_shape;
    for (std::optional<Tensor>* parameter : {&common.weights, &common.bias}) {
        const Layout layout =
            random_layout(random, weights_shape, {.broadcast = true, .blocked = false});
        if (random.chance(0.7)) *parameter = {random_float(random), layout};
    }
    common.epsilon = random.pick({1e-5F, 0.1F});
    common.statistics = random.pick({Statistics::computed, Statistics::written, Statistics::given});
    return test;
}

Array random_values(Random& random, const Tensor& src) {
    if (bits_of(src.type) == 8) return Array::random(random, src.shape(), src.type);
    const double centre = random.pick({0.0, 0.0, 1.0, -30.0, src.type == f32 ? 1e4 : 5.0});
    return Array::uniform(random, src.shape(), centre - 1, centre + 1);
}

// Mostly the layout of src, which is what networks have.
Layout random_companion(Random& random, const Tensor& src, bool may_be_alike) {
    return may_be_alike && random.chance(0.6) ? src.layout : random_layout(random, src.shape());
}

Trial random_forward(Random& random) {
    const bool broadcast = random.chance(0.2);
    const DataType type = random.chance(0.1) ? random.pick({s8, u8}) : random_float(random);
    Case test = random_case(random, type, broadcast);
    LayerNormalization& common = test.common;
    const Dims& shape = common.src.shape();
    const int channel_dim = test.by_channel() ? 1 : common.src.rank() - 1;
    const bool in_place = !broadcast && random.chance(0.25);
    EpilogueInputs epilogue;
    std::vector<std::pair<Role, Input>> quantization;
    if (in_place) {
        common.dst = common.src;
    } else if (random.chance(0.2)) {
        common.dst = Tensor{random.pick({s8, u8, f8_e5m2}),
                            random_companion(random, common.src, !broadcast)};
        common.dst_quantization.scales = Tensor::dense(f32, random_broadcast_shape(random, shape));
        const Tensor& scales = *common.dst_quantization.scales;
        quantization.emplace_back(
            Role::dst_scales,
            make_input(scales, Array::uniform(random, scales.shape(), 0.01, 0.1)));
        if (common.dst.type == u8) {
            common.dst_quantization.zero_points = Tensor{u8};
            quantization.emplace_back(Role::dst_zero_points, random_input(random, Tensor{u8}));
        }
    } else if (random.chance(0.8)) {
        common.dst = Tensor{random_float(random), random_companion(random, common.src, !broadcast)};
        epilogue = random_epilogue(random, shape, channel_dim,
                                   common.dst.type == f32 ? common.dst : Output());
        common.epilogue = epilogue.steps;
    }

    const Array values = random_values(random, common.src);
    Trial trial = Reference(random, test, values, false).forward();
    trial.src.in_place = in_place;
    trial.operands = epilogue.operands;
    for (const auto& [role, input] : quantization) {
        trial.inputs.emplace_back(role, input);
        epilogue.steps.push_back((role == Role::dst_scales ? divide : add)(input.tensor));
        epilogue.operands.push_back(input);
    }
    if (!quantization.empty()) saturate(epilogue.steps, common.dst.type.value_or(f32));
    apply_epilogue(epilogue.steps, epilogue.operands, channel_dim, trial.expected);
    return trial;
}

Trial random_backward(Random& random) {
    const bool broadcast = random.chance(0.15);
    const Case test = random_case(random, random_float(random), broadcast);
    const Tensor& src = test.common.src;
    const Layout layout = random_companion(random, src, !broadcast);
    Input dst_gradient = random_input(random, {random_float(random), layout});
    dst_gradient.in_place = random.chance(0.25);
    Output src_gradient;
    if (random.chance(0.7)) src_gradient = random_companion(random, src, !broadcast);
    if (dst_gradient.in_place) src_gradient = dst_gradient.tensor;
    const bool of_weights = random.chance(0.7);
    const bool of_bias = random.chance(0.6);
    const Array values = random_values(random, src);
    return Reference(random, test, values, true)
        .backward(dst_gradient, src_gradient, of_weights, of_bias);
}

TEST(Normalization, RandomProblems) { check_random(80, random_forward, {.split_share = 0.04}); }

TEST(Normalization, RandomGradients) { check_random(70, random_backward, {.split_share = 0.04}); }

// Checks each operator, forward with its statistics and backward, in the usual layouts.
void check_all(const Array& values, float epsilon = 1e-5F) {
    Random random(1);
    const Dims& shape = values.shape;
    for (const Layout& layout :
         {Layout::dense(shape), Layout::channels_last(shape), Layout::channels_blocked(shape, 4)}) {
        for (const Kind kind : kinds) {
            Case test{kind, {.src = {f32, layout}, .dst = layout, .epsilon = epsilon}, 2};
            const Input dst_gradient = random_input(random, test.common.src);
            check(Reference(random, test, values, true).backward(dst_gradient, layout, true, true));
            test.common.statistics = Statistics::written;
            check(Reference(random, test, values, false).forward());
        }
    }
}

// f32 spaces the last elements a whole deviation apart.
TEST(Normalization, AMeanThatDwarfsTheDeviationCostsNoPrecision) {
    Random random(2);
    for (const double mean : {1e6, -1e7})
        check_all(Array::uniform(random, {2, 6, 37}, mean - 1.7, mean + 1.7));
}

TEST(Normalization, EqualElementsGiveExactlyZero) {
    const Array values = Array::filled({2, 6, 19}, 12345.678);
    const Tensor src = Tensor::dense(f32, values.shape);
    for (const Kind kind : {Kind::layer, Kind::group, Kind::batch}) {
        Random random(3);
        check_answer(Reference(random, {kind, {.src = src}}, values, false).forward(),
                     Array::filled(values.shape, 0));
    }
}

TEST(Normalization, SquaresMayOverflowIfTheVarianceDoesNot) {
    Random random(4);
    const Array values = Array::uniform(random, {3, 50}, 1e20, 1.0001e20);
    check(Reference(random, {Kind::layer, {.src = Tensor::dense(f32, values.shape)}}, values, false)
              .forward());
}

TEST(Normalization, SpecialValuesStayWithTheirStatistics) {
    Random random(5);
    Array values = Array::uniform(random, {3, 6, 5}, 99, 101);
    values.at({0, 1, 4}) = std::numeric_limits<double>::quiet_NaN();
    values.at({2, 4, 0}) = std::numeric_limits<double>::infinity();
    for (const Kind kind : {Kind::layer, Kind::group, Kind::batch}) {
        const Case test{
            kind,
            {.src = Tensor::channels_last(f32, values.shape), .statistics = Statistics::written},
            3};
        check(Reference(random, test, values, false).forward());
    }
}

TEST(Normalization, NoElementsGiveNanStatisticsAndZeroGradients) {
    check_all({{0, 4, 3}, {}});
    check_all({{2, 4, 0}, {}});
}

TEST(Normalization, KnownValues) {
    Random random(6);
    const Array values{{2, 2}, {1, 7, -1, 1}};
    const auto expect = [&](Kind kind, const std::vector<double>& result) {
        const Case test{kind, {.src = Tensor::dense(f32, values.shape), .epsilon = 0}};
        Trial trial = Reference(random, test, values, false).forward();
        trial.expected.values.values = result;
        check(trial);
    };
    expect(Kind::layer, {-1, 1, -1, 1});
    expect(Kind::group, {-1, 1, -1, 1});
    expect(Kind::rms, {0.2, 1.4, -1, 1});
    expect(Kind::batch, {1, 1, -1, -1});
}

// The reference's own formula for the gradient, against differences of its forward results.
TEST(Normalization, TheReferenceGradientIsTheDerivative) {
    Random random(7);
    const Array values = Array::uniform(random, {2, 4, 3}, 1, 2);
    const Input dy = random_input(random, Tensor::dense(f32, values.shape));
    for (const Kind kind : kinds) {
        Case test{kind, {.src = dy.tensor}, 2};
        test.common.weights = Tensor::dense(f32, Indexing(test).weights_shape);
        const auto reference = [&](double nudge) {
            Random same(8);
            Array x = values;
            x[5] += nudge;
            return Reference(same, test, x, false);
        };
        const double step = 0x1p-10;
        const Array above = reference(step).forward().expected.values;
        const Array below = reference(-step).forward().expected.values;
        double slope = 0;
        for (Index i = 0; i < above.size(); ++i)
            slope += dy.values[i] * (above[i] - below[i]) / (2 * step);
        EXPECT_NEAR(reference(0).backward(dy, {}, false, false).expected.values[5], slope, 1e-3);
    }
}

// Long sums, several slabs with a smaller last one, and passes that are cut into parts.
TEST(HeavyNormalization, LargeTensors) {
    Random random(9);
    check_all(Array::uniform(random, {2, 4, 9'011}, 1e6, 1e6 + 3));
    check_all(Array::uniform(random, {35, 38, 21}, 0, 1));
}

// Equal terms round the same way at each step, and this mean is as far from 0 as one pass allows.
TEST(HeavyLongSums, Normalization) {
    Random random(10);
    Array values = Array::filled({300'000, 3}, 2.71);
    for (Index i = 0; i < values.size() / 2; ++i) values[i] = 0.713;
    for (const Kind kind : {Kind::batch, Kind::layer}) {
        const Case test{kind,
                        {.src = Tensor::dense(f32, values.shape),
                         .axis = 0,
                         .statistics = Statistics::written}};
        check(Reference(random, test, values, false).forward());
    }
}

// The sample sees only the images 0 and 8, which lie far from the others.
TEST(Normalization, AMisleadingSampleCostsNoPrecision) {
    Random random(11);
    Array values = Array::uniform(random, {16, 2, 20}, -1, 1);
    for (Index i = 0; i < values.size(); ++i) values[i] += i / 40 % 8 == 0 ? 1e5 + 50 : 1e5;
    check_all(values);
}

TEST(Normalization, Errors) {
    const Tensor src = Tensor::dense(f32, {2, 6, 3});
    constexpr auto unsupported = Error::Kind::unsupported;
    expect_refusal(LayerNormalization{}, "layer normalization: src is a scalar");
    expect_refusal(RmsNormalization{.src = src, .axis = 3},
                   "rms normalization: axis is 3, but for src (2, 6, 3) it must be from -3 to 2");
    expect_refusal(LayerNormalization{.src = src, .axis = 1, .weights = Tensor::dense(f32, {3})},
                   "weights has shape (3), but for src (2, 6, 3) it must be (6, 3)");
    expect_refusal(GroupNormalization{.src = src, .groups = 4},
                   "groups is 4, but must be 1 or more and divide the 6 channels of src");
    expect_refusal(BatchNormalization{.src = Tensor::dense(f32, {4})}, "must be (N, C, space...)");
    expect_refusal(BatchNormalization{.src = src, .epsilon = -1}, "epsilon is -1");
    expect_refusal(BatchNormalization{.src = src, .statistics = Statistics(7)}, "statistics is 7");
    expect_refusal(BatchNormalization{.src = src, .bias = Tensor::dense(s8, {6})}, "bias is s8",
                   unsupported);
    expect_refusal(Gradients<BatchNormalization>{{.src = src, .dst = s8}}, "dst_gradient is s8",
                   unsupported);
    expect_refusal(Gradients<LayerNormalization>{{.src = src}, {}, Layout::dense({2, 6})},
                   "src_gradient has shape (2, 6)");

    std::vector<float> data(36);
    const Arguments in_place{.src = data.data(), .dst = data.data()};
    expect_error([&] { plan(BatchNormalization{.src = src}).run(in_place); }, "mean is null");
    Arguments biased = in_place;
    biased.bias = data.data();
    expect_error([&] { plan(LayerNormalization{.src = src}).run(biased); }, "it takes no bias");
}

}  // namespace
}  // namespace lanewise::test
