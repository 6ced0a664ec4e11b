#include "cpu/convolution/strategies.hpp"

#include "cpu/gemm/layouts.hpp"
#include "cpu/staged.hpp"

namespace lanewise::cpu {
namespace {

using ops::ConvolutionProblem;

constexpr ProductLayouts channels_last{.src_k_dim = 1, .column_dim = 1};

ConvolutionProblem simplify(ConvolutionProblem problem) {
    channels_last.simplify(problem);
    return problem;
}

}  // namespace

std::span<const ConvolutionStrategy> convolution_strategies(const ConvolutionProblem& problem) {
    return staged_unless<ConvolutionProblem, simplify, pointwise_convolution, winograd2_convolution,
                         winograd4_convolution, direct_convolution>(channels_last.fit(problem));
}

}  // namespace lanewise::cpu
