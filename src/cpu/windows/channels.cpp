#include <numeric>
#include <utility>

#include "core/text.hpp"
#include "cpu/windows/method.hpp"
#include "cpu/windows/pass.hpp"

// The strategies whose vectors lie along the channels.
namespace lanewise::cpu::windows {
namespace {

using Direction = PartCopy::Direction;
using Mode = TapKernel::Mode;

// Small problems get short tasks, so that threads can share them.
constexpr double shortest_task = 5'000;
constexpr double longest_task = 40'000;

// Of a tile along an axis, in outputs.
constexpr Index longest_table = 512;

constexpr Index most_planes_together = 4;

// A tensor as the passes see it: where it lies, or as a copy in scratch memory.
struct Port {
    [[nodiscard]] Block at(const std::byte* origin, std::byte* scratch, const Part& part) const {
        return staged ? format.at(scratch + offset) : image->at(origin, part);
    }

    void transfer(const std::byte* origin, std::byte* scratch, const Part& part) const {
        if (staged) copy(origin, scratch + offset, part);
    }

    const Image* image = nullptr;
    bool staged = false;
    Block format{};
    Index offset = 0;
    PartCopy copy{};
};

class AlongChannels final : public Method {
public:
    enum class Form : std::uint8_t { whole, separated, turned };

    [[gnu::cold]] AlongChannels(const ops::Problem& problem, Filter filter, const Planner& planner,
                                Form form)
        : Method(problem, std::move(filter)),
          routes_(filter_.mode == Mode::route),
          turned_(form == Form::turned) {
        choose_ports();
        choose_planes(planner.target());
        choose_passes(form);
        if (refusal_ == nullptr) choose_tile(planner);
        if (refusal_ == nullptr) lay_out(planner);
    }

    void fetch_kernels(Planner& planner) override {
        tables_.hold();
        for (Port& port : ports_) {
            if (port.staged) port.copy.fetch_kernel(planner);
        }
        if (first_axes_.any()) first_.fetch_kernel(planner);
        last_.fetch_kernel(planner, problem_.epilogue, !ports_[dst].staged, pads_,
                           real(problem_.src.bytes()) + real(problem_.dst.bytes()));
    }

    [[nodiscard]] std::string describe() const override {
        const char* order = first_axes_ == Pass::down ? "down first, " : "sideways first, ";
        return text("vectors along channels, {}tiles of {}x{} by {}",
                    first_axes_.any() ? order : "", tile_images_, tile_channels_, join(tile_, "x"));
    }

private:
    enum Tensors : std::uint8_t { src, dst, indices };

    void choose_ports() {
        bool merges = turned_ && images_ > 1;
        for_each_image([&](const Image& image) { merges &= image.can_merge_batch(); });
        if (merges) {
            for_each_image([](Image& image) { image.merge_batch(); });
            channels_ *= std::exchange(images_, 1);
        }
        if (routes_) indices_->narrow();
        for (const Image* image : {&src_, &dst_, indices_ ? &*indices_ : nullptr}) {
            if (image == nullptr) continue;
            const bool staged =
                turned_ && !image->has_adjacent_channels() && image->format().type != s64;
            ports_.push_back({image, staged, image->format()});
            if (!staged) block_ = std::gcd(block_, image->block());
        }
        for (const Image& operand : operands_) block_ = std::gcd(block_, operand.block());
        if (turned_ && std::ranges::none_of(ports_, &Port::staged)) {
            refusal_ = "the channels are adjacent already";
        }
    }

