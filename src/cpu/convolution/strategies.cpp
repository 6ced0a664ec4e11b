#include "cpu/convolution/strategies.hpp"

#include <array>

#include "cpu/convolution/bands.hpp"
#include "cpu/gemm/layouts.hpp"
#include "cpu/staged.hpp"

namespace lanewise::cpu {
namespace {

using ops::ConvolutionProblem;

constexpr ProductLayouts channels_last{.src_k_dim = 1, .column_dim = 1};

bool fits(const ConvolutionProblem& problem) { return channels_last.fit(problem); }

ConvolutionProblem simplify(ConvolutionProblem problem) {
    channels_last.simplify(problem);
    return problem;
}

template <ConvolutionStrategy (*inner)()>
ConvolutionStrategy any_layout() {
    return either<ConvolutionProblem, fits, inner, in_bands<staged<ConvolutionProblem, simplify, inner>>>();
}

}  // namespace

std::span<const ConvolutionStrategy> convolution_strategies() {
    static const std::array list{
        any_layout<pointwise_convolution>(),
        any_layout<winograd2_convolution>(),
        any_layout<winograd4_convolution>(),
        any_layout<direct_convolution>(),
    };
    return list;
}

}  // namespace lanewise::cpu
