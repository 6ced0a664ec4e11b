#include "core/text.hpp"
#include "cpu/pooling/pass.hpp"

// One window over each whole image, whose elements are adjacent: a reduction of rows.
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

}  // namespace

Strategy<ops::PoolingProblem> global_pooling() { return pooling::strategy<Global>("global"); }

}  // namespace lanewise::cpu
