#pragma once

#include "lanewise/convolution.hpp"
#include "ops/channel_values.hpp"
#include "ops/problem.hpp"
#include "ops/window.hpp"

// A convolution, a transposed one and their four gradients are three problems. Each joins a
// convolution's input image, its filters and its output image, and computes one from the other two.
namespace lanewise::ops {

// What the three share, always in the terms of the forward convolution.
struct ConvolutionFamily : Problem {
    Index batch = 0;
    Index groups = 1;
    Index group_inputs = 0;  // The channels of one group.
    Index group_outputs = 0;
    Window window;
    bool constant_weights = false;
    Algorithm algorithm = Algorithm::automatic;
    MathMode math = MathMode::strict;

    // The extras of these roles, along the channels of src and of dst.
    std::optional<ChannelValues> src_zero_points;
    std::optional<ChannelValues> weights_zero_points;

    [[nodiscard]] bool has_zero_points() const { return src_zero_points || weights_zero_points; }

    [[nodiscard]] std::string attributes() const override;
};

// src is the input image, and dst the output image.
struct ConvolutionProblem final : ConvolutionFamily {
    // Whether src is a copy whose channels are padded with zeros. A caller's padding holds
    // anything.
    bool has_zeroed_padding = false;
};

// src is the output image, and dst the input image.
struct TransposedProblem final : ConvolutionFamily {};

// src is the input image, `weights` the output image, and dst the filters.
struct FilterGradientProblem final : ConvolutionFamily {
    // Whether the bias gradient sums the channels of the input image, not the output's.
    bool bias_of_inputs = false;

    [[nodiscard]] bool has_bias() const { return !extras.empty(); }
};

ConvolutionProblem check(const Convolution& convolution);
TransposedProblem check(const SrcGradient<Convolution>& gradient);
FilterGradientProblem check(const WeightsGradient<Convolution>& gradient);

TransposedProblem check(const TransposedConvolution& convolution);
ConvolutionProblem check(const SrcGradient<TransposedConvolution>& gradient);
FilterGradientProblem check(const WeightsGradient<TransposedConvolution>& gradient);

}  // namespace lanewise::ops
