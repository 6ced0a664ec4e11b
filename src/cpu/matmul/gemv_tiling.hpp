#pragma once

#include <bit>

#include "cpu/matmul/gemv_scheme.hpp"

namespace lanewise::cpu {

// The kernels that cover a block of rows by one panel.
class Tiling {
public:
    Tiling() = default;

    Tiling(Planner& planner, const GemvScheme& scheme, const Dots& spec)
        : rows_(spec.rows), columns_(spec.columns) {
        fetch_kernels(planner, scheme, spec);
    }

    // During a piece of a panel, a region like `ahead` is fetched.
    Tiling(Planner& planner, const GemvScheme& scheme, Gemv spec, const Ranges& ahead, Index piece)
        : rows_(spec.rows),
          columns_(spec.columns),
          turn_shift_(std::countr_zero(static_cast<unsigned>(spec.turn))) {
        const Index block = std::min(scheme.limits.rows, scheme.rows.extent);
        spec.lookahead = lookahead_ = Lookahead::covering(
            ahead, turns(block, scheme.panels.columns(0), piece), scheme.streams);
        fetch_kernels(planner, scheme, spec);
    }

    [[nodiscard]] Lookahead::State fetching(const Ranges& ahead, Index rows, Index columns,
                                            Index k) const {
        return lookahead_.start(ahead, turns(rows, columns, k));
    }

    [[nodiscard]] bool fetches() const { return lookahead_.steps > 0; }

    // Calls visit(kernel, row, column) for each tile.
    template <class Visit>
    void for_each(Index rows, Index columns, const Visit& visit) const {
        for (Index row = 0; row < rows; row += rows_) {
            for (Index column = 0; column < columns; column += columns_) {
                visit(
                    kernels_[(row + rows_ > rows ? 2 : 0) + (column + columns_ > columns ? 1 : 0)],
                    row, column);
            }
        }
    }

private:
    template <class Spec>
    void fetch_kernels(Planner& planner, const GemvScheme& scheme, Spec spec) {
        const std::array<Index, 2> heights{rows_, (scheme.rows.extent - 1) % rows_ + 1};
        const std::array<Index, 2> widths{std::min<Index>(columns_, scheme.panels.n()),
                                          (scheme.panels.n() - 1) % columns_ + 1};
        for (std::size_t i = 0; i < kernels_.size(); ++i) {
            spec.rows = static_cast<int>(heights[i / 2]);
            spec.columns = static_cast<int>(widths[i % 2]);
            if (i >= 2 && heights[1] == heights[0]) {
                kernels_[i] = kernels_[i - 2];
            } else {
                kernels_[i] =
                    i % 2 == 1 && widths[1] == widths[0] ? kernels_[i - 1] : planner.kernel(spec);
            }
        }
    }

    [[nodiscard]] Index turns(Index rows, Index columns, Index k) const {
        Index tiles = 0;
        for_each(rows, columns, [&](auto, Index, Index) { ++tiles; });
        return std::max<Index>(tiles * k >> turn_shift_, 1);
    }

    Index rows_ = 1;
    Index columns_ = 1;
    int turn_shift_ = 0;  // A turn of the inner loop takes a power of two of elements.
    Lookahead lookahead_;
    std::array<KernelRef<Gemv::Arguments>, 4> kernels_;  // Whole or short, by whole or narrow.
};

}  // namespace lanewise::cpu
