#pragma once

#include "cpu/strategy.hpp"
#include "ops/convolution.hpp"

namespace lanewise::cpu {

using ConvolutionStrategy = Strategy<ops::ConvolutionProblem>;

// These take channels-last tensors, with any strides otherwise: see ProductLayouts. The list
// wraps each in `any_layout`.
ConvolutionStrategy pointwise_convolution();
ConvolutionStrategy winograd2_convolution();
ConvolutionStrategy winograd4_convolution();
ConvolutionStrategy direct_convolution();

// This one takes channels-first tensors, and declines others.
ConvolutionStrategy planar_convolution();

std::span<const ConvolutionStrategy> convolution_strategies();

}  // namespace lanewise::cpu
