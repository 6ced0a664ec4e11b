#pragma once

#include <optional>

#include "cpu/gemm/gemm.hpp"
#include "cpu/routine.hpp"
#include "ops/convolution.hpp"

namespace lanewise::cpu {

// Reads plain weights into panels: vectors along the output channels, a row for each input channel.
class FilterReader {
public:
    // The part of the weights that one task reads.
    struct Part {
        Index group = 0;
        Index panel = 0;
        Interval inputs;
    };

    FilterReader(Planner& planner, const ops::ConvolutionProblem& problem, const Panels& panels);

    [[nodiscard]] Index parts() const { return problem_.groups * panels_.count() * input_blocks_; }
    [[nodiscard]] Part part(Index number) const;
    [[nodiscard]] Index most_inputs() const { return block_inputs_; }
    [[nodiscard]] Index scratch_bytes() const;

    // Writes the part's rows for tap t to dst + t * tap_stride.
    void read(const std::byte* plain, const Part& part, std::byte* dst, Index tap_stride,
              std::byte* scratch) const;

private:
    const ops::ConvolutionProblem& problem_;
    Panels panels_;
    ops::ImageStrides strides_;  // Its `batch` is the output channel's stride.
    bool panels_first_;   // Parts follow the memory: backward data has its outputs innermost.
    Index block_inputs_;  // Whole groups of the atom.
    Index input_blocks_;

    // Row-major weights have their taps innermost. They are transposed whole into the scratch, as
    // f32, where the rows of one tap then lie at a fixed stride.
    std::optional<PanelPacker> transpose_;
    PanelKernels<PackPanel> pick_rows_;
    std::optional<PanelPacker> pack_tap_;
};

// The weights of the direct strategies: for each group a matrix with K = (tap, input channel).
// The channels of each of several taps are padded to whole groups of the atom.
class FilterPacker final : public Packer {
public:
    FilterPacker(Planner& planner, const ops::ConvolutionProblem& problem);

    // For a src of this type. Floating-point weights are converted to it.
    static const jit::DotAtom& atom(const ops::ConvolutionProblem& problem, DataType src,
                                    const jit::Target& target);

    static GemmShape shape(const ops::ConvolutionProblem& problem, const jit::Target& target,
                           bool listed_rows);
    static Panels panels(const ops::ConvolutionProblem& problem, const jit::Target& target);
    static std::string format(const ops::ConvolutionProblem& problem, const Panels& panels);

    // Whether one thread packs them all, and then has them in its cache.
    static bool is_small(const ops::ConvolutionProblem& problem, const Panels& panels,
                         const Planner& planner);

    // What packing adds to each run: nothing for constant weights.
    static double cycles_per_run(const ops::ConvolutionProblem& problem, const jit::Target& target,
                                 const Panels& panels);

    [[nodiscard]] Index packed_bytes() const override { return problem_.groups * panels_.bytes(); }
    [[nodiscard]] Workspace workspace() const override {
        return {.per_worker = reader_.scratch_bytes()};
    }
    void pack(const std::byte* plain, std::byte* packed, const Team& team) const override;

private:
    const ops::ConvolutionProblem& problem_;
    Panels panels_;
    FilterReader reader_;
    double cycles_;
};

// Packed weights that are a Tensor: row-major unless one is given.
class ReorderPacker final : public Packer {
public:
    ReorderPacker(const Tensor& weights, const Tensor& packed, Planner& planner);
    ReorderPacker(const Tensor& weights, DataType type, Planner& planner)
        : ReorderPacker(weights, Tensor::dense(type, weights.shape()), planner) {}

    static std::string row_major_format(const Tensor& weights, DataType type);

    [[nodiscard]] bool changes_nothing() const { return changes_nothing_; }
    [[nodiscard]] Index packed_bytes() const override { return bytes_; }

    void pack(const std::byte* plain, std::byte* packed, const Team& team) const override {
        copy_->run({.src = plain, .dst = packed}, team);
    }

private:
    Index bytes_;
    bool changes_nothing_;
    std::unique_ptr<Routine> copy_;
};

}  // namespace lanewise::cpu
