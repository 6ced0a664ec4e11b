#include "cpu/convolution/strategies.hpp"

#include <array>

#include "cpu/convolution/bands.hpp"
#include "cpu/gemm/layouts.hpp"
#include "cpu/staged.hpp"

namespace lanewise::cpu {
namespace {

using ops::ConvolutionProblem;

constexpr ProductLayouts channels_last{.src_k_dim = 1, .column_dim = 1};

// A group reads a few lines of each pixel, once for every tap. If pixels lie a large power of two
// apart, those lines crowd into a few sets of the L1 cache, and a copy with gaps pays.
bool is_crowded(const ConvolutionProblem& problem) {
    constexpr Index crowding_stride = 256;
    const Index stride = problem.src.layout.stride(-1);
    return problem.groups > 1 && problem.group_inputs >= 16 &&
           problem.group_inputs <= crowding_stride / 4 && problem.window.taps() > 1 &&
           stride != 0 && stride % crowding_stride == 0;
}

bool fits(const ConvolutionProblem& problem) {
    return channels_last.fit(problem) && !is_crowded(problem);
}

ConvolutionProblem simplify(ConvolutionProblem problem) {
    channels_last.simplify(problem);
    if (is_crowded(problem)) {
        Dims shape = problem.src.shape();
        shape[1] = round_up(shape[1], 32) + 16;
        const Layout wider = Layout::channels_last(shape);
        Dims strides;
        for (int dim = 0; dim < wider.rank(); ++dim) strides.push_back(wider.stride(dim));
        problem.src.layout = Layout::strided(problem.src.shape(), strides);
    }
    return problem;
}

template <ConvolutionStrategy (*inner)()>
ConvolutionStrategy any_layout() {
    return either<ConvolutionProblem, fits, inner,
                  in_bands<staged<ConvolutionProblem, simplify, inner>>>();
}

}  // namespace

std::span<const ConvolutionStrategy> convolution_strategies() {
    static const std::array list{
        any_layout<pointwise_convolution>(), planar_convolution(),
        any_layout<winograd2_convolution>(), any_layout<winograd4_convolution>(),
        any_layout<direct_convolution>(),
    };
    return list;
}

}  // namespace lanewise::cpu
