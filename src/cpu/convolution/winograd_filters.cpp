#include "cpu/convolution/winograd_filters.hpp"

#include <cstring>

namespace lanewise::cpu {

WinogradPacker::WinogradPacker(Planner& planner, const ops::ConvolutionProblem& problem,
                               const WinogradShape& shape)
    : problem_(problem),
      shape_(shape),
      vector_bytes_(planner.target().vector_bytes()),
      panels_(shape.gemm.panels),
      reader_(planner, problem, panels_),
      taps_bytes_((problem.window.taps() + 1) * reader_.most_inputs() * panels_.row_bytes(0)),
      cycles_(static_cast<double>(problem.groups * shape.positions) *
              PanelPacker::cycles(planner.target(), panels_)),
      transform_(planner.kernel(WinogradFilter{shape.tile})) {}

void WinogradPacker::pack(const std::byte* plain, std::byte* packed, const Team& team) const {
    team.for_each(reader_.parts(), team.workers_for(cycles_), [&](Index task, std::byte* scratch) {
        const FilterReader::Part part = reader_.part(task);
        const Index tap_bytes = part.inputs.size() * panels_.row_bytes(part.panel);
        std::memset(scratch, 0, tap_bytes);
        reader_.read(plain, part, scratch + tap_bytes, tap_bytes, scratch + taps_bytes_);

        Index k = part.inputs.begin;
        shape_.for_each_piece([&](Index d, Index h, Index w) {
            const Offsets offsets = locate_taps(d, h, w, tap_bytes);
            transform_({.src = scratch,
                        .offsets = offsets.data(),
                        .vectors = tap_bytes / vector_bytes_,
                        .dst = packed + part.group * shape_.positions * panels_.bytes() +
                               panels_.offset(part.panel, k),
                        .position_stride = panels_.bytes()});
            k += problem_.group_inputs;
        });
    });
}

WinogradPacker::Offsets WinogradPacker::locate_taps(Index d, Index h, Index w,
                                                    Index tap_bytes) const {
    const auto& [depth, height, width] = problem_.window.axes;
    Offsets offsets;
    Index* next = offsets.data();
    for (int y = 0; y < shape_.tile.height.taps; ++y) {
        for (int x = 0; x < shape_.tile.width.taps; ++x) {
            const Index row = h + y * shape_.rows.phases;
            const Index column = w + x * shape_.columns.phases;
            const Index tap = (d * height.taps + row) * width.taps + column;
            *next++ = row < height.taps && column < width.taps ? (1 + tap) * tap_bytes : 0;
        }
    }
    return offsets;
}

}  // namespace lanewise::cpu
