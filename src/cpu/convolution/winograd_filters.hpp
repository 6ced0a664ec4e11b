#pragma once

#include "cpu/convolution/filters.hpp"
#include "cpu/convolution/winograd_shape.hpp"
#include "cpu/kernels/winograd.hpp"

namespace lanewise::cpu {

// Transformed weights: for each group and position, a matrix of (folded tap, input channel) by
// output channels.
class WinogradPacker final : public Packer {
public:
    WinogradPacker(Planner& planner, const ops::ConvolutionProblem& problem,
                   const WinogradShape& shape);

    [[nodiscard]] Index packed_bytes() const override {
        return groups_ * positions_ * panels_.bytes();
    }
    [[nodiscard]] Workspace workspace() const override {
        return {.per_worker = taps_bytes_ + reader_.scratch_bytes()};
    }
    void pack(const std::byte* plain, std::byte* packed, const Team& team) const override;

private:
    Index groups_;
    Index inputs_;
    Index positions_;
    Index folded_taps_;
    Index transformed_taps_;
    Index vector_bytes_;
    Panels panels_;
    FilterReader reader_;
    Index taps_bytes_;
    double cycles_;
    KernelRef<WinogradFilter::Arguments> transform_;
};

}  // namespace lanewise::cpu