    // The planes are the images or the whole blocks of channels, whichever are more. A few channels
    // that lie apart count as blocks of one, which is quicker than to gather them.
    void choose_planes(const jit::Target& target) {
        const Index widest = Pass::widest_step(target, filter_) / (turned_ ? 2 : 1);
        if (!turned_ && channels_ <= most_planes_together && !src_.has_adjacent_channels())
            block_ = 1;
        step_ = std::min(channels_, widest);
        while (block_ % step_ != 0) --step_;
        if (turned_ || !operands_.empty()) return;
        pads_ = problem_.epilogue.empty() && channels_ % step_ != 0 && dst_.pads_only(step_) &&
                (!indices_ || routes_ || indices_->pads_only(step_));

        bool images = true;
        bool blocks = step_ == block_;
        for_each_image([&](const Image& image) {
            images &= image.has_planes(0, 1);
            blocks &= image.has_planes(1, step_);
        });
        planes_.all = images ? images_ : 1;
        planes_.are_blocks = blocks && channels_ / step_ > planes_.all;
        if (planes_.are_blocks) planes_.all = channels_ / step_;
        if (planes_.all == 1) return;
        for_each_image([&](Image& image) {
            planes_.are_blocks ? image.take_planes(1, step_) : image.take_planes(0, 1);
        });
        const Index room = std::min(widest / round_up(step_, target.lanes), most_planes_together);
        planes_.together = ceil_div(planes_.all, ceil_div(planes_.all, room));
    }

    // Ties between maxima go by rows, so their columns must be settled first. The gradient goes
    // the same way back, which is right because each row of a window has only one winner.
    void choose_passes(Form form) {
        const auto& [depth, height, width] = filter_.axes;
        const double down = depth->usual_taps * height->usual_taps;
        const double side = width->usual_taps;
        const double down_first = down * static_cast<double>(width->inputs) / width->outputs + side;
        const double side_first =
            side * depth->usual_taps * static_cast<double>(height->inputs) / height->outputs + down;
        const bool downwards = indices_ ? routes_ : down_first <= side_first;

        const char* obstacle = nullptr;
        if (down <= 1 || side <= 1) obstacle = "the window has one side";
        if (routes_ && farthest_code() > 0x1p22) obstacle = "the window is vast";
        if (form == Form::separated) refusal_ = obstacle;
        const bool pays = 1.5 * (downwards ? down_first : side_first) + 2 < down * side;
        if (form == Form::separated || (turned_ && obstacle == nullptr && pays)) {
            first_axes_ = downwards ? Pass::down : Pass::sideways;
        }
    }

    // How far apart the codes of one window can be.
    [[nodiscard]] double farthest_code() const {
        double distance = 0;
        for (int i = 0; i < 3; ++i) {
            const Axis& axis = *filter_.axes[i];
            distance += static_cast<double>(filter_.units[i]) *
                        static_cast<double>(filter_.flat ? axis.outputs - 1 : axis.places - 1);
        }
        return distance;
    }

    // What the first pass leaves for the last.
    [[nodiscard]] Extents between(const Extents& outputs, const Extents& inputs) const {
        Extents extents = inputs;
        for (int i = 0; i < 3; ++i) {
            if (first_axes_[i]) extents[i] = outputs[i];
        }
        return extents;
    }

    // The elements of scratch memory for each channel.
    [[nodiscard]] double footprint(const Extents& outputs) const {
        const Extents inputs = filter_.reach(outputs);
        double elements = first_axes_.any() ? volume(between(outputs, inputs)) : 0;
        if (ports_[src].staged) elements += volume(inputs);
        if (ports_[dst].staged) elements += volume(outputs);
        return indices_ ? 1.5 * elements : elements;
    }

