#include "cpu/kernels/response.hpp"

#include <bit>
#include <numeric>
#include <utility>

#include "core/text.hpp"
#include "cpu/kernels/reduction.hpp"
#include "cpu/tiles.hpp"
#include "cpu/windows/method.hpp"
#include "cpu/windows/pass.hpp"
#include "cpu/windows/strategies.hpp"

// Local response normalisation. A tile is copied into scratch memory, with gaps of zeros along the
// axes of the window. It holds those axes whole, which lets src be dst. Where their rows fill
// vectors, the kernels use the other tensors in place. If not, those are copied too, and the
// kernels take the tile as one flat row.
namespace lanewise::cpu {
namespace windows {
namespace {

using Direction = PartCopy::Direction;
using Arguments = ResponseKernel::Arguments;
using Stage = ResponseKernel::Stage;

class Response final : public Method {
public:
    [[gnu::cold]] Response(const ops::ResponseProblem& problem, const Planner& planner,
                           bool channels_last)
        : Method(problem, Filter(problem.dst)),
          across_channels_(problem.across_channels),
          channels_last_(channels_last),
          kernel_tile_(ResponseKernel::tile(planner.target()) * planner.target().vector_bytes()) {
        clears_scratch_ = true;
        spec_.formula = {problem.scale, problem.beta, problem.k};
        if (across_channels_) join_rows();
        choose_tile(problem, planner);
        choose_rows(planner.target());
        lay_out(problem, planner.target());
        plan_copies(planner);
    }

    void fetch_kernels(Planner& planner) override {
        const auto fetch = [&](Stage stage, const Image& image) {
            spec_.stage = stage;
            spec_.type = is_flat_ ? f32 : image.format().type;
            return planner.kernel(spec_);
        };
        if (forward_src_) shares_ = fetch(Stage::shares, src_);
        result_ = fetch(forward_src_ ? Stage::gradient : Stage::forward, dst_);
        x_in_.fetch_kernel(planner);
        if (!is_flat_) return;
        if (forward_src_) gradient_in_.fetch_kernel(planner);
        if (problem_.epilogue.empty()) {
            out_.fetch_kernel(planner);
        } else {
            finish_.fetch_kernel(planner, problem_.epilogue);
        }
    }

