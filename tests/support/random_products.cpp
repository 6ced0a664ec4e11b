#include "support/random_products.hpp"

#include <algorithm>
#include <cmath>
#include <tuple>

#include "support/random_layout.hpp"

namespace lanewise::test {
namespace {

Index random_padding(Random& random, Index span) {
    if (random.chance(0.15)) return random.between(-3, -1);
    if (random.chance(0.15)) return span + random.between(0, 5);
    return random.between(0, span - 1);
}

// The input sizes that give about `pixels` outputs.
Dims random_space(Random& random, const std::vector<FilterAxis>& axes, double pixels) {
    Dims space;
    for (const FilterAxis& axis : axes) {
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

Dims random_batch(Random& random) {
    Dims batch(random.pick({0, 0, 0, 0, 1, 1, 2, 3}));
    for (Index& size : batch) size = random.pick({1, 2, 2, 3, 5});
    if (random.chance(0.02)) {
        batch.resize(max_rank - 2, 1);
        batch[random.between(3, max_rank - 3)] = 2;
    }
    if (!batch.empty() && random.chance(0.02)) batch[0] = 0;
    return batch;
}

}  // namespace

FilterAxis random_axis(Random& random, Family family, Index rank, bool odd_padding) {
    FilterAxis axis;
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

Dims attribute(Random& random, const std::vector<FilterAxis>& axes, Index FilterAxis::* field) {
    Dims values;
    for (const FilterAxis& axis : axes) values.push_back(axis.*field);
    if (std::ranges::count(values, values[0]) < std::ssize(values) || random.chance(0.3)) {
        return values;
    }
    if (values[0] == FilterAxis{}.*field && field != &FilterAxis::padding_end) return {};
    return {values[0]};
}

Convolution random_shapes(Random& random, const Budget& budget, bool narrow) {
    const Family family =
        random.pick({Family::general, Family::general, narrow ? Family::general : Family::pointwise,
                     Family::three_by_three, Family::three_by_three});
    const bool planar = family == Family::three_by_three && random.chance(0.9);
    const Index rank = planar ? 2 : random.pick({1, 2, 2, 3});
    const bool odd_padding = random.chance(family == Family::pointwise ? 0.15 : 0.4);
    std::vector<FilterAxis> axes(rank);
    Index taps = 1;
    Index step = 1;
    for (FilterAxis& axis : axes) {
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
    for (const FilterAxis& axis : axes) weights.push_back(axis.taps);
    Convolution convolution{.src = Tensor::dense(f32, src),
                            .weights = Tensor::dense(f32, weights),
                            .stride = attribute(random, axes, &FilterAxis::stride),
                            .padding = attribute(random, axes, &FilterAxis::padding),
                            .dilation = attribute(random, axes, &FilterAxis::dilation),
                            .groups = groups};
    if (odd_padding) convolution.padding_end = attribute(random, axes, &FilterAxis::padding_end);
    return convolution;
}

Layout random_image_layout(Random& random, const Dims& shape, bool input) {
    LayoutRules rules{.broadcast = input};
    if (random.chance(0.7)) rules.adjacent = 1;
    return random_layout(random, shape, rules);
}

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

std::pair<Dims, Dims> random_matrix_shapes(Random& random, const Budget& budget) {
    const Dims batch = random_batch(random);
    const Index matrices = std::max<Index>(element_count(batch), 1);
    const Index work = std::lround(budget.work) / matrices + 1;
    const Index limit = std::min(budget.elements / matrices, work);
    Index k = budget.edge_size(random, limit / 2);
    if (random.chance(0.25)) k = random.between(300, 2000);  // Several K blocks.
    Index n = budget.edge_size(random, std::max<Index>(limit / k, 3));
    if (random.chance(0.15)) n = random.between(1, std::max<Index>(limit / k, 3));
    Index m = std::max<Index>(1, std::min(work / (k * n), limit / std::max(k, n)));
    if (random.chance(0.25)) m = random.pick({1, 1, 2, 3, 4, 7, 13});
    if (random.chance(0.04)) *random.pick({&m, &n, &k, &k}) = 0;

    Dims src = random.chance(0.6) ? batch : random_broadcast_shape(random, batch);
    Dims weights = random.chance(0.4) ? batch : random_broadcast_shape(random, batch);
    src.insert(src.end(), {m, k});
    weights.insert(weights.end(), {k, n});
    if (random.chance(0.06)) src = {k};
    if (random.chance(0.06)) weights = {k};
    return {src, weights};
}

Layout random_matrix_layout(Random& random, const Dims& shape, bool input) {
    const int rank = static_cast<int>(shape.size());
    LayoutRules rules{.broadcast = input};
    if (rank >= 1 && random.chance(0.6)) {
        rules.adjacent = rank - 1;
    } else if (rank >= 2 && random.chance(0.4)) {
        rules.adjacent = rank - 2;
    }
    return random_layout(random, shape, rules);
}

}  // namespace lanewise::test
