#pragma once

#include "cpu/strategy.hpp"
#include "ops/convolution.hpp"

namespace lanewise::cpu {

using ConvolutionStrategy = Strategy<ops::ConvolutionProblem>;

// These take channels-last tensors, with any strides otherwise, and some blocked ones. The list
// says which, and wraps each in `any_layout`.
ConvolutionStrategy pointwise_convolution();
ConvolutionStrategy winograd2_convolution();
ConvolutionStrategy winograd4_convolution();
ConvolutionStrategy winograd6_convolution();
ConvolutionStrategy direct_convolution();
ConvolutionStrategy narrow_convolution();
ConvolutionStrategy spread_convolution();

// These take channels-first tensors, and decline others.
ConvolutionStrategy planar_convolution();
ConvolutionStrategy planar_depthwise_convolution();

std::span<const ConvolutionStrategy> convolution_strategies();

}  // namespace lanewise::cpu
