#include "cpu/kernels/response.hpp"

#include <numeric>
#include <utility>

#include "core/text.hpp"
#include "cpu/kernels/reduction.hpp"
#include "cpu/tiles.hpp"
#include "cpu/windows/method.hpp"
#include "cpu/windows/pass.hpp"
#include "cpu/windows/strategies.hpp"

// Local response normalisation. A tile is copied into scratch memory, with gaps of zeros along the
// axes of the window, so that a kernel can take it as one flat array. It holds those axes whole,
// which lets src be dst.
namespace lanewise::cpu {
namespace windows {
namespace {

using Direction = PartCopy::Direction;
using Stage = ResponseKernel::Stage;

class Response final : public Method {
public:
    Response(const ops::ResponseProblem& problem, const Planner& planner, bool channels_last)
        : Method(problem, Filter(problem.dst)),
          across_channels_(problem.across_channels),
          channels_last_(channels_last),
          kernel_tile_(ResponseKernel::tile(planner.target()) * planner.target().vector_bytes()) {
        if (const Tensor* src = problem.extra(Role::src)) forward_src_.emplace(*src);
        clears_scratch_ = true;
        spec_ = {.scale = problem.scale, .beta = problem.beta, .k = problem.k};
        if (across_channels_) join_rows();
        choose_tile(problem, planner);
        lay_out(problem, planner.target());
        plan_copies(planner);
    }

    void fetch_kernels(Planner& planner) override {
        const auto fetch = [&](Stage stage) {
            spec_.stage = stage;
            return planner.kernel(spec_);
        };
        first_ = fetch(forward_src_ ? Stage::shares : Stage::forward);
        if (forward_src_) second_ = fetch(Stage::gradient);
        x_in_.fetch_kernel(planner);
        if (forward_src_) gradient_in_.fetch_kernel(planner);
        if (problem_.epilogue.empty()) {
            out_.fetch_kernel(planner);
        } else {
            finish_.fetch_kernel(planner, problem_.epilogue);
        }
    }

    [[nodiscard]] std::string describe() const override {
        return text("tiles of {} by {}", tile_channels_, join(tile_, "x"));
    }

private:
    // Takes rows and depths into the width, where they continue it in every tensor.
    void join_rows() {
        for (const int axis : {1, 0}) {
            const auto continues = [&](const Image& image) {
                const Extents& strides = image.format().strides;
                return strides[axis] == outputs_[2] * strides[2];
            };
            bool joins = !forward_src_ || continues(*forward_src_);
            for_each_image([&](const Image& image) { joins &= continues(image); });
            if (joins) outputs_[2] *= std::exchange(outputs_[axis], 1);
        }
    }

    void choose_tile(const ops::ResponseProblem& problem, const Planner& planner) {
        const Index vector = planner.target().lanes;
        const Index budget = (channels_last_ ? planner.caches().l1 / (forward_src_ ? 4 : 3)
                                             : planner.caches().l2 / 8) /
                             f32_bytes;
        Extents tile = outputs_;
        Index channels = channels_;
        if (problem.across_channels) {
            // Even tiles, since with the width innermost a short one costs as much as the others.
            const Index granule = channels_last_ ? 1 : vector;
            Index pixels = how_many(budget, channels, index_limit, granule);
            for (int i = 2; i >= 0; --i) {
                const Index even = ceil_div(tile[i], ceil_div(tile[i], std::max<Index>(pixels, 1)));
                tile[i] = std::min(tile[i], round_up(even, i == 2 ? granule : 1));
                pixels /= tile[i];
            }
        } else {
            const Index pixels = tile[0] * tile[1] * tile[2];
            channels = how_many(planner.caches().l1 / 3 / f32_bytes, pixels, channels,
                                channels_last_ ? vector : 1);
            if (channels_last_ && pixels > planner.caches().l2 / channels / f32_bytes) {
                refusal_ = "the images are large";
            }
        }
        set_tile(channels, tile);
    }

