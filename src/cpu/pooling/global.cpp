#include "core/text.hpp"
#include "cpu/pooling/pass.hpp"
#include "cpu/reduction/strategies.hpp"
#include "cpu/staged.hpp"

// One window over each whole image: a reduction of rows where its elements are adjacent, and the
// mean of cpu/reduction where the channels are.
namespace lanewise::cpu {
namespace {

constexpr Index task_elements = 16384;
constexpr int streams = 4;

bool covers_all(const ops::WindowAxis& axis) {
    return axis.output == 1 && axis.taps == axis.input && axis.padding == 0 && axis.dilation == 1;
}

class Global final : public Routine {
public:
    using Problem = ops::PoolingProblem;

    Global(const Problem& problem, Box box, const Planner& planner)
        : cycles_(pooling::streaming_cycles(problem, box, planner)) {
        if (!std::ranges::all_of(problem.window.axes, covers_all)) {
            refusal_ = "the window is not the whole image";
            return;
        }
        Box image = cover(problem.src, problem.src, pooling::spatial_dims)->front();
        elements_ = image.take_by_dst();
        if ((elements_.count > 1 && elements_.dst != bytes_of(problem.src.type)) ||
            !image.sweeps.empty()) {
            refusal_ = "the elements of an image are not adjacent";
        }
        const Index vectors = ceil_div(elements_.count, planner.target().lanes);
        cycles_ += static_cast<double>(box.elements() * (vectors + 8));
        spec_ = {pooling::reduction_of(problem.kind),
                 RowForm::along_rows(planner.target(), elements_.count, streams)};
        spec_.form.src = problem.src.type;
        spec_.form.dst = problem.dst.type;
        box.src += image.src;
        images_ = box.take_by_src();
        tiles_ = {box, {images_}};
        task_images_ = how_many(task_elements, elements_.count, images_.count, streams);
    }

    [[nodiscard]] Offer offer() const { return {.cycles = cycles_, .refusal = refusal_}; }
    void fetch_kernels(Planner& planner) { kernel_ = planner.kernel(spec_); }

    void run(const Buffers& buffers, const Team& team) const override {
        const int workers = team.workers_for(cycles_);
        tiles_.for_each(buffers, team, workers, {task_images_}, [&](const auto& tile) {
            kernel_({{tile.src, tile.dst, {}, images_.first(tile.part[0].size()), elements_},
                     1 / static_cast<float>(elements_.count)});
        });
    }

    [[nodiscard]] std::string describe() const override {
        return text("vectors along images, {} images a task", task_images_);
    }

private:
    double cycles_;
    const char* refusal_ = nullptr;
    Sweep elements_;
    Sweep images_;
    Index task_images_ = 1;
    Tiles<1> tiles_;
    RowReductionKernel spec_;
    KernelRef<RowReductionKernel::Arguments> kernel_;
};

ops::ReductionProblem as_mean(const ops::PoolingProblem& problem) {
    ops::ReductionProblem mean;
    static_cast<ops::Problem&>(mean) = problem;
    mean.kind = lanewise::Reduction::Kind::mean;
    for (int dim = 2; dim < problem.src.rank(); ++dim) mean.reduced.set(dim);
    return mean;
}

std::unique_ptr<Routine> build_mean(const ops::PoolingProblem& problem, Planner& planner) {
    auto mean = std::make_unique<ops::ReductionProblem>(as_mean(problem));
    auto routine = reduction_strategies().front().build(*mean, planner);
    return stage(problem, std::move(mean), std::move(routine), planner);
}

Offer offer_mean(const ops::PoolingProblem& problem, const Planner& planner) {
    const Tensor& src = problem.src;
    if (problem.kind == Pooling::Kind::max || !is_float(src.type) ||
        !std::ranges::all_of(problem.window.axes, covers_all) || src.elements() == 0) {
        return decline("it is no floating-point average of the whole image");
    }
    if (!src.layout.is_strided() || src.layout.stride(1) != 1)
        return decline("the channels are not adjacent");
    Offer offer = reduction_strategies().front().offer(as_mean(problem), planner);
    if (offer.refusal != nullptr) return offer;

    // In the terms of the other strategies, which take src to be in L2.
    constexpr double overhead = 600;
    const jit::Target& target = planner.target();
    offer.cycles = overhead + real(src.elements()) *
                                  (f32_bytes / target.core.l2_bandwidth + 0.75 / target.lanes);
    return offer;
}

}  // namespace

Strategy<ops::PoolingProblem> mean_pooling() { return {"mean", offer_mean, build_mean}; }
Strategy<ops::PoolingProblem> global_pooling() { return pooling::strategy<Global>("global"); }

}  // namespace lanewise::cpu
