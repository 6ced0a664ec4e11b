#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <limits>
#include <tuple>

#include "lanewise/machine.hpp"
#include "support/buffer.hpp"
#include "support/epilogue.hpp"
#include "support/products.hpp"
#include "support/random_layout.hpp"
#include "support/settings.hpp"

namespace lanewise::test {
namespace {

// Random attributes alone would hardly ever suit the specialised strategies.
enum class Family { general, pointwise, three_by_three };

struct Axis {
    Index taps = 1;
    Index stride = 1;
    Index dilation = 1;
    Index padding = 0;
    Index padding_end = 0;

    [[nodiscard]] Index span() const { return (taps - 1) * dilation + 1; }
};

Index random_padding(Random& random, Index span) {
    if (random.chance(0.15)) return random.between(-3, -1);
    if (random.chance(0.15)) return span + random.between(0, 5);
    return random.between(0, span - 1);
}

Axis random_axis(Random& random, Family family, Index rank, bool odd_padding) {
    Axis axis;
    if (family == Family::three_by_three) {
        axis.taps = 3;
    } else if (family == Family::pointwise) {
        axis.stride = random.pick({1, 1, 1, 1, 2, 3});
    } else {
        axis.taps = rank == 1   ? random.pick({1, 2, 3, 4, 5, 9, 31})
                    : rank == 2 ? random.pick({1, 2, 3, 3, 5, 7})
                                : random.between(1, 3);
        axis.stride = random.pick({1, 1, 1, 2, 2, 3, 5});
        axis.dilation = random.pick({1, 1, 1, 2, 3, 6});
    }
    axis.padding = axis.padding_end = random.chance(0.7) ? axis.span() / 2 : 0;
    if (odd_padding) {
        axis.padding = random_padding(random, axis.span());
        axis.padding_end = random_padding(random, axis.span());
    }
    return axis;
}

// Spells an attribute in any of the ways that mean it.
Dims attribute(Random& random, const std::vector<Axis>& axes, Index Axis::* field) {
    Dims values;
    for (const Axis& axis : axes) values.push_back(axis.*field);
    if (std::ranges::count(values, values[0]) < std::ssize(values) || random.chance(0.3)) {
        return values;
    }
    if (values[0] == Axis{}.*field && field != &Axis::padding_end) return {};
    return {values[0]};
}

// The input sizes that give about `pixels` outputs.
Dims random_space(Random& random, const std::vector<Axis>& axes, double pixels) {
    Dims space;
    for (const Axis& axis : axes) {
        const auto axes_left = static_cast<double>(axes.size() - space.size());
        const double share = axes_left == 1 ? 1 : random.uniform(0.2, 1.8) / axes_left;
        const Index outputs = std::max<Index>(1, std::lround(std::pow(pixels, share)));
        pixels = std::max(1.0, pixels / static_cast<double>(outputs));
        const Index unused = random.between(0, axis.stride - 1);
        const Index padded = (outputs - 1) * axis.stride + axis.span() + unused;
        space.push_back(std::max<Index>(1, padded - axis.padding - axis.padding_end));
    }
    return space;
}

// The groups, and the inputs and outputs of each.
using Channels = std::tuple<Index, Index, Index>;

// Depthwise, narrow groups, or few outputs from many inputs.
Channels narrow_channels(Random& random, Index filters) {
    const Index side = random.pick({2, 4, 4, 8});
    const auto few = [&] { return random.between(1, 8); };
    const auto [groups, inputs, outputs] =
        random.pick({Channels{70, 1, 1}, Channels{70, 1, 1}, Channels{40, 1, few()},
                     Channels{20, side, side}, Channels{20, random.pick({1, 2, 4}), side},
                     Channels{12, few(), few()}, Channels{2, random.between(9, 200), few()}});
    const Index most = std::clamp<Index>(filters / (inputs * outputs), 1, groups);
    return {random.between(1, most), inputs, outputs};
}

// Everything but the layouts and the epilogue. With `narrow`, a group has few output channels.
Convolution random_shapes(Random& random, const Budget& budget, bool narrow = false) {
    const Family family =
        random.pick({Family::general, Family::general, narrow ? Family::general : Family::pointwise,
                     Family::three_by_three, Family::three_by_three});
    const bool planar = family == Family::three_by_three && random.chance(0.9);
    const Index rank = planar ? 2 : random.pick({1, 2, 2, 3});
    const bool odd_padding = random.chance(family == Family::pointwise ? 0.15 : 0.4);
    std::vector<Axis> axes(rank);
    Index taps = 1;
    Index step = 1;
    for (Axis& axis : axes) {
        axis = random_axis(random, family, rank, odd_padding);
        taps *= axis.taps;
        step *= axis.stride;
    }

    const double work = budget.work;
    const Index filters = std::clamp<Index>(std::lround(work / 4), 8, budget.elements) / taps + 1;
    Index groups = random.chance(0.7) ? 1 : random.pick({2, 2, 3, 4, 5, 16, 33});
    Index inputs = budget.edge_size(random, filters / groups);
    if (random.chance(0.15)) inputs = random.between(300, 1300) / groups + 1;  // Several K blocks.
    Index outputs = budget.edge_size(random, std::max<Index>(filters / groups / inputs, 3));
    if (groups > 1 && random.chance(0.3)) {
        inputs = 1;
        outputs = random.pick({1, 1, 2, 3});
    }
    if (narrow) std::tie(groups, inputs, outputs) = narrow_channels(random, filters);

    Index batch = random.pick({1, 1, 1, 2, 3, 7});
    const Index pixel_limit = budget.elements / (groups * std::max(inputs * step, outputs));
    const double pixels = std::min(work / static_cast<double>(groups * inputs * outputs * taps),
                                   static_cast<double>(pixel_limit));
    const Dims space =
        random_space(random, axes, std::max(2.0, pixels / static_cast<double>(batch)));
    if (random.chance(0.03)) *random.pick({&batch, &inputs, &inputs, &outputs}) = 0;

    Dims src = {batch, groups * inputs};
    src.insert(src.end(), space.begin(), space.end());
    Dims weights = {groups * outputs, inputs};
    for (const Axis& axis : axes) weights.push_back(axis.taps);
    Convolution convolution{.src = Tensor::dense(f32, src),
                            .weights = Tensor::dense(f32, weights),
                            .stride = attribute(random, axes, &Axis::stride),
                            .padding = attribute(random, axes, &Axis::padding),
                            .dilation = attribute(random, axes, &Axis::dilation),
                            .groups = groups};
    if (odd_padding) convolution.padding_end = attribute(random, axes, &Axis::padding_end);
    return convolution;
}

Layout random_image_layout(Random& random, const Dims& shape, bool input) {
    LayoutRules rules{.broadcast = input};
    if (random.chance(0.7)) rules.adjacent = 1;
    return random_layout(random, shape, rules);
}

void plant_special_values(Random& random, Array& array) {
    constexpr double infinity = std::numeric_limits<double>::infinity();
    for (Index count = random.between(0, 2); count > 0 && array.size() > 0; --count) {
        const Index position = random.between(0, array.size() - 1);
        array[position] = random.pick({std::nan(""), infinity, -infinity});
    }
}

template <class Operator>
void randomise_inputs(Random& random, Operator& convolution, bool special_values) {
    convolution.src.layout = random_image_layout(random, convolution.src.shape(), true);
    const LayoutRules weights_rules{.broadcast = true, .blocked = random.chance(0.4)};
    convolution.weights.layout = random_layout(random, convolution.weights.shape(), weights_rules);
    convolution.constant_weights = random.chance(0.5);
    if (special_values || random.chance(0.1)) convolution.algorithm = Algorithm::direct;
}

Array random_values(Random& random, const Dims& shape, bool special_values = false) {
    Array values = Array::random(random, shape, f32);
    if (special_values) plant_special_values(random, values);
    return values;
}

template <class Operator>
Trial forward_trial(Random& random, Operator convolution, bool special_values = false) {
    const Dims shape = result_shape(convolution);
    randomise_inputs(random, convolution, special_values);
    if (random.chance(0.7)) convolution.dst = random_image_layout(random, shape, false);
    const EpilogueInputs epilogue = random_epilogue(random, shape, 1, convolution.dst);
    convolution.epilogue = epilogue.steps;
    const Array src = random_values(random, convolution.src.shape(), special_values);
    const Array weights = random_values(random, convolution.weights.shape(), special_values);
    return make_trial(convolution, src, weights, epilogue.operands);
}

template <class Operator>
Trial src_gradient_trial(Random& random, Operator forward, bool special_values = false) {
    const Dims shape = forward.src.shape();
    const Dims dst_shape = result_shape(forward);
    randomise_inputs(random, forward, special_values);
    SrcGradient<Operator> gradient{.forward = forward};
    if (random.chance(0.7)) gradient.dst_gradient = random_image_layout(random, dst_shape, true);
    if (random.chance(0.7)) gradient.src_gradient = random_image_layout(random, shape, false);
    const EpilogueInputs epilogue = random_epilogue(random, shape, 1, gradient.src_gradient);
    gradient.epilogue = epilogue.steps;
    const Array dst_gradient = random_values(random, dst_shape, special_values);
    const Array weights = random_values(random, forward.weights.shape(), special_values);
    return make_trial(gradient, dst_gradient, weights, epilogue.operands);
}

template <class Operator>
Trial weights_gradient_trial(Random& random, Operator forward, bool special_values = false) {
    const Dims dst_shape = result_shape(forward);
    randomise_inputs(random, forward, special_values);
    WeightsGradient<Operator> gradient{.forward = forward, .bias_gradient = random.chance(0.7)};
    if (random.chance(0.7)) gradient.dst_gradient = random_image_layout(random, dst_shape, true);
    if (random.chance(0.5))
        gradient.weights_gradient = random_layout(random, forward.weights.shape());
    const Array src = random_values(random, forward.src.shape(), special_values);
    return make_trial(gradient, src, random_values(random, dst_shape, special_values));
}

// A 1x1 or a depthwise filter on channels-first images, which random layouts hardly ever give.
Trial channels_first_trial(Random& random, const Budget& budget) {
    const bool depthwise = random.chance(0.5);
    const Index inputs = random.between(5, 70);
    const Index outputs = depthwise ? inputs : random.between(5, 70);
    const Index taps = depthwise ? random.pick({3, 5}) : 1;
    const Dims weights = {outputs, depthwise ? 1 : inputs, taps, taps};
    const double pixels = std::min(
        budget.work / static_cast<double>(element_count(weights)),
        static_cast<double>(budget.elements) / static_cast<double>(std::max(inputs, outputs)));
    const Index height = 2 + std::lround(std::sqrt(pixels) * random.uniform(0.5, 1));
    const Index width = 2 + std::lround(pixels) / height;
    Convolution convolution{.src = Tensor::dense(f32, {1, inputs, height, width}),
                            .weights = Tensor::dense(f32, weights),
                            .padding = {taps / 2},
                            .groups = depthwise ? inputs : 1};
    const Dims shape = result_shape(convolution);
    const Tensor dst = Tensor::dense(f32, shape);
    convolution.epilogue = {bias(), add(dst), relu()};
    const std::vector<Input> operands = {random_input(random, Tensor::dense(f32, {outputs})),
                                         random_input(random, dst)};
    return make_trial(convolution, random, operands);
}

Trial random_trial(Random& random, const Budget& budget, bool special_values = false) {
    if (!special_values && random.chance(0.2)) return channels_first_trial(random, budget);
    return forward_trial(random, random_shapes(random, budget), special_values);
}

// A tall image that outgrows the L2 cache, in layouts that are staged in bands of lines. Its
// padding may fill whole bands.
Trial banded_trial(Random& random) {
    const Family family = random.pick({Family::general, Family::pointwise, Family::three_by_three});
    std::vector<Axis> axes(random.between(1, 3));
    Dims src = {random.pick({1, 1, 2}), random.between(17, 40)};
    Dims weights = {random.between(2, 3), src[1]};
    auto lines = static_cast<double>(machine().l2_bytes) * random.uniform(0.2, 0.6) /
                 static_cast<double>(src[1]);
    for (Axis& axis : axes) {
        axis = random_axis(random, family, 3, &axis == axes.data() && random.chance(0.7));
        src.push_back(axis.span() + random.between(0, 6));
        weights.push_back(axis.taps);
        if (&axis != axes.data()) lines /= static_cast<double>(src.back());
    }
    src[2] += std::lround(lines);
    for (Index* padding : {&axes[0].padding, &axes[0].padding_end}) {
        if (random.chance(0.25)) *padding = random.between(-src[2] / 8, src[2] / 2);
    }

    const auto staged = [&](const Dims& shape) {
        return random.chance(0.7) ? Layout::dense(shape) : Layout::channels_blocked(shape, 8);
    };
    Convolution convolution{.src = {f32, staged(src)},
                            .weights = Tensor::dense(f32, weights),
                            .stride = attribute(random, axes, &Axis::stride),
                            .padding = attribute(random, axes, &Axis::padding),
                            .padding_end = attribute(random, axes, &Axis::padding_end),
                            .dilation = attribute(random, axes, &Axis::dilation)};
    const Dims shape = result_shape(convolution);
    convolution.dst = staged(shape);
    const EpilogueInputs epilogue = random_epilogue(random, shape, 1, convolution.dst);
    convolution.epilogue = epilogue.steps;
    return make_trial(convolution, random, epilogue.operands);
}

// One whose dst has the shape of a random convolution's src.
TransposedConvolution random_transposed_shapes(Random& random, const Budget& budget) {
    const Convolution forward = random_shapes(random, budget);
    TransposedConvolution transposed{.src = Tensor::dense(f32, result_shape(forward)),
                                     .weights = forward.weights,
                                     .stride = forward.stride,
                                     .padding = forward.padding,
                                     .padding_end = forward.padding_end,
                                     .dilation = forward.dilation,
                                     .groups = forward.groups};
    const Dims unpadded = result_shape(transposed);
    for (int dim = 2; dim < forward.src.rank(); ++dim) {
        transposed.output_padding.push_back(forward.src.size(dim) - unpadded[dim]);
    }
    return transposed;
}

// A dot product, and the root sum of squares of its terms, which its rounding error grows with.
struct Dot {
    Dot(const Buffer& a, const Buffer& b) {
        const Array left = a.read();
        const Array right = b.read();
        for (Index i = 0; i < left.size(); ++i) {
            value += left[i] * right[i];
            scale = std::hypot(scale, left[i] * right[i]);
        }
    }