    // Nests the axes from the innermost on. Channels are number 3.
    void lay_out(const ops::ResponseProblem& problem, const jit::Target& target) {
        Index stride = f32_bytes;
        Index margin = 0;
        Index taps = 1;
        spec_.axes = 0;
        format_.type = f32;
        for (const int axis : channels_last_ ? std::array{3, 2, 1, 0} : std::array{2, 1, 0, 3}) {
            const Index size = axis == 3 ? tile_channels_ : tile_[axis];
            (axis == 3 ? format_.lane : format_.strides[axis]) = stride;
            Index gap = 0;
            if ((axis == 3) == problem.across_channels && size > 1) {
                const Index before = std::min(problem.before, size - 1);
                const Index after = std::min(problem.after, size - 1);
                gap = std::max(before, after);
                window_[spec_.axes++] = {before + 1 + after, stride};
                taps *= before + 1 + after;
                before_ += before * stride;
                after_ += after * stride;
                margin += gap * stride;
            }
            stride *= size + gap;
        }
        spec_.axes = std::max(spec_.axes, 1);
        spec_.blocked = taps > sum_block;
        spec_.unrolled =
            window_[0].count <= 8 && !spec_.blocked ? static_cast<int>(window_[0].count) : 0;

        const Index bytes = span_of(tile_channels_, tile_);
        const auto place = [&] {
            reserve(margin);
            return reserve(bytes + kernel_tile_ + margin);
        };
        x_at_ = place();
        values_at_ = reserve(bytes + kernel_tile_);
        if (forward_src_) shares_at_ = place();
        kernel_cycles_ = static_cast<double>(bytes) / static_cast<double>(target.vector_bytes()) *
                         static_cast<double>((10 + taps) * (forward_src_ ? 2 : 1));
    }

    void plan_copies(const Planner& planner) {
        const jit::Target& target = planner.target();
        const auto copy = [&](Direction direction, const Image& image) {
            return PartCopy(target, direction, image, format_, tile_channels_, tile_);
        };
        x_in_ = copy(Direction::in, forward_src_ ? *forward_src_ : src_);
        if (forward_src_) gradient_in_ = copy(Direction::in, src_);
        double cycles = kernel_cycles_ + x_in_.cycles() + gradient_in_.cycles();
        if (problem_.epilogue.empty()) {
            out_ = copy(Direction::out, dst_);
            return set_cycles(cycles + out_.cycles(), planner);
        }

        std::vector<Block> operands;
        block_ = dst_.block();
        for (const Image& operand : operands_) {
            operands.push_back(facing(operand.format()));
            block_ = std::gcd(block_, operand.block());
        }
        const Index lanes = channels_last_ ? channels_ : outputs_[2];
        const Index part = channels_last_ ? tile_channels_ : tile_[2];
        const Index whole = std::gcd(part < lanes ? part : 0, channels_last_ ? block_ : 0);
        Index step = std::min(lanes, Pass::widest_step(target, filter_));
        while (whole % step != 0) --step;
        finish_ = {target,
                   filter_,
                   {},
                   {.src = facing(format_), .dst = facing(dst_.format()), .operands = operands},
                   {step, part, lanes}};
        cycles +=
            finish_.cycles({tile_[0], tile_[1], channels_last_ ? tile_[2] : tile_channels_}, part);
        set_cycles(cycles, planner);
    }

    // The bytes from the first element of a tile to behind its last.
    [[nodiscard]] Index span_of(Index channels, const Extents& extents) const {
        Index bytes = f32_bytes + (channels - 1) * format_.lane;
        for (int i = 0; i < 3; ++i) bytes += (extents[i] - 1) * format_.strides[i];
        return bytes;
    }

    // With the lanes along the innermost axis of the scratch memory.
    [[nodiscard]] Block facing(Block block) const {
        if (!channels_last_) std::swap(block.lane, block.strides[2]);
        return block;
    }

