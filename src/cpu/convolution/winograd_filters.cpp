#include "cpu/convolution/winograd_filters.hpp"

namespace lanewise::cpu {

WinogradPacker::WinogradPacker(Planner& planner, const ops::ConvolutionProblem& problem,
                               const Panels& panels, int tile)
    : groups_(problem.groups),
      positions_(Index{tile + 2} * (tile + 2)),
      vector_bytes_(planner.target().vector_bytes()),
      panels_(panels),
      reader_(planner, problem, panels),
      taps_bytes_(problem.window.taps() * reader_.most_inputs() * panels.row_bytes(0)),
      cycles_(static_cast<double>(groups_ * positions_) *
              PanelPacker::cycles(planner.target(), panels)),
      transform_(planner.kernel(WinogradFilter{tile})) {}

void WinogradPacker::pack(const std::byte* plain, std::byte* packed, const Team& team) const {
    team.for_each(reader_.parts(), team.workers_for(cycles_), [&](Index task, std::byte* scratch) {
        const FilterReader::Part part = reader_.part(task);
        const Index tap_bytes = part.inputs.size() * panels_.row_bytes(part.panel);
        reader_.read(plain, part, scratch, tap_bytes, scratch + taps_bytes_);
        transform_({.src = scratch,
                    .tap_stride = tap_bytes,
                    .vectors = tap_bytes / vector_bytes_,
                    .dst = packed + part.group * positions_ * panels_.bytes() +
                           panels_.offset(part.panel, part.inputs.begin),
                    .position_stride = panels_.bytes()});
    });
}

}  // namespace lanewise::cpu
