#include "cpu/windows/method.hpp"

#include <cstring>
#include <utility>

#include "cpu/boxwise.hpp"

namespace lanewise::cpu::windows {
namespace {

// Runs a routine on the indices, as if they were dst.
class OnIndices final : public Routine {
public:
    explicit OnIndices(std::unique_ptr<Routine> inner) : inner_(std::move(inner)) {}

    void run(const Buffers& buffers, const Team& team) const override {
        inner_->run({.dst = buffers[Role::indices]}, team);
    }

    [[nodiscard]] std::string describe() const override { return inner_->describe(); }

private:
    std::unique_ptr<Routine> inner_;
};

}  // namespace

Method::Method(const ops::Problem& problem, Filter filter)
    : problem_(problem),
      filter_(std::move(filter)),
      src_(problem.src),
      dst_(problem.dst),
      images_(problem.dst.size(0)),
      channels_(problem.dst.size(1)),
      outputs_(filter_.outputs()) {
    if (const Tensor* indices = problem.extra(Role::indices)) indices_.emplace(*indices);
    if (const Tensor* src = problem.extra(Role::src)) forward_src_.emplace(*src);
    for (const Step& step : problem.epilogue) {
        if (has_operand(step.kind)) operands_.emplace_back(step.operand);
    }
}

void Method::join_rows() {
    for (const int axis : {1, 0}) {
        bool joins = true;
        for_each_image([&](const Image& image) {
            const Extents& strides = image.format().strides;
            joins &= strides[axis] == outputs_[2] * strides[2];
        });
        if (joins) outputs_[2] *= std::exchange(outputs_[axis], 1);
    }
}

void Method::set_tile(Index channels, const Extents& outputs, bool negate_rows) {
    tile_channels_ = channels;
    tile_ = outputs;
    tables_ = {filter_, outputs, negate_rows};
    scratch_bytes_ = tables_.bytes();
}

Part Method::inputs_of(const Task& task) const {
    const auto& [image, channels, region] = task.outputs;
    return {image, channels, tables_.turn_to(task.scratch, region)};
}

Index Method::reserve(Index bytes) {
    return std::exchange(scratch_bytes_, scratch_bytes_ + round_up(bytes, cache_line));
}

void Method::set_cycles(double of_a_task, const Planner& planner) {
    const auto bytes = [](const Tensor& tensor) {
        return static_cast<double>(tensor.elements() * bytes_of(tensor.type));
    };
    const double tasks = static_cast<double>(problem_.dst.elements()) /
                         (real(tile_images_ * tile_channels_) * volume(tile_));
    cycles_ = tasks * (of_a_task + 200) +
              (bytes(problem_.src) + bytes(problem_.dst)) / planner.target().core.l2_bandwidth;
}

void Method::run(const Buffers& buffers, const Team& team) const {
    const std::array sizes{tile_channels_, tile_[0], tile_[1], tile_[2]};
    const std::array totals{channels_, outputs_[0], outputs_[1], outputs_[2]};
    std::array<Index, 4> across{};
    Index tasks = ceil_div(images_, tile_images_);
    for (int i = 0; i < 4; ++i) tasks *= across[i] = ceil_div(totals[i], sizes[i]);

    team.for_each(tasks, team.workers_for(cycles_), [&](Index task, std::byte* scratch) {
        std::array<Interval, 4> parts;
        for (int i = 3; i >= 0; --i) {
            Index begin = 0;
            if (across[i] > 1) {
                begin = task % across[i] * sizes[i];
                task /= across[i];
            }
            parts[i] = {begin, std::min(begin + sizes[i], totals[i])};
        }
        if (clears_scratch_ && Tables::is_first_task(scratch)) {
            std::memset(scratch + tables_.bytes(), 0, scratch_bytes_ - tables_.bytes());
        }
        const Part part{task * tile_images_, parts[0], {parts[1], parts[2], parts[3]}};
        std::array<Block, max_operands> operands;
        for (std::size_t i = 0; i < operands_.size(); ++i) {
            operands[i] = operands_[i].at(buffers.operands[i], part);
        }
        compute({buffers, scratch, part, std::min(tile_images_, images_ - part.image),
                 std::span(operands).first(operands_.size())});
    });
}

bool has_images(const ops::Problem& problem) {
    return Image::fits(problem.src) && Image::fits(problem.dst) &&
           std::ranges::all_of(problem.extras, Image::fits, &ops::Extra::tensor) &&
           std::ranges::all_of(problem.epilogue, Image::fits, &Step::operand);
}

void unblock_space(ops::Problem& problem) {
    const auto unblock = [](Tensor& tensor) {
        if (!Image::fits(tensor)) tensor.layout = Layout::channels_last(tensor.shape());
    };
    unblock(problem.src);
    unblock(problem.dst);
    for (ops::Extra& extra : problem.extras) unblock(extra.tensor);
    for (Step& step : problem.epilogue) unblock(step.operand);
}

std::unique_ptr<Routine> finish(std::unique_ptr<Method> method, const ops::Problem& problem,
                                Planner& planner) {
    method->fetch_kernels(planner);
    if (method->pads()) return method;
    std::vector<std::unique_ptr<Routine>> routines;
    routines.push_back(std::move(method));
    for (const ops::Extra& extra : problem.extras) {
        if (!extra.written || extra.tensor.layout.is_strided()) continue;
        routines.push_back(std::make_unique<OnIndices>(in_sequence({}, extra.tensor, planner)));
    }
    return in_sequence(std::move(routines), problem.dst, planner);
}

}  // namespace lanewise::cpu::windows
