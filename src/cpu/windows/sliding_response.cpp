#include "core/text.hpp"
#include "cpu/kernels/response.hpp"
#include "cpu/windows/method.hpp"

// Local response normalisation without copies. A task is a run of pixels if the window lies across
// the channels, and otherwise one vector of channels of an image.
namespace lanewise::cpu::windows {
namespace {

using Kernel = SlidingResponseKernel;

constexpr Index task_vectors = 512;
constexpr Index lead_vectors = 16;  // Of the prefetches.
constexpr Index longest_reach = 8;
constexpr Index widest_image = 1024;

class SlidingResponse final : public Method {
public:
    [[gnu::cold]] SlidingResponse(const ops::ResponseProblem& problem, const Planner& planner)
        : Method(problem, Filter(problem.dst)), vector_(planner.target().lanes) {
        if (problem.across_channels) {
            join_rows();
            dst_.take_planes(1, vector_);
            const Index steps = ceil_div(channels_, vector_);
            const Index pixel = dst_.format().strides[2];
            const Index tasks = ceil_div(steps * outputs_[2], task_vectors);
            set_tile(channels_, {1, 1, ceil_div(outputs_[2], tasks)});
            arguments_ = {.line_stride = pixel, .steps = steps, .step_stride = dst_.format().plane};
            arguments_.ahead = pixel * ceil_div(lead_vectors, steps);
        } else {
            const auto [depth, row, pixel] = dst_.format().strides;
            set_tile(vector_, outputs_);
            columns_at_ =
                reserve(outputs_[2] * Kernel::column_vectors * planner.target().vector_bytes());
            arguments_ = {
                .line_stride = row, .steps = outputs_[2], .step_stride = pixel, .ahead = row};
        }
        spec_ = {.is_gradient = forward_src_.has_value(),
                 .across_channels = problem.across_channels,
                 .type = problem.dst.type,
                 .before = static_cast<int>(problem.before),
                 .after = static_cast<int>(problem.after),
                 .last_steps = Kernel::last_steps_of(planner.target(), arguments_.steps),
                 .lanes = static_cast<int>((channels_ - 1) % vector_ + 1),
                 .formula = {problem.scale, problem.beta, problem.k}};
        const Index vector_cycles = (10 + problem.before + problem.after) * (forward_src_ ? 2 : 1);
        set_cycles(volume(tile_) * real(ceil_div(tile_channels_, vector_) * vector_cycles),
                   planner);
    }

    void fetch_kernels(Planner& planner) override {
        last_ = planner.kernel(spec_);
        if (tile_channels_ >= channels_) return;
        spec_.lanes = static_cast<int>(vector_);
        others_ = planner.kernel(spec_);
    }

    [[nodiscard]] std::string describe() const override {
        return text("one pass, tiles of {} by {}", tile_channels_, join(tile_, "x"));
    }

private:
    void compute(const Task& task) const override {
        const Part& part = task.outputs;
        Kernel::Arguments arguments = arguments_;
        arguments.dst = dst_.at(task.buffers.dst, part).data;
        const Index offset = arguments.dst - task.buffers.dst;
        arguments.dst_gradient = task.buffers.src + offset;
        arguments.x = (forward_src_ ? task.buffers[Role::src] : task.buffers.src) + offset;
        arguments.columns = task.scratch + columns_at_;
        arguments.lines = part.region[spec_.across_channels ? 2 : 1].size();
        (part.channels.end == channels_ ? last_ : others_)(arguments);
    }

    Index vector_;
    Index columns_at_ = 0;
    Kernel::Arguments arguments_;
    Kernel spec_;
    KernelRef<Kernel::Arguments> last_;  // For the tasks that have the last channel.
    KernelRef<Kernel::Arguments> others_;
};

}  // namespace

bool can_slide(const ops::ResponseProblem& problem, const jit::Target& target) {
    const Tensor& dst = problem.dst;
    const auto is_like_dst = [&](const Tensor& tensor) {
        return tensor.type == dst.type && tensor.layout == dst.layout;
    };
    const Image image(dst);
    const Index vector = target.lanes;
    if (!problem.epilogue.empty() || !is_like_dst(problem.src) ||
        !std::ranges::all_of(problem.extras, is_like_dst, &ops::Extra::tensor) ||
        image.format().lane != bytes_of(dst.type) ||
        3 * dst.size(1) < 2 * round_up(dst.size(1), vector)) {
        return false;
    }
    if (problem.across_channels) {
        return std::max(problem.before, problem.after) <= std::min(longest_reach, vector) &&
               image.has_planes(1, vector);
    }
    return problem.before == 1 && problem.after == 1 && dst.rank() == 4 && dst.size(2) > 1 &&
           dst.size(3) <= widest_image && image.block() % vector == 0;
}

std::unique_ptr<Method> sliding_response(const ops::ResponseProblem& problem,
                                         const Planner& planner) {
    return std::make_unique<SlidingResponse>(problem, planner);
}

}  // namespace lanewise::cpu::windows