    void compute(const Task& task) const override {
        const Part& part = task.outputs;
        std::byte* x = task.scratch + x_at_;
        std::byte* values = task.scratch + values_at_;
        x_in_(forward_src_ ? task.buffers[Role::src] : task.buffers.src, x, part);
        if (forward_src_) gradient_in_(task.buffers.src, values, part);

        // The kernels prefetch dst, and the next tile, which the next task most likely has.
        Part next = part;
        if (across_channels_) {
            const int axis = tile_[2] < outputs_[2] ? 2 : tile_[1] < outputs_[1] ? 1 : 0;
            next.region[axis].begin = part.region[axis].end;
        } else {
            next.channels.begin = part.channels.end;
        }
        const auto stream = [&](const Image& image, const std::byte* origin, const Part& where) {
            const bool has_gaps = channels_last_ && tile_channels_ < channels_;
            return has_gaps ? format_.at(values) : image.at(origin, where);
        };
        const Block src = stream(src_, task.buffers.src, next);
        const Block dst = stream(dst_, task.buffers.dst, part);
        if (forward_src_) {
            run_stage(first_, task, -before_, src,
                      stream(*forward_src_, task.buffers[Role::src], next));
            run_stage(second_, task, -after_, dst, dst);
        } else {
            run_stage(first_, task, -before_, src, dst);
        }
        problem_.epilogue.empty() ? out_(task.buffers.dst, values, part) : finish(task, values);
    }

    // Goes a channel at a time where each is a stream of its own.
    void run_stage(const KernelRef<ResponseKernel::Arguments>& kernel, const Task& task,
                   Index first_tap, const Block& first, const Block& second) const {
        const Index bytes = span_of(task.outputs.channels.size(), sizes_of(task.outputs.region));
        const Index slice = across_channels_ && !channels_last_ ? format_.lane : bytes;
        for (Index channel = 0, done = 0; done < bytes; ++channel) {
            const Index end = std::min((channel + 1) * slice, bytes);
            std::byte* at = task.scratch + done;
            kernel({at + x_at_, at + values_at_, at + shares_at_, end - done, first_tap, window_,
                    first.data + channel * first.lane, second.data + channel * second.lane});
            while (done < end) done += kernel_tile_;
        }
    }

    void finish(const Task& task, const std::byte* values) const {
        for (Part part = task.outputs; !part.channels.empty();) {
            const Index channels = even_channels(part, block_);
            for (std::size_t i = 0; i < operands_.size(); ++i) {
                task.operands[i] = facing(operands_[i].at(task.buffers.operands[i], part));
            }
            Extents extents = sizes_of(part.region);
            const Index lanes = channels_last_ ? channels : std::exchange(extents[2], channels);
            finish_(tables_, task.scratch,
                    {.src = facing(format_.at(values)),
                     .dst = facing(dst_.at(task.buffers.dst, part)),
                     .operands = task.operands},
                    extents, lanes);
            part.channels.begin += channels;
            values += channels * format_.lane;
        }
    }

    bool across_channels_;
    bool channels_last_;
    Index kernel_tile_;                 // In bytes.
    std::optional<Image> forward_src_;  // Only in a gradient.

    Block format_{};
    std::array<Sweep, 3> window_{};
    Index before_ = 0;  // How far it reaches, in bytes.
    Index after_ = 0;
    Index x_at_ = 0;
    Index values_at_ = 0;
    Index shares_at_ = 0;

    double kernel_cycles_ = 0;
    ResponseKernel spec_;
    KernelRef<ResponseKernel::Arguments> first_;
    KernelRef<ResponseKernel::Arguments> second_;
    PartCopy x_in_;
    PartCopy gradient_in_;
    PartCopy out_;     // Without an epilogue.
    Pass finish_;      // With one.
    Index block_ = 0;  // Of the channels of its tensors; 0 if they have none.
};

template <bool channels_last>
std::unique_ptr<Method> make_response(const ops::ResponseProblem& problem, const Planner& planner) {
    return std::make_unique<Response>(problem, planner, channels_last);
}

Strategy<ops::ResponseProblem> along_width() {
    return strategy<ops::ResponseProblem, make_response<false>>("width");
}

}  // namespace
}  // namespace windows

std::span<const Strategy<ops::ResponseProblem>> response_strategies() {
    using namespace windows;
    using Problem = ops::ResponseProblem;
    static const std::array strategies{strategy<Problem, make_response<true>>("channels"),
                                       along_width(),
                                       staged<Problem, unblocked<Problem>, along_width>()};
    return strategies;
}

}  // namespace lanewise::cpu
