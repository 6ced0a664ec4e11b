#include "cpu/convolution/filters.hpp"

#include <cstdlib>

#include "core/text.hpp"
#include "cpu/reorder/strategies.hpp"

namespace lanewise::cpu {
namespace {

constexpr Index element = sizeof(float);
constexpr Index rows_per_part = 576;
constexpr Index streams = 16;  // That a hardware prefetcher follows with ease.

bool has_taps_innermost(const ops::Window& window, const ops::ImageStrides& strides) {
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
      strides_(ops::image_strides(problem.weights->layout, f32)),
      panels_first_(std::abs(strides_.batch) < std::abs(strides_.channel)),
      block_inputs_(std::clamp<Index>(
          rows_per_part / problem.window.taps(), 1,
          std::clamp<Index>(problem.group_inputs, 1, panels_first_ ? streams : rows_per_part))),
      input_blocks_(ceil_div(problem.group_inputs, block_inputs_)) {
    if (!has_taps_innermost(problem.window, strides_)) {
        pack_tap_.emplace(planner, panels, strides_.channel, strides_.batch);
        return;
    }
    transpose_.emplace(planner, panels, element, strides_.batch);
    pick_rows_ = {planner, panels, [&](int columns) {
                      return PackPanel{panels.atom(), columns, PackPanel::Source::adjacent_columns};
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
    return transpose_ ? block_inputs_ * problem_.window.taps() * panels_.row_bytes(0) : 0;
}

void FilterReader::read(const std::byte* plain, const Part& part, std::byte* dst, Index tap_stride,
                        std::byte* scratch) const {
    const std::byte* group = plain + part.group * problem_.group_outputs * strides_.batch;
    if (transpose_) {
        const Index taps = problem_.window.taps();
        const Index row_bytes = panels_.row_bytes(part.panel);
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
              PanelPacker::cycles(planner.target(), panels_)) {}

Panels FilterPacker::panels(const ops::ConvolutionProblem& problem, const jit::Target& target) {
    return {target, *target.atom(f32, f32), problem.window.taps() * problem.group_inputs,
            problem.group_outputs};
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
        reader_.read(plain, part, rows, problem_.group_inputs * panels_.row_bytes(part.panel),
                     scratch);
    });
}

ReorderPacker::ReorderPacker(const Tensor& weights, const Layout& packed, Planner& planner) {
    ops::ReorderProblem reorder;
    reorder.src = reorder.dst = weights;
    reorder.dst.layout = packed;
    bytes_ = static_cast<Index>(reorder.dst.bytes());
    copy_ = direct_reorder().build(reorder, planner);
}

std::string ReorderPacker::row_major_format(const Tensor& weights) {
    return text("row-major f32 {}", tuple_text(weights.shape()));
}

}  // namespace lanewise::cpu
