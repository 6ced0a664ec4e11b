#include "cpu/convolution/filters.hpp"

#include <cstdlib>

#include "core/text.hpp"
#include "cpu/reorder/strategies.hpp"

namespace lanewise::cpu {
namespace {

constexpr Index rows_per_part = 576;
constexpr Index streams = 16;  // That a hardware prefetcher follows with ease.

bool has_taps_innermost(const ops::Window& window, const ops::ImageStrides& strides,
                        Index element) {
    Index expected = element;
    for (int axis = 2; axis >= 0; --axis) {
        if (window.axes[axis].taps > 1 && strides.space[axis] != expected) return false;
        expected *= window.axes[axis].taps;
    }
    return window.taps() > 1 && window.taps() <= rows_per_part && strides.channel == expected;
}

}  // namespace

FilterReader::FilterReader(Planner& planner, const ops::ConvolutionProblem& problem,
                           const Panels& panels)
    : problem_(problem),
      panels_(panels),
      strides_(ops::image_strides(problem.weights->layout, problem.weights->type)),
      panels_first_(std::abs(strides_.batch) < std::abs(strides_.channel)),
      block_inputs_(round_up(
          std::clamp<Index>(
              rows_per_part / problem.window.taps(), 1,
              std::clamp<Index>(problem.group_inputs, 1, panels_first_ ? streams : rows_per_part)),
          panels.atom().k)),
      input_blocks_(ceil_div(problem.group_inputs, block_inputs_)) {
    const DataType type = problem.weights->type;
    if (!has_taps_innermost(problem.window, strides_, bytes_of(type))) {
        pack_tap_.emplace(planner, panels, strides_.channel, strides_.batch, type);
        return;
    }
    const jit::Target& target = planner.target();
    transpose_.emplace(planner, Panels(target, *target.atom(f32, f32), panels.k(), panels.n()),
                       bytes_of(type), strides_.batch, type);
    pick_rows_ = {planner, panels, [&](int columns) {
                      return PackPanel{panels.atom(), columns, PackPanel::Source::adjacent_columns,
                                       f32};
                  }};
}

FilterReader::Part FilterReader::part(Index number) const {
    const Index per_group = panels_.count() * input_blocks_;
    const Index within = number % per_group;
    const Index first =
        block_inputs_ * (panels_first_ ? within / panels_.count() : within % input_blocks_);
    return {number / per_group,
            panels_first_ ? within % panels_.count() : within / input_blocks_,
            {first, std::min(first + block_inputs_, problem_.group_inputs)}};
}

Index FilterReader::scratch_bytes() const {
    return transpose_ ? block_inputs_ * problem_.window.taps() * panels_.sum_bytes(0) : 0;
}

void FilterReader::read(const std::byte* plain, const Part& part, std::byte* dst, Index tap_stride,
                        std::byte* scratch) const {
    const std::byte* group = plain + part.group * problem_.group_outputs * strides_.batch;
    if (transpose_) {
        const Index taps = problem_.window.taps();
        const Index row_bytes = panels_.sum_bytes(part.panel);
        (*transpose_)(group, part.panel, {part.inputs.begin * taps, part.inputs.end * taps},
                      scratch);
        for (Index tap = 0; tap < taps; ++tap) {
            pick_rows_[part.panel]({.src = scratch + tap * row_bytes,
                                    .row_stride = taps * row_bytes,
                                    .count = part.inputs.size(),
                                    .dst = dst + tap * tap_stride});
        }
        return;
    }
    const auto& [depth, height, width] = problem_.window.axes;
    for (Index d = 0; d < depth.taps; ++d) {
        for (Index h = 0; h < height.taps; ++h) {
            const std::byte* row = group + d * strides_.space[0] + h * strides_.space[1];
            for (Index w = 0; w < width.taps; ++w, dst += tap_stride) {
                (*pack_tap_)(row + w * strides_.space[2], part.panel, part.inputs, dst);
            }
        }
    }
}

FilterPacker::FilterPacker(Planner& planner, const ops::ConvolutionProblem& problem)
    : problem_(problem),
      panels_(panels(problem, planner.target())),
      reader_(planner, problem, panels_),
      cycles_(static_cast<double>(problem.groups) *
              PanelPacker::cycles(planner.target(), panels_)) {
    if (is_small(problem, panels_, planner)) cycles_ = 0;
}

bool FilterPacker::is_small(const ops::ConvolutionProblem& problem, const Panels& panels,
                            const Planner& planner) {
    return panels.bytes() <= planner.caches().l2 / 4 / problem.groups;
}

const jit::DotAtom& FilterPacker::atom(const ops::ConvolutionProblem& problem, DataType src,
                                       const jit::Target& target) {
    return *target.atom(src, is_float(src) ? src : problem.weights->type);
}

Panels FilterPacker::panels(const ops::ConvolutionProblem& problem, const jit::Target& target) {
    const jit::DotAtom& dot = atom(problem, problem.src.type, target);
    const Index taps = problem.window.taps();
    const Index k = taps == 1 ? problem.group_inputs : taps * round_up(problem.group_inputs, dot.k);
    return {target, dot, k, problem.group_outputs};
}

GemmShape FilterPacker::shape(const ops::ConvolutionProblem& problem, const jit::Target& target,
                              bool listed_rows) {
    const Panels matrix = panels(problem, target);
    const jit::DotAtom& dot = matrix.atom();
    const Index period = round_up(problem.group_inputs, dot.k);
    return {matrix,
            Chunks::of(matrix.k(), dot.sum),
            EpilogueSpec(dot.sum, problem, 1),
            listed_rows,
            {problem.src_zero_points, problem.weights_zero_points, problem.group_inputs, period}};
}

std::string FilterPacker::format(const ops::ConvolutionProblem& problem, const Panels& panels) {
    return text("filters {} as {} of {}", tuple_text(problem.weights->shape()), problem.groups,
                panels.name());
}

double FilterPacker::cycles_per_run(const ops::ConvolutionProblem& problem,
                                    const jit::Target& target, const Panels& panels) {
    if (problem.constant_weights) return 0;
    return static_cast<double>(problem.groups) * PanelPacker::cycles(target, panels);
}

void FilterPacker::pack(const std::byte* plain, std::byte* packed, const Team& team) const {
    team.for_each(reader_.parts(), team.workers_for(cycles_), [&](Index task, std::byte* scratch) {
        const FilterReader::Part part = reader_.part(task);
        std::byte* rows =
            packed + part.group * panels_.bytes() + panels_.offset(part.panel, part.inputs.begin);
        reader_.read(
            plain, part, rows,
            ceil_div(problem_.group_inputs, panels_.atom().k) * panels_.row_bytes(part.panel),
            scratch);
    });
}

ReorderPacker::ReorderPacker(const Tensor& weights, const Tensor& packed, Planner& planner)
    : bytes_(static_cast<Index>(packed.bytes())), changes_nothing_(weights == packed) {
    ops::ReorderProblem reorder;
    reorder.src = weights;
    reorder.dst = packed;
    copy_ = direct_reorder().build(reorder, planner);
}

std::string ReorderPacker::row_major_format(const Tensor& weights, DataType type) {
    return text("row-major {} {}", name_of(type), tuple_text(weights.shape()));
}

}  // namespace lanewise::cpu