    double value = 0;
    double scale = 0;
};

// The sum of dst times dst_gradient is linear in src and in the weights, so it equals the sum of
// either times its own gradient. This involves no reference.
template <class Operator>
void expect_adjoint(Random& random, const Operator& forward) {
    const PlanOptions options{.target = test_targets().front()};
    const Plan forward_plan = plan(forward, options);
    const Plan src_plan = plan(SrcGradient<Operator>{.forward = forward}, options);
    const Plan weights_plan = plan(WeightsGradient<Operator>{.forward = forward}, options);
    const auto filled = [&](const Tensor& tensor) {
        return Buffer(tensor, random_values(random, tensor.shape()));
    };
    const Buffer src = filled(forward.src);
    const Buffer weights = filled(forward.weights);
    const Buffer dst_gradient = filled(forward_plan.dst());
    const Buffer dst(forward_plan.dst());
    const Buffer src_gradient(src_plan.dst());
    const Buffer weights_gradient(weights_plan.dst());
    for (const Plan& each : {forward_plan, src_plan, weights_plan}) {
        each.run({.src = src.data(),
                  .weights = weights.data(),
                  .dst = dst.data(),
                  .dst_gradient = dst_gradient.data(),
                  .src_gradient = src_gradient.data(),
                  .weights_gradient = weights_gradient.data()});
    }
    const Dot expected(dst, dst_gradient);
    for (const Dot& dot : {Dot(src, src_gradient), Dot(weights, weights_gradient)}) {
        EXPECT_NEAR(dot.value, expected.value, 2e-5 * (dot.scale + expected.scale))
            << forward_plan.explain();
    }
}

TEST(Convolution, RandomProblems) {
    check_random(480, [](Random& random) { return random_trial(random, Budget::usual(random)); },
                 {.split_share = 0.25});
}

TEST(HeavyConvolution, RandomLargeProblems) {
    check_random(20, [](Random& random) { return random_trial(random, Budget::large(random)); },
                 {.split_share = 0.5});
}

TEST(HeavyConvolution, RandomImagesInBands) {
    check_random(12, banded_trial, {.every_strategy = false, .split_share = 0.5});
}

// The reference multiplies nothing but what the definition does, so every other output is finite.
TEST(Convolution, NanAndInfinityReachOnlyTheOutputsThatDependOnThem) {
    check_random(120,
                 [](Random& random) { return random_trial(random, Budget::usual(random), true); },
                 {.every_strategy = false});
}

// Half of the depthwise ones are channels first, which random layouts seldom all are.
Trial narrow_trial(Random& random, const Budget& budget) {
    Convolution convolution = random_shapes(random, budget, true);
    const bool special_values = random.chance(0.25);
    if (convolution.weights.size(1) != 1 || random.chance(0.5)) {
        return forward_trial(random, convolution, special_values);
    }
    const Dims shape = result_shape(convolution);
    const int width = convolution.src.rank() - 1;
    convolution.src.layout = random_layout(random, convolution.src.shape(), {.adjacent = width});
    convolution.dst = random_layout(random, shape, {.adjacent = width});
    convolution.algorithm = Algorithm::direct;
    const EpilogueInputs epilogue = random_epilogue(random, shape, 1, convolution.dst);
    convolution.epilogue = epilogue.steps;
    const Array src = random_values(random, convolution.src.shape(), special_values);
    const Array weights = random_values(random, convolution.weights.shape(), special_values);
    return make_trial(convolution, src, weights, epilogue.operands);
}

TEST(Convolution, RandomNarrowGroups) {
    check_random(100, [](Random& random) { return narrow_trial(random, Budget::usual(random)); },
                 {.every_strategy = false});
}

TEST(HeavyConvolution, RandomLargeNarrowGroups) {
    check_random(4, [](Random& random) { return narrow_trial(random, Budget::large(random)); },
                 {.every_strategy = false});
}

TEST(SrcGradient, RandomProblems) {
    check_random(80,
                 [](Random& random) {
                     return src_gradient_trial(random,
                                               random_shapes(random, Budget::usual(random)));
                 },
                 {.every_strategy = false});
}

TEST(HeavySrcGradient, RandomLargeProblems) {
    check_random(3,
                 [](Random& random) {
                     return src_gradient_trial(random,
                                               random_shapes(random, Budget::large(random)));
                 },
                 {.every_strategy = false});
}

TEST(SrcGradient, NanAndInfinityReachOnlyTheOutputsThatDependOnThem) {
    check_random(30,
                 [](Random& random) {
                     return src_gradient_trial(random, random_shapes(random, Budget::usual(random)),
                                               true);
                 },
                 {.every_strategy = false});
}

TEST(WeightsGradient, RandomProblems) {
    check_random(70, [](Random& random) {
        return weights_gradient_trial(random, random_shapes(random, Budget::usual(random)));
    });
}

TEST(HeavyWeightsGradient, RandomLargeProblems) {
    const auto trial = [](Random& random) {
        return weights_gradient_trial(random, random_shapes(random, Budget::large(random)));
    };
    check_random(2, trial, {.every_strategy = false});
}

TEST(WeightsGradient, NanAndInfinityReachOnlyTheOutputsThatDependOnThem) {
    const auto trial = [](Random& random) {
        return weights_gradient_trial(random, random_shapes(random, Budget::usual(random)), true);
    };
    check_random(25, trial, {.every_strategy = false});
}

TEST(TransposedConvolution, RandomWeightsGradients) {
    const auto trial = [](Random& random) {
        return weights_gradient_trial(random,
                                      random_transposed_shapes(random, Budget::usual(random)));
    };
    check_random(20, trial, {.every_strategy = false});
}

TEST(TransposedConvolution, RandomProblems) {
    check_random(40,
                 [](Random& random) {
                     return forward_trial(random,
                                          random_transposed_shapes(random, Budget::usual(random)));
                 },
                 {.every_strategy = false});
}

TEST(TransposedConvolution, RandomSrcGradients) {
    check_random(30,
                 [](Random& random) {
                     return src_gradient_trial(
                         random, random_transposed_shapes(random, Budget::usual(random)));
                 },
                 {.every_strategy = false});
}

TEST(Gradients, AreAdjointToTheirConvolutions) {
    const Seeds seeds = test_seeds(60);
    for (std::uint64_t seed = seeds.begin; seed < seeds.end; ++seed) {
        SCOPED_TRACE("seed " + std::to_string(seed));
        Random random(seed);
        const Budget budget{.work = 2e5, .elements = 20'000};
        expect_adjoint(random, random_shapes(random, budget));
        expect_adjoint(random, random_transposed_shapes(random, budget));
    }
}

}  // namespace
}  // namespace lanewise::test
