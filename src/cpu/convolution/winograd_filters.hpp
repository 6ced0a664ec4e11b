#pragma once

#include "cpu/convolution/filters.hpp"
#include "cpu/convolution/winograd_shape.hpp"
#include "cpu/kernels/winograd.hpp"

namespace lanewise::cpu {

// Transformed weights: for each group and position, a matrix of (piece, input channel) by
// output channels.
class WinogradPacker final : public Packer {
public:
    WinogradPacker(Planner& planner, const ops::ConvolutionProblem& problem,
                   const WinogradShape& shape);

    [[nodiscard]] Index packed_bytes() const override {
        return problem_.groups * shape_.positions * panels_.bytes();
    }
    [[nodiscard]] Workspace workspace() const override {
        return {.per_worker = taps_bytes_ + reader_.scratch_bytes()};
    }
    void pack(const std::byte* plain, std::byte* packed, const Team& team) const override;

private:
    using Offsets = std::array<Index, WinogradTile::max_positions>;

    // Where the taps of the piece that begins at (d, h, w) lie, behind one tap of zeros.
    [[nodiscard]] Offsets locate_taps(Index d, Index h, Index w, Index tap_bytes) const;

    const ops::ConvolutionProblem& problem_;
    const WinogradShape& shape_;
    Index vector_bytes_;
    const Panels& panels_;
    FilterReader reader_;
    Index taps_bytes_;  // Of a part's taps, and one more of zeros.
    double cycles_;
    KernelRef<WinogradFilter::Arguments> transform_;
};

}  // namespace lanewise::cpu
