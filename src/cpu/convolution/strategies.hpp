#pragma once

#include "cpu/strategy.hpp"
#include "ops/convolution.hpp"

namespace lanewise::cpu {

using ConvolutionStrategy = Strategy<ops::ConvolutionProblem>;

extern const ConvolutionStrategy pointwise_convolution;
extern const ConvolutionStrategy winograd2_convolution;
extern const ConvolutionStrategy winograd4_convolution;
extern const ConvolutionStrategy direct_convolution;

// They take a problem whose tensors are strided, and whose src has adjacent channels.
inline std::span<const ConvolutionStrategy> convolution_strategies() {
    static const std::array list{pointwise_convolution, winograd2_convolution,
                                 winograd4_convolution, direct_convolution};
    return list;
}

}  // namespace lanewise::cpu
