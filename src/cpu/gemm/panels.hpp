#pragma once

#include <string>

#include "cpu/kernels/pack.hpp"
#include "cpu/planner.hpp"

namespace lanewise::cpu {

// Whether the target multiplies two of a narrow floating-point type without widening them first.
inline bool multiplies_natively(const jit::Target& target, DataType type) {
    return target.atom(type, type)->dot != jit::Dot::f32;
}

// Whether a product rounds its factors to bf16, if each element of src has so many uses.
inline bool rounds_to_bf16(const jit::Target& target, MathMode math, DataType src, DataType weights,
                           Index uses) {
    constexpr Index uses_worth_rounding = 32;
    const auto may_round = [](DataType type) { return type == f32 || type == bf16; };
    return math == MathMode::allow_bf16 && may_round(src) && may_round(weights) &&
           uses >= uses_worth_rounding && multiplies_natively(target, bf16);
}

// A packed K x N matrix: panels of equal width, one after another, of which the last may be
// narrower. The width depends on N and the target alone, so one packing serves any number of rows.
class Panels {
public:
    Panels(const jit::Target& target, const jit::DotAtom& atom, Index k, Index n);

    [[nodiscard]] const jit::DotAtom& atom() const { return atom_; }
    [[nodiscard]] Index k() const { return k_; }
    [[nodiscard]] Index n() const { return n_; }
    [[nodiscard]] Index count() const { return count_; }

    // The columns of a full panel, which fill whole vectors, and those of a given one.
    [[nodiscard]] Index width() const { return width_; }
    [[nodiscard]] int columns(Index panel) const {
        return static_cast<int>(std::min(width_, n_ - panel * width_));
    }

    // The bytes of one group along K in a panel, and those of a row of its sums.
    [[nodiscard]] Index row_bytes(Index panel) const { return atom_.lane_bytes() * lanes(panel); }
    [[nodiscard]] Index sum_bytes(Index panel) const { return 4 * lanes(panel); }

    // Where a panel's element `k` lies, for a multiple of atom.k.
    [[nodiscard]] Index offset(Index panel, Index k = 0) const {
        return panel * panel_bytes_ + (k >> k_shift_) * row_bytes(panel);
    }

    [[nodiscard]] Index bytes() const { return offset(count_ - 1, round_up(k_, atom_.k)); }

    // For a weights format.
    [[nodiscard]] std::string name() const;

private:
    [[nodiscard]] Index lanes(Index panel) const {
        return panel + 1 < count_ ? width_ : last_lanes_;
    }

    jit::DotAtom atom_;
    Index k_;
    Index n_;
    int k_shift_;
    Index count_ = 0;
    Index width_ = 0;
    Index panel_bytes_ = 0;
    Index last_lanes_ = 0;
};

// A kernel for the full panels and one for the last.
template <class Spec>
class PanelKernels {
public:
    PanelKernels() = default;

    // `spec_for(columns)` describes the kernel for a panel.
    template <class SpecFor>
    PanelKernels(Planner& planner, const Panels& panels, const SpecFor& spec_for)
        : last_panel_(panels.count() - 1), full_(planner.kernel(spec_for(panels.columns(0)))) {
        const int last = panels.columns(last_panel_);
        last_ = last == panels.columns(0) ? full_ : planner.kernel(spec_for(last));
    }

    KernelRef<typename Spec::Arguments> operator[](Index panel) const {
        return panel == last_panel_ ? last_ : full_;
    }

private:
    Index last_panel_ = 0;
    KernelRef<typename Spec::Arguments> full_;
    KernelRef<typename Spec::Arguments> last_;
};

// Packs parts of a plain matrix with the given strides, in bytes, and of the atom's type or `from`.
// The strides of 4-bit elements count in those; one must be 1 and the other even.
class PanelPacker {
public:
    PanelPacker(Planner& planner, const Panels& panels, Index row_stride, Index column_stride,
                std::optional<DataType> from = {});

    // Writes one panel's rows, from `rows.begin` on, to `dst`.
    void operator()(const std::byte* matrix, Index panel, Interval rows, std::byte* dst) const {
        const Index offset = panel * width_ * column_stride_ + rows.begin * row_stride_;
        kernels_[panel]({.src = matrix + (offset >> halves_),
                         .row_stride = row_stride_ >> halves_,
                         .column_stride = column_stride_ >> halves_,
                         .count = rows.size(),
                         .dst = dst});
    }

    // An estimate for a whole matrix.
    static double cycles(const jit::Target& target, const Panels& panels);

private:
    Index width_;
    Index row_stride_;
    Index column_stride_;
    int halves_;  // 1 if the strides count in half bytes.
    PanelKernels<PackPanel> kernels_;
};

}  // namespace lanewise::cpu
