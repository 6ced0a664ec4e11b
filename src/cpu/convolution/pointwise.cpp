#include "cpu/convolution/filters.hpp"
#include "cpu/convolution/images.hpp"
#include "cpu/convolution/strategies.hpp"
#include "cpu/gemm/products.hpp"

// A filter of one tap without padding is a matmul: the pixels are its rows.
namespace lanewise::cpu {
namespace {

using ops::ConvolutionProblem;

Products products_of(const ConvolutionProblem& problem, const Planner& planner) {
    const GemmShape shape = FilterPacker::shape(problem, planner.target(), false);
    const ZeroPoints& points = shape.zero_points;
    const Images images(problem);
    LoopNest loops(Products::first_view + static_cast<int>(images.views.size()) + 2);
    std::vector<Index> strides;
    const auto push = [&](Index extent, Index src_stride, Index groups, auto view_stride) {
        if (extent == 1) return;
        strides = {src_stride, groups * shape.panels.bytes(), 0};
        for (const ops::ImageStrides& view : images.views) strides.push_back(view_stride(view));
        strides.push_back(points.a ? groups * problem.group_inputs * points.a->stride : 0);
        strides.push_back(points.b ? groups * problem.group_outputs * points.b->stride : 0);
        loops.push(extent, strides);
    };

    push(problem.groups, images.src_group, 1,
         [&](const auto& view) { return problem.group_outputs * view.channel; });
    push(problem.batch, images.src.batch, 0, [](const auto& view) { return view.batch; });
    for (int axis = 0; axis < 3; ++axis) {
        const ops::WindowAxis& along = problem.window.axes[axis];
        if (along.output == 1) continue;
        push(along.output, along.stride * images.src.space[axis], 0,
             [&](const auto& view) { return view.space[axis]; });
    }

    std::vector<Index> column_strides;
    for (const ops::ImageStrides& view : images.views) column_strides.push_back(view.channel);
    return {planner, shape, std::move(loops), std::move(column_strides)};
}

Offer offer(const ConvolutionProblem& problem, const Planner& planner) {
    if (problem.window.taps() != 1) return decline("the filter has several taps");
    for (const ops::WindowAxis& axis : problem.window.axes) {
        if (axis.padding != 0 || axis.input_at(axis.output - 1, 0) >= axis.input) {
            return decline("there is padding");
        }
    }
    // Without weights to tell them apart, groups would become rows, and share one bias.
    if (problem.src.elements() == 0) return decline("src is empty");
    const Products products = products_of(problem, planner);
    const Panels& panels = products.shape.panels;
    constexpr double call_cycles = 400;  // Strided lines are a product each.
    return {.cycles = call_cycles * real(products.loops.iterations() - 1) + products.cycles() +
                      FilterPacker::cycles_per_run(problem, planner.target(), panels),
            .weights_format = FilterPacker::format(problem, panels)};
}

std::unique_ptr<Routine> build(const ConvolutionProblem& problem, Planner& planner) {
    // Weights that were just packed are no reason to wake other threads.
    Products products = products_of(problem, planner);
    const Panels& panels = products.shape.panels;
    if (!problem.constant_weights && FilterPacker::is_small(problem, panels, planner))
        products.blocking.memory_cycles -=
            real(panels.bytes()) / planner.target().core.memory_bandwidth;
    return make_routine(planner, std::move(products),
                        std::make_unique<FilterPacker>(planner, problem));
}

}  // namespace

ConvolutionStrategy pointwise_convolution() { return {"pointwise", offer, build}; }

}  // namespace lanewise::cpu
