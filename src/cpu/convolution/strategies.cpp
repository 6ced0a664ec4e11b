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
    return either<ConvolutionProblem, fits, inner,
                  in_bands<staged<ConvolutionProblem, simplify, inner>>>();
}

// A narrow group reads a line or two of each pixel, once for every tap, and those lines crowd into
// a few sets of the L1 cache. A copy that keeps each group's channels together then pays.
bool has_wide_groups(const ConvolutionProblem& problem) {
    return problem.groups < 8 || problem.group_inputs < 8 || problem.group_inputs > 32 ||
           problem.window.taps() == 1 || !problem.src.layout.is_strided();
}

ConvolutionProblem group_by_group(ConvolutionProblem problem) {
    channels_last.simplify(problem);
    problem.src.layout = Layout::channels_blocked(problem.src.shape(), problem.group_inputs);
    return problem;
}

ConvolutionStrategy direct_in_any_layout() {
    return either<ConvolutionProblem, has_wide_groups, any_layout<direct_convolution>,
                  in_bands<staged<ConvolutionProblem, group_by_group, direct_convolution>>>();
}

}  // namespace

std::span<const ConvolutionStrategy> convolution_strategies() {
    static const std::array list{
        any_layout<pointwise_convolution>(),
        planar_convolution(),
        any_layout<winograd2_convolution>(),
        any_layout<winograd4_convolution>(),
        any_layout<narrow_convolution>(),
        planar_depthwise_convolution(),
        direct_in_any_layout(),
    };
    return list;
}

}  // namespace lanewise::cpu