    // Halves a tile until it is small: first as far as neighbours share few inputs, then
    // regardless.
    void choose_tile(const Planner& planner) {
        const jit::Target& target = planner.target();
        Index channels = turned_ || block_ > 0 ? step_ : channels_;
        Index planes = planes_.together;
        Extents tile{1, std::min(outputs_[1], longest_table), std::min(outputs_[2], longest_table)};
        double taps = 1;
        for (const auto& axis : filter_.axes) taps *= axis->usual_taps;
        const double all_cycles = real(problem_.dst.elements()) * (taps + 2) / target.lanes;
        const double task_cycles = std::clamp(all_cycles / 8, shortest_task, longest_task);
        const auto bytes = [&] { return footprint(tile) * real(planes * channels * f32_bytes); };
        const auto cycles = [&] {
            return volume(tile) * (8 + (taps + 2) * real(planes * channels) / target.lanes);
        };
        const auto halve = [&](int axis, double most_left) {
            Extents half = tile;
            half[axis] = ceil_div(tile[axis], 2);
            const bool pays = half != tile && footprint(half) <= most_left * footprint(tile);
            if (pays) tile = half;
            return pays;
        };
        const auto halve_channels = [&] {
            const Index half = round_up(ceil_div(channels, 2), step_);
            return std::exchange(channels, std::min(channels, half)) > half;
        };
        const auto budget =
            static_cast<double>(turned_ ? planner.caches().l2 / 4 : planner.caches().l1);
        const auto limit = static_cast<double>(planner.caches().l2) / 2;
        const auto is_large = [&] { return bytes() > budget || cycles() > task_cycles; };
        while (is_large() && (halve(1, 0.62) || (bytes() > budget && halve_channels()))) continue;
        while (bytes() > limit && (halve(2, 0.62) || halve(1, 0.9) || halve(2, 0.9))) continue;
        while (cycles() > 2 * task_cycles && (halve(2, 0.55) || halve_channels())) continue;

        // Vast windows leave few tasks, and small planes would make too many.
        if (bytes() > limit || (volume(tile) == 1 && cycles() > longest_task))
            planes = planes_.together = 1;
        while (planes < planes_.all && 2 * bytes() <= budget && 2 * cycles() <= task_cycles)
            planes *= 2;
        planes = std::min(planes, planes_.all);
        if (bytes() > 4 * limit) refusal_ = "the windows are large";
        tile_lanes_ = channels;
        (planes_.are_blocks ? channels : tile_images_) *= planes;
        set_tile(channels, tile, routes_ && first_axes_.any());
    }

    void lay_out(const Planner& planner) {
        const jit::Target& target = planner.target();
        const Extents inputs = filter_.reach(tile_);
        const auto place = [&](DataType type, const Extents& extents, Index& offset) {
            Block block = Block::lanes_last(type, tile_images_ * tile_channels_, extents);
            block.plane = tile_lanes_ * block.lane;
            offset = reserve(extents[0] * block.strides[0]);
            return block;
        };
        const Pass::Lanes lanes{step_, tile_lanes_, channels_};
        const double planes = real(tile_images_ * tile_channels_ / tile_lanes_);
        double cycles = 0;
        for (int i = 0; i < std::ssize(ports_); ++i) {
            Port& port = ports_[i];
            if (!port.staged) continue;
            const bool is_read = i == src || (i == indices && routes_);
            const Extents& extents = is_read ? inputs : tile_;
            port.format = place(i == src ? f32 : port.format.type, extents, port.offset);
            port.copy = {target,         is_read ? Direction::in : Direction::out,
                         *port.image,    port.format,
                         tile_channels_, extents};
            cycles += port.copy.cycles();
        }

        std::vector<Block> operands;
        for (const Image& operand : operands_) operands.push_back(operand.format());
        Pass::Blocks blocks{
            .src = ports_[src].format, .dst = ports_[dst].format, .operands = operands};
        if (indices_) (routes_ ? blocks.codes : blocks.indices) = ports_[indices].format;
        if (first_axes_.any()) {
            const Extents extents = between(tile_, inputs);
            between_ = place(f32, extents, values_at_);
            if (indices_) place(s32, extents, codes_at_);
            first_ = {target, filter_, first_axes_, split(blocks, nullptr), lanes, planes_};
            // The passes take turns, so less of their work hides behind the memory's.
            cycles += first_.cycles(extents, tile_lanes_) +
                      4 * volume(extents) * real(tile_lanes_) / target.lanes;
        }
        // A tile with a part of each pixel's channels defeats the prefetchers.
        if (first_axes_.any() && !turned_ && block_ == 0 && tile_lanes_ < channels_)
            cycles += exposed_cycles * volume(tile_) * real(tile_lanes_) / target.lanes;
        last_ = {target, filter_, ~first_axes_, blocks, lanes, planes_};
        set_cycles(planes * (cycles + last_.cycles(tile_, tile_lanes_)), planner);
    }

