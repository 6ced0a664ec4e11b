#pragma once

#include "cpu/strategy.hpp"
#include "ops/convolution.hpp"

namespace lanewise::cpu {

using FilterGradientStrategy = Strategy<ops::FilterGradientProblem>;

// These take any layouts, and some output channels. Their bias gradient is that of the output
// image, and they leave dst's padding alone: the list completes each.
FilterGradientStrategy direct_filter_gradient();       // Vectors along the output channels.
FilterGradientStrategy few_outputs_filter_gradient();  // Along the input channels.
FilterGradientStrategy per_channel_filter_gradient();  // Across the groups.
FilterGradientStrategy depthwise_filter_gradient();    // Likewise, for groups of one channel.
FilterGradientStrategy winograd2_filter_gradient();
FilterGradientStrategy winograd4_filter_gradient();

std::span<const FilterGradientStrategy> filter_gradient_strategies();

}  // namespace lanewise::cpu
