#pragma once

#include "cpu/strategy.hpp"
#include "ops/convolution.hpp"

namespace lanewise::cpu {

using ConvolutionStrategy = Strategy<ops::ConvolutionProblem>;

// These take channels-last tensors, with any strides otherwise: see ProductLayouts.
ConvolutionStrategy pointwise_convolution();
ConvolutionStrategy winograd2_convolution();
ConvolutionStrategy winograd4_convolution();
ConvolutionStrategy direct_convolution();

// The same, staged if the problem's layouts demand it.
std::span<const ConvolutionStrategy> convolution_strategies(const ops::ConvolutionProblem& problem);

}  // namespace lanewise::cpu