    // Gives the blocks of the first pass, and leaves those of the last.
    Pass::Blocks split(Pass::Blocks& blocks, std::byte* scratch) const {
        const auto at = [&](Index offset) {
            return between_.at(scratch ? scratch + offset : nullptr);
        };
        Pass::Blocks first{.src = blocks.src, .dst = at(values_at_), .codes = blocks.codes};
        blocks.src = first.dst;
        if (indices_) {
            first.indices = at(codes_at_);
            first.indices->type = s32;
            blocks.codes = first.indices;
        }
        return first;
    }

    void compute(const Task& task) const override {
        if (!planes_.are_blocks) return compute(task, task.images);
        const Interval channels = task.outputs.channels;
        const Index whole = channels.size() / step_;
        Task part = task;
        part.outputs.channels.end = channels.begin + step_;
        if (whole > 0) compute(part, whole);
        part.outputs.channels.begin += whole * step_;
        part.outputs.channels.end = channels.end;
        if (!part.outputs.channels.empty()) compute(part, 1);
    }

    // The task's part is that of the first plane.
    void compute(const Task& task, Index planes) const {
        const Part inputs = inputs_of(task);
        const std::array<const std::byte*, 3> origins{task.buffers.src, task.buffers.dst,
                                                      task.buffers[Role::indices]};
        const auto read = [&](int i) {
            ports_[i].transfer(origins[i], task.scratch, inputs);
            return ports_[i].at(origins[i], task.scratch, inputs);
        };
        const auto result = [&](int i) {
            return ports_[i].at(origins[i], task.scratch, task.outputs);
        };
        const bool writes_indices = indices_ && !routes_;
        Pass::Blocks blocks{.src = read(src), .dst = result(dst), .operands = task.operands};
        if (routes_) blocks.codes = read(indices);
        if (writes_indices) blocks.indices = result(indices);

        const Extents outputs = sizes_of(task.outputs.region);
        const Index lanes = task.outputs.channels.size();
        if (first_axes_.any()) {
            first_(tables_, task.scratch, split(blocks, task.scratch),
                   between(outputs, sizes_of(inputs.region)), lanes, planes);
        }
        last_(tables_, task.scratch, blocks, outputs, lanes, planes);
        ports_[dst].transfer(origins[dst], task.scratch, task.outputs);
        if (writes_indices) ports_[indices].transfer(origins[indices], task.scratch, task.outputs);
    }

    bool routes_;
    bool turned_;
    std::vector<Port> ports_;
    Index block_ = 0;  // Of the channels of the tensors that stay in place; 0 if they have none.
    Index step_ = 0;
    Index tile_lanes_ = 0;  // The channels of one plane of a tile.
    Pass::Planes planes_{1, 1, false};

    Pass::AxisSet first_axes_;  // None if there is one pass.
    Pass first_;
    Pass last_;
    Block between_{};
    Index values_at_ = 0;
    Index codes_at_ = 0;
};

using Form = AlongChannels::Form;

}  // namespace

std::unique_ptr<Method> whole_windows(const ops::Problem& problem, Filter filter,
                                      const Planner& planner) {
    return std::make_unique<AlongChannels>(problem, std::move(filter), planner, Form::whole);
}

std::unique_ptr<Method> separated_windows(const ops::Problem& problem, Filter filter,
                                          const Planner& planner) {
    return std::make_unique<AlongChannels>(problem, std::move(filter), planner, Form::separated);
}

std::unique_ptr<Method> turned_windows(const ops::Problem& problem, Filter filter,
                                       const Planner& planner) {
    return std::make_unique<AlongChannels>(problem, std::move(filter), planner, Form::turned);
}

}  // namespace lanewise::cpu::windows