    [[nodiscard]] std::string describe() const override {
        return text("{}tiles of {} by {}", is_flat_ ? "flat " : "", tile_channels_,
                    join(tile_, "x"));
    }

private:
    void choose_tile(const ops::ResponseProblem& problem, const Planner& planner) {
        const Index vector = planner.target().lanes;
        const Index budget = (channels_last_ ? planner.caches().l1 / (forward_src_ ? 4 : 3)
                                             : planner.caches().l2 / 8) /
                             f32_bytes;
        Extents tile = outputs_;
        Index channels = channels_;
        if (problem.across_channels) {
            // Even tiles, since with the width innermost a short one costs as much as the others.
            const Index granule = channels_last_ ? 1 : 2 * vector;
            Index pixels = how_many(budget, channels, index_limit, granule);
            const Index eighth = problem.dst.elements() / channels / 8;  // For the threads.
            pixels = std::min(pixels, std::max(eighth, 6 * vector));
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

    // The lanes of any row but a tensor's last are a multiple of this; 0 if there is but one.
    [[nodiscard]] Index row_granule() const {
        const Index part = channels_last_ ? tile_channels_ : tile_[2];
        return std::gcd(part < lanes() ? part : 0, channels_last_ ? block_ : 0);
    }

    [[nodiscard]] Index lanes() const { return channels_last_ ? channels_ : outputs_[2]; }

    void choose_rows(const jit::Target& target) {
        const auto is_adjacent = [&](const Image& image) {
            return facing(image.format()).lane == bytes_of(image.format().type);
        };
        block_ = std::gcd(dst_.block(), forward_src_ ? src_.block() : 0);
        for (const Image& operand : operands_) block_ = std::gcd(block_, operand.block());
        const Index vector = target.lanes;
        is_flat_ = !problem_.epilogue.empty() || !is_adjacent(dst_) ||
                   (forward_src_ && !is_adjacent(src_)) || row_granule() % vector != 0 ||
                   3 * lanes() < 2 * round_up(lanes(), vector);
        Index step = kernel_tile_ / f32_bytes;
        if (!is_flat_) {
            while (row_granule() % step != 0) step -= vector;
            step = std::min(step, lanes());
            spec_.rest = static_cast<int>(lanes() % step);
        }
        spec_.step = static_cast<int>(step);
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
            if (!is_flat_) stride = round_up(stride, target.vector_bytes());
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
        if (forward_src_ || is_flat_) values_at_ = reserve(bytes + kernel_tile_);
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
        if (!is_flat_) return set_cycles(kernel_cycles_ + x_in_.cycles(), planner);
        if (forward_src_) gradient_in_ = copy(Direction::in, src_);
        double cycles = kernel_cycles_ + x_in_.cycles() + gradient_in_.cycles();
        if (problem_.epilogue.empty()) {
            out_ = copy(Direction::out, dst_);
            return set_cycles(cycles + out_.cycles(), planner);
        }

        std::vector<Block> operands;
        for (const Image& operand : operands_) operands.push_back(facing(operand.format()));
        const Index part = channels_last_ ? tile_channels_ : tile_[2];
        Index step = std::min(lanes(), Pass::widest_step(target, filter_));
        while (row_granule() % step != 0) --step;
        finish_ = {target,
                   filter_,
                   {},
                   {.src = facing(format_), .dst = facing(dst_.format()), .operands = operands},
                   {step, part, lanes()}};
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
        x_in_(forward_src_ ? task.buffers[Role::src] : task.buffers.src, task.scratch + x_at_,
              task.outputs);
        is_flat_ ? compute_flat(task) : compute_in_place(task);
    }

    [[nodiscard]] Arguments arguments_at(std::byte* scratch, Stage stage) const {
        return {.x = scratch + x_at_,
                .values = scratch + values_at_,
                .shares = scratch + shares_at_,
                .first_tap = stage == Stage::gradient ? -after_ : -before_,
                .taps = window_};
    }

    [[nodiscard]] Stage last_stage() const {
        return forward_src_ ? Stage::gradient : Stage::forward;
    }

    void compute_flat(const Task& task) const {
        const Part& part = task.outputs;
        std::byte* values = task.scratch + values_at_;
        const auto run = [&](KernelRef<Arguments> kernel, Stage stage) {
            Arguments arguments = arguments_at(task.scratch, stage);
            arguments.tensor = values;
            arguments.columns =
                round_up(span_of(part.channels.size(), sizes_of(part.region)), kernel_tile_) /
                f32_bytes;
            kernel(arguments);
        };
        if (forward_src_) {
            gradient_in_(task.buffers.src, values, part);
            run(shares_, Stage::shares);
        }
        run(result_, last_stage());
        problem_.epilogue.empty() ? out_(task.buffers.dst, values, part) : finish(task, values);
    }

    // The kernels prefetch the next tile, which the next task most likely has.
    void compute_in_place(const Task& task) const {
        const Part& part = task.outputs;
        Part next = part;
        if (across_channels_) {
            const int axis = tile_[2] < outputs_[2] ? 2 : tile_[1] < outputs_[1] ? 1 : 0;
            next.region[axis].begin = part.region[axis].end;
        } else {
            next.channels.begin = part.channels.end;
        }
        const std::byte* next_src = src_.at(task.buffers.src, next).data;
        if (forward_src_) {
            run_stage(shares_, Stage::shares, task, src_, task.buffers.src,
                      {next_src, forward_src_->at(task.buffers[Role::src], next).data});
        }
        run_stage(result_, last_stage(), task, dst_, task.buffers.dst,
                  {dst_.at(task.buffers.dst, next).data, next_src});
    }

    void run_stage(KernelRef<Arguments> kernel, Stage stage, const Task& task, const Image& image,
                   const std::byte* origin, std::array<const std::byte*, 2> next) const {
        const auto first = std::bit_cast<Index>(image.at(origin, task.outputs).data);
        const Extents in_scratch = facing(format_).strides;
        std::byte* scratch = task.scratch;
        for (Part part = task.outputs; !part.channels.empty();) {
            Index channels = even_channels(part, block_);
            const Block tensor = facing(image.at(origin, part));
            Extents sizes = sizes_of(part.region);
            const Index columns = channels_last_ ? channels : std::exchange(sizes[2], channels);
            std::array<Sweep, 3> sweeps;
            for (int i = 0; i < 3; ++i) sweeps[i] = {sizes[i], in_scratch[i], tensor.strides[i]};
            if (!across_channels_ && !channels_last_) std::ranges::rotate(sweeps, sweeps.end() - 1);
            if (channels_last_ && sizes[1] == 1) {
                const Sweep blocks = image.even_blocks(part, channels);
                sweeps[1] = {blocks.count, channels * format_.lane, blocks.src};
                channels *= blocks.count;
            }
            for (Index plane = 0; plane < sweeps[0].count; ++plane) {
                Arguments arguments = arguments_at(scratch + plane * sweeps[0].src, stage);
                arguments.tensor = tensor.data + plane * sweeps[0].dst;
                arguments.lines = sweeps[1];
                arguments.rows = sweeps[2];
                arguments.columns = columns;
                arguments.first_ahead = std::bit_cast<Index>(next[0]) - first;
                arguments.second_ahead = std::bit_cast<Index>(next[1]) - first;
                kernel(arguments);
            }
            part.channels.begin += channels;
            scratch += channels * format_.lane;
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
    Index kernel_tile_;  // In bytes.

    bool is_flat_ = false;
    Block format_{};
    std::array<Sweep, 3> window_{};
    Index before_ = 0;  // How far it reaches, in bytes.
    Index after_ = 0;
    Index x_at_ = 0;
    Index values_at_ = 0;
    Index shares_at_ = 0;

    double kernel_cycles_ = 0;
    ResponseKernel spec_;
    KernelRef<Arguments> shares_;
    KernelRef<Arguments> result_;
    PartCopy x_in_;
    PartCopy gradient_in_;
    PartCopy out_;     // Without an epilogue.
    Pass finish_;      // With one.
    Index block_ = 0;  // Of the channels of its tensors; 0 if they have none.
};

template <bool channels_last>
std::unique_ptr<Method> make_response(const ops::ResponseProblem& problem, const Planner& planner) {
    if (channels_last && can_slide(problem, planner.target()))
        return sliding_response(problem, planner);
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
