#include "cpu/convolution/strategies.hpp"

#include <array>

#include "cpu/boxwise.hpp"
#include "cpu/convolution/bands.hpp"
#include "cpu/convolution/filters.hpp"
#include "cpu/gemm/layouts.hpp"
#include "cpu/staged.hpp"

namespace lanewise::cpu {
namespace {

using ops::ConvolutionProblem;

// A narrow src is widened, a band at a time, unless the target multiplies its type as it is: the
// product would convert each element once for every tap and panel. The choice must not depend on
// the size of the images, since it decides the format of the weights.
DataType product_type(const ConvolutionProblem& problem, const jit::Target& target) {
    const DataType src = problem.src.type;
    const DataType weights = problem.weights->type;
    if (!is_float(src)) return src;
    if (src == weights && multiplies_natively(target, src)) return src;
    const Index uses = problem.group_outputs * problem.window.taps();
    return rounds_to_bf16(target, problem.math, src, weights, uses) ? bf16 : f32;
}

// The layouts that strategies read in place: channels last, and some with blocks of one vector.
using Layouts = ProductLayouts (*)(const ConvolutionProblem&, const jit::Target&);

// The block in which groups of so many channels can lie, or 0.
Index block_for(Index channels, const ConvolutionProblem& problem, const jit::Target& target) {
    return problem.groups == 1 || channels % target.lanes == 0 ? target.lanes : 0;
}

// A group that has one block of src to itself is channels last.
ProductLayouts usual_layouts(const ConvolutionProblem& problem, const jit::Target& target) {
    const bool is_block = problem.group_inputs == target.lanes && problem.src.type == f32;
    return {.src_k_dim = 1,
            .column_dim = 1,
            .src_block = is_block ? target.lanes : 0,
            .column_block = block_for(problem.group_outputs, problem, target)};
}

// So is a src of a single block, with gaps.
ProductLayouts pointwise_layouts(const ConvolutionProblem& problem, const jit::Target& target) {
    ProductLayouts layouts = usual_layouts(problem, target);
    if (problem.src.layout.pieces(1).size() == 1) layouts.src_block = target.lanes;
    return layouts;
}

ProductLayouts direct_layouts(const ConvolutionProblem& problem, const jit::Target& target) {
    ProductLayouts layouts = usual_layouts(problem, target);
    if (problem.src.type == f32)
        layouts.src_block = block_for(problem.group_inputs, problem, target);
    return layouts;
}

ProductLayouts narrow_layouts(const ConvolutionProblem& problem, const jit::Target& target) {
    ProductLayouts layouts = usual_layouts(problem, target);
    if (problem.group_inputs == 1 && problem.group_outputs == 1)
        layouts.src_block = layouts.column_block = target.lanes;
    return layouts;
}

template <Layouts layouts = usual_layouts>
bool fits(const ConvolutionProblem& problem, const jit::Target& target) {
    return layouts(problem, target).fit(problem);
}

template <Layouts layouts = usual_layouts>
ConvolutionProblem simplify(ConvolutionProblem problem, const jit::Target& target) {
    layouts(problem, target).simplify(problem);
    return problem;
}

template <Layouts layouts = usual_layouts>
bool fits_product(const ConvolutionProblem& problem, const jit::Target& target) {
    return fits<layouts>(problem, target) && problem.src.type == product_type(problem, target);
}

template <Layouts layouts = usual_layouts>
ConvolutionProblem for_product(ConvolutionProblem problem, const jit::Target& target) {
    layouts(problem, target).simplify(problem);
    if (const DataType type = product_type(problem, target); type != problem.src.type) {
        problem.src = Tensor::channels_last(type, problem.src.shape());
    }
    return problem;
}

// The blocks of channels in which `direct` wants a copy of src, or 0.
Index channel_block(const ConvolutionProblem& problem, const jit::Target& target) {
    const Index inputs = problem.group_inputs;
    if (problem.window.taps() == 1 || inputs > 32) return 0;

    // A narrow group reads a line or two of each pixel, once for every tap, and those lines crowd
    // into a few sets of the L1 cache. A copy that keeps each group's channels together then pays.
    if (problem.groups >= 8 && inputs >= 8 && problem.src.layout.is_strided()) return inputs;

    // With a few channels padded to the atom's, a row of the filter is one run of K.
    const DataType type = product_type(problem, target);
    const Index k = FilterPacker::atom(problem, type, target).k;
    return problem.groups == 1 && inputs % k != 0 ? round_up(inputs, k) : 0;
}

bool fits_direct(const ConvolutionProblem& problem, const jit::Target& target) {
    return fits_product<direct_layouts>(problem, target) && channel_block(problem, target) == 0;
}

ConvolutionProblem for_direct(ConvolutionProblem problem, const jit::Target& target) {
    const Index block = channel_block(problem, target);
    const Tensor given = problem.src;
    problem = for_product<direct_layouts>(std::move(problem), target);
    if (block > 0) problem.src.layout = Layout::channels_blocked(problem.src.shape(), block);
    problem.has_zeroed_padding = problem.src != given;
    return problem;
}

// The pixels of a depthwise window can all fall into one or two sets of L1. Vectors of half a
// line then fetch each line twice for every row of taps, and a copy with gaps pays.
bool crowds_l1(const ConvolutionProblem& problem, const jit::Target& target) {
    constexpr Index page = 4096;
    constexpr Index few_taps = 9;
    constexpr Index short_line = 8;
    const auto& [depth, height, width] = problem.window.axes;
    const Tensor& src = problem.src;
    if (2 * target.vector_bytes() != cache_line || src.type != f32 || !src.layout.is_strided() ||
        problem.group_inputs * problem.group_outputs != 1 || height.taps == 1 || width.input <= 3) {
        return false;
    }
    const Index stride = src.layout.stride(-1) * f32_bytes;
    if (problem.window.taps() > few_taps) return stride > 0 && stride % (page / 2) == 0;
    return stride > 0 && stride % page == 0 && width.stride == 1 && width.output > short_line;
}

bool fits_narrow(const ConvolutionProblem& problem, const jit::Target& target) {
    return fits<narrow_layouts>(problem, target) && !crowds_l1(problem, target);
}

ConvolutionProblem for_narrow(ConvolutionProblem problem, const jit::Target& target) {
    problem = simplify<narrow_layouts>(std::move(problem), target);
    if (crowds_l1(problem, target)) {
        Dims wider = problem.src.shape();
        wider[1] += cache_line / f32_bytes;
        Dims strides;
        const Layout gapped = Layout::channels_last(wider);
        for (int dim = 0; dim < gapped.rank(); ++dim) strides.push_back(gapped.stride(dim));
        problem.src = Tensor::strided(f32, problem.src.shape(), strides);
    }
    return problem;
}

template <ConvolutionStrategy (*inner)()>
ConvolutionStrategy with_zeroed_padding() {
    const auto build = [](const ConvolutionProblem& problem, Planner& planner) {
        std::vector<std::unique_ptr<Routine>> routines;
        routines.push_back(inner().build(problem, planner));
        const Layout& dst = problem.dst.layout;
        const bool is_filled_up =
            lies_in_whole_vectors(dst, 1) &&
            dst.padded_size(1) == round_up(dst.size(1), planner.target().lanes);
        if (dst.is_strided() || is_filled_up) return std::move(routines.front());
        return in_sequence(std::move(routines), problem.dst, planner);
    };
    return {inner().name, inner().offer, build};
}

template <ConvolutionStrategy (*bare)(), auto takes = fits<>, auto prepare = simplify<>>
ConvolutionStrategy any_layout() {
    constexpr auto inner = with_zeroed_padding<bare>;
    return either<ConvolutionProblem, takes, inner,
                  in_bands<staged<ConvolutionProblem, prepare, inner>>>();
}

// A strategy that computes the products of the definition.
template <ConvolutionStrategy (*inner)()>
ConvolutionStrategy by_definition() {
    const auto offer = [](const ConvolutionProblem& problem, const Planner& planner) {
        if (problem.algorithm == Algorithm::winograd)
            return decline("Winograd's algorithm is demanded");
        return inner().offer(problem, planner);
    };
    return {inner().name, offer, inner().build};
}

}  // namespace

std::span<const ConvolutionStrategy> convolution_strategies() {
    static const std::array list{
        by_definition<any_layout<pointwise_convolution, fits_product<pointwise_layouts>,
                                 for_product<pointwise_layouts>>>(),
        by_definition<planar_convolution>(),
        any_layout<winograd2_convolution>(),
        any_layout<winograd4_convolution>(),
        any_layout<winograd6_convolution>(),
        by_definition<any_layout<narrow_convolution, fits_narrow, for_narrow>>(),
        by_definition<any_layout<spread_convolution>>(),
        by_definition<planar_depthwise_convolution>(),
        by_definition<any_layout<direct_convolution, fits_direct, for_direct>>(),
    };
    return list;
}

}  // namespace lanewise::cpu
