#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <limits>

#include "support/epilogue.hpp"
#include "support/products.hpp"
#include "support/random_layout.hpp"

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

// Everything but the layouts and the epilogue.
Convolution random_shapes(Random& random, const Budget& budget) {
    const Family family = random.pick({Family::general, Family::general, Family::pointwise,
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
    const Index groups = random.chance(0.7) ? 1 : random.pick({2, 2, 3, 4, 5, 16, 33});
    Index inputs = budget.edge_size(random, filters / groups);
    if (random.chance(0.15)) inputs = random.between(300, 1300) / groups + 1;  // Several K blocks.
    Index outputs = budget.edge_size(random, std::max<Index>(filters / groups / inputs, 3));
    if (groups > 1 && random.chance(0.3)) {
        inputs = 1;
        outputs = random.pick({1, 1, 2, 3});
    }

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

Trial random_trial(Random& random, const Budget& budget, bool special_values = false) {
    Convolution convolution = random_shapes(random, budget);
    const Dims shape = result_shape(convolution);
    convolution.src.layout = random_image_layout(random, convolution.src.shape(), true);
    const LayoutRules weights_rules{.broadcast = true, .blocked = random.chance(0.4)};
    convolution.weights.layout = random_layout(random, convolution.weights.shape(), weights_rules);
    if (random.chance(0.7)) convolution.dst = random_image_layout(random, shape, false);
    const EpilogueInputs epilogue = random_epilogue(random, shape, 1, convolution.dst);
    convolution.epilogue = epilogue.steps;
    convolution.constant_weights = random.chance(0.5);
    if (special_values || random.chance(0.1)) convolution.algorithm = Algorithm::direct;

    Array src = Array::random(random, convolution.src.shape(), f32);
    Array weights = Array::random(random, convolution.weights.shape(), f32);
    if (special_values) {
        plant_special_values(random, src);
        plant_special_values(random, weights);
    }
    return make_trial(convolution, src, weights, epilogue.operands);
}

TEST(Convolution, RandomProblems) {
    check_random(400, [](Random& random) { return random_trial(random, Budget::usual(random)); },
                 {.split_share = 0.25});
}

TEST(HeavyConvolution, RandomLargeProblems) {
    check_random(12, [](Random& random) { return random_trial(random, Budget::large(random)); },
                 {.split_share = 0.5});
}

// The reference multiplies nothing but what the definition does, so every other output is finite.
TEST(Convolution, NanAndInfinityReachOnlyTheOutputsThatDependOnThem) {
    check_random(120,
                 [](Random& random) { return random_trial(random, Budget::usual(random), true); },
                 {.every_strategy = false});
}

}  // namespace
}  // namespace lanewise::test
