#include "cpu/gemm/panels.hpp"

#include <bit>

#include "core/text.hpp"
#include "core/types.hpp"

namespace lanewise::cpu {

Panels::Panels(const jit::Target& target, const jit::DotAtom& atom, Index k, Index n)
    : atom_(atom), k_(k), n_(n), k_shift_(std::countr_zero(static_cast<unsigned>(atom.k))) {
    // Six rows of the widest panel fill three quarters of the registers.
    const Index widest = target.vector_registers / 8;
    const Index vectors = ceil_div(n, target.lanes);
    width_ = even_part(vectors, widest) * target.lanes;
    count_ = ceil_div(n, width_);
    panel_bytes_ = ceil_div(k, atom.k) * atom.lane_bytes() * width_;
    last_lanes_ = round_up(columns(count_ - 1), target.lanes);
}

std::string Panels::name() const {
    return text("{} {}x{} in panels of {} to {} in groups of {}", name_of(atom_.b), k_, n_, width_,
                last_lanes_, atom_.k);
}

PanelPacker::PanelPacker(Planner& planner, const Panels& panels, Index row_stride,
                         Index column_stride, std::optional<DataType> from)
    : width_(panels.width()),
      row_stride_(row_stride),
      column_stride_(column_stride),
      halves_(is_int4(panels.atom().b) ? 1 : 0) {
    using enum PackPanel::Source;
    const Index element = bytes_for(1, from.value_or(panels.atom().b));
    PackPanel::Source source = row_stride == element ? adjacent_rows : strided;
    if (column_stride == element) source = adjacent_columns;
    kernels_ = {planner, panels,
                [&](int columns) { return PackPanel{panels.atom(), columns, source, from}; }};
}

double PanelPacker::cycles(const jit::Target& target, const Panels& panels) {
    return 2 * static_cast<double>(panels.bytes()) / target.core.memory_bandwidth;
}

}  // namespace lanewise::cpu
