#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <limits>

#include "lanewise/machine.hpp"
#include "support/buffer.hpp"
#include "support/epilogue.hpp"
#include "support/products.hpp"
#include "support/random_layout.hpp"
#include "support/random_products.hpp"
#include "support/settings.hpp"

namespace lanewise::test {
namespace {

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
    std::vector<FilterAxis> axes(random.between(1, 3));
    Dims src = {random.pick({1, 1, 2}), random.between(17, 40)};
    Dims weights = {random.between(2, 3), src[1]};
    auto lines = static_cast<double>(machine().l2_bytes) * random.uniform(0.2, 0.6) /
                 static_cast<double>(src[1]);
    for (FilterAxis& axis : axes) {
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
                            .stride = attribute(random, axes, &FilterAxis::stride),
                            .padding = attribute(random, axes, &FilterAxis::padding),
                            .padding_end = attribute(random, axes, &FilterAxis::padding_end),
                            .dilation = attribute(random, axes, &FilterAxis::dilation)};
    const Dims shape = result_shape(convolution);
    convolution.dst = staged(shape);
    const EpilogueInputs epilogue = random_epilogue(random, shape, 1, convolution.dst);
    convolution.epilogue = epilogue.steps;
    return make_trial(convolution, random, epilogue.operands);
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
