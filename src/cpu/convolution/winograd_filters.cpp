#include "cpu/convolution/winograd_filters.hpp"

namespace lanewise::cpu {

WinogradPacker::WinogradPacker(Planner& planner, const ops::ConvolutionProblem& problem,
                               const WinogradShape& shape)
    : groups_(problem.groups),
      inputs_(problem.group_inputs),
      positions_(shape.positions),
      folded_taps_(shape.folded_taps),
      transformed_taps_(problem.window.taps() / folded_taps_),
      vector_bytes_(planner.target().vector_bytes()),
      panels_(shape.gemm.panels),
      reader_(planner, problem, panels_),
      taps_bytes_(problem.window.taps() * reader_.most_inputs() * panels_.row_bytes(0)),
      cycles_(static_cast<double>(groups_ * positions_) *
              PanelPacker::cycles(planner.target(), panels_)),
      transform_(planner.kernel(WinogradFilter{shape.tile, shape.axes})) {}

void WinogradPacker::pack(const std::byte* plain, std::byte* packed, const Team& team) const {
    team.for_each(reader_.parts(), team.workers_for(cycles_), [&](Index task, std::byte* scratch) {
        const FilterReader::Part part = reader_.part(task);
        const Index tap_bytes = part.inputs.size() * panels_.row_bytes(part.panel);
        reader_.read(plain, part, scratch, tap_bytes, scratch + taps_bytes_);
        for (Index tap = 0; tap < folded_taps_; ++tap) {
            transform_({.src = scratch + tap * transformed_taps_ * tap_bytes,
                        .tap_stride = tap_bytes,
                        .vectors = tap_bytes / vector_bytes_,
                        .dst = packed + part.group * positions_ * panels_.bytes() +
                               panels_.offset(part.panel, tap * inputs_ + part.inputs.begin),
                        .position_stride = panels_.bytes()});
        }
    });
}

}  // namespace lanewise::cpu
