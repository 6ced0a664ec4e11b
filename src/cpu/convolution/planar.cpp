#include "core/epilogue.hpp"
#include "cpu/convolution/filters.hpp"
#include "cpu/convolution/strategies.hpp"
#include "cpu/matmul/strategies.hpp"

// A filter of one tap on channels-first images is a matmul the other way round: the weights are its
// rows, and the vectors run along the pixels. Nothing is transposed.
namespace lanewise::cpu {
namespace {

using ops::ConvolutionProblem;

// An image as (batch, group, channel, pixel), if its pixels are adjacent or all the same.
std::optional<Tensor> as_matrices(const Tensor& image, Index groups) {
    const Layout& layout = image.layout;
    if (!layout.is_strided()) return std::nullopt;
    Index pixels = 1;
    Index step = 1;
    for (int dim = layout.rank() - 1; dim >= 2; --dim) {
        if (layout.size(dim) == 1) continue;
        if (pixels == 1 && layout.stride(dim) == 0) step = 0;
        if (layout.stride(dim) != pixels * step) return std::nullopt;
        pixels *= layout.size(dim);
    }
    const Index channels = layout.size(1) / groups;
    return Tensor::strided(image.type, {layout.size(0), groups, channels, pixels},
                           {layout.stride(0), channels * layout.stride(1), layout.stride(1), step});
}

// The weights are converted once, since each is broadcast for every panel of pixels.
DataType row_type(const ConvolutionProblem& problem, const jit::Target& target) {
    const DataType type = problem.weights->type;
    return !is_float(type) || (type == problem.src.type && multiplies_natively(target, type)) ? type
                                                                                              : f32;
}

std::optional<ops::MatmulProblem> as_matmul(const ConvolutionProblem& problem,
                                            const jit::Target& target) {
    const auto src = as_matrices(problem.src, problem.groups);
    const auto dst = as_matrices(problem.dst, problem.groups);
    if (!src || !dst) return std::nullopt;

    ops::MatmulProblem matmul;
    matmul.src = Tensor::dense(row_type(problem, target),
                               {problem.groups, problem.group_outputs, problem.group_inputs});
    matmul.weights = src;
    matmul.dst = *dst;
    matmul.batch = {problem.batch, problem.groups};
    matmul.m = problem.group_outputs;
    matmul.n = problem.window.outputs();
    matmul.k = problem.group_inputs;
    matmul.epilogue = problem.epilogue;
    for (Step& step : matmul.epilogue) {
        if (!has_operand(step.kind)) continue;
        const auto operand = as_matrices(step.operand, problem.groups);
        if (!operand) return std::nullopt;
        step.operand = *operand;
    }
    return matmul;
}

// Few output channels do not pay for packing a large image.
std::pair<MatmulStrategy, double> cheapest(const ops::MatmulProblem& matmul,
                                           const Planner& planner) {
    constexpr Index few_rows = 16;
    const double cycles = brgemm_matmul().offer(matmul, planner).cycles;
    if (matmul.m <= few_rows) {
        const Offer other = gemv_matmul().offer(matmul, planner);
        if (other.refusal == nullptr && other.cycles < cycles) return {gemv_matmul(), other.cycles};
    }
    return {brgemm_matmul(), cycles};
}

class Planar final : public Routine {
public:
    Planar(const ConvolutionProblem& problem, ops::MatmulProblem matmul, Planner& planner)
        : matmul_(std::move(matmul)),
          product_(cheapest(matmul_, planner).first.build(matmul_, planner)),
          packer_(*problem.weights, matmul_.src.type, planner),
          workspace_(product_->workspace()) {
        if (product_->reads_plain_weights()) return;
        image_packer_ = product_->packer();
        workspace_ = larger(workspace_, image_packer_->workspace());
        image_offset_ = round_up(workspace_.shared, cache_line);
        workspace_.shared = image_offset_ + image_packer_->packed_bytes();
    }

    void run(const Buffers& buffers, const Team& team) const override {
        Buffers swapped = buffers;
        std::swap(swapped.src, swapped.weights);
        swapped.weights_packed = image_packer_ != nullptr;
        if (swapped.weights_packed) {
            swapped.weights = team.shared() + image_offset_;
            image_packer_->pack(buffers.src, team.shared() + image_offset_, team);
        }
        product_->run(swapped, team);
    }

    [[nodiscard]] std::string describe() const override { return product_->describe(); }
    [[nodiscard]] Workspace workspace() const override { return workspace_; }
    [[nodiscard]] const Packer* packer() const override { return &packer_; }
    [[nodiscard]] bool reads_plain_weights() const override { return packer_.changes_nothing(); }

private:
    ops::MatmulProblem matmul_;
    std::unique_ptr<Routine> product_;
    ReorderPacker packer_;
    Workspace workspace_;

    // If set, the product wants the images packed first, this far into the shared workspace.
    const Packer* image_packer_ = nullptr;
    Index image_offset_ = 0;
};

Offer offer(const ConvolutionProblem& problem, const Planner& planner) {
    if (problem.window.taps() != 1) return decline("the filter has several taps");
    for (const ops::WindowAxis& axis : problem.window.axes) {
        if (axis.padding != 0 || axis.output != axis.input || axis.stride != 1) {
            return decline("there is a stride or padding");
        }
    }
    if (problem.has_zero_points()) return decline("there are zero points");
    if (problem.src.elements() == 0) return decline("src is empty");
    const auto matmul = as_matmul(problem, planner.target());
    if (!matmul) return decline("the images are not channels first");

    // A single pixel is channels last too. Weights that are packed for it must also serve larger
    // images of that layout, which this strategy cannot read, so it is then a last resort. Plain
    // ones pay only for a single image.
    double reluctance = 1;
    if (matmul->n == 1) reluctance = problem.constant_weights ? 100 : real(problem.batch);

    // The weights are rows here, and are not prefetched. Only many pixels hide the wait for them.
    const jit::Target& target = planner.target();
    const double waiting = real(matmul->src.elements() * bytes_of(matmul->src.type)) /
                           target.core.memory_bandwidth / real(ceil_div(matmul->n, target.lanes));
    return {.cycles = reluctance * cheapest(*matmul, planner).second +
                      (problem.constant_weights ? waiting : 0),
            .weights_format = ReorderPacker::row_major_format(*problem.weights, matmul->src.type)};
}

std::unique_ptr<Routine> build(const ConvolutionProblem& problem, Planner& planner) {
    const auto matmul = as_matmul(problem, planner.target());
    return matmul ? std::make_unique<Planar>(problem, *matmul, planner) : nullptr;
}

}  // namespace

ConvolutionStrategy planar_convolution() { return {"planar", offer, build}; }

}  // namespace lanewise::cpu
