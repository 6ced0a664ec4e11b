#include "cpu/transposed/gaps.hpp"

#include <cstring>

namespace lanewise::cpu {
namespace {

// The pixels of a line that one task takes.
constexpr Index longest_piece = 1024;

}  // namespace

Gaps::Gaps(const ops::TransposedProblem& problem, const Phases& phases, Planner& planner)
    : problem_(problem), phases_(phases), cycles_(cycles(problem, phases, planner)) {
    for (const Tensor* tensor : epilogue_tensors(problem)) {
        views_.push_back(ops::image_strides(tensor->layout, tensor->type));
    }
    if (problem.epilogue.empty()) return;
    const jit::Target& target = planner.target();
    const Panels panels(target, *target.atom(f32, f32), 0, problem.dst.size(1));
    empty_sums_.emplace(planner, GemmShape{panels, Chunks(0), EpilogueSpec(f32, problem, 1)},
                        longest_piece, 1);
}

double Gaps::cycles(const ops::TransposedProblem& problem, const Phases& phases,
                    const Planner& planner) {
    Index residues = 1;
    Index reached = 1;
    for (int axis = 0; axis < 3; ++axis) {
        residues *= std::min(problem.window.axes[axis].stride, problem.window.axes[axis].input);
        reached *= std::ssize(phases.reached[axis]);
    }
    const double share = static_cast<double>(residues - reached) / static_cast<double>(residues);
    return share * static_cast<double>(problem.dst.elements() * bytes_of(problem.dst.type)) /
           planner.target().core.memory_bandwidth;
}

bool Gaps::is_reached(int axis, Index position) const {
    return std::ranges::binary_search(phases_.reached[axis],
                                      position % problem_.window.axes[axis].stride);
}

void Gaps::fill(const Buffers& buffers, const Team& team) const {
    const Index depth = problem_.window.axes[0].input;
    const Index height = problem_.window.axes[1].input;
    const Index width = problem_.window.axes[2].input;
    const Index stride = problem_.window.axes[2].stride;
    const Index pieces = ceil_div(width, longest_piece);
    const Index tasks = problem_.batch * depth * height * pieces;
    team.for_each(tasks, team.workers_for(cycles_), [&](Index task, std::byte* scratch) {
        const Index line = task / pieces;
        const Index image = line / height / depth;
        const Index z = line / height % depth;
        const Index y = line % height;
        const Interval piece = share(width, pieces, task % pieces);
        if (!is_reached(0, z) || !is_reached(1, y)) {
            write(buffers, {image, {z, y, piece.begin}, 1, piece.size()}, scratch);
            return;
        }
        const Index step = std::min(stride, piece.size());
        for (Index x = piece.begin; x < piece.begin + step; ++x) {
            if (is_reached(2, x)) continue;
            write(buffers, {image, {z, y, x}, step, ceil_div(piece.end - x, step)}, scratch);
        }
    });
}

void Gaps::write(const Buffers& buffers, const Pixels& pixels, std::byte* scratch) const {
    const auto offset_in = [&](const ops::ImageStrides& view) {
        return pixels.image * view.batch + offset_of(pixels.first, view);
    };
    if (empty_sums_) {
        Views views;
        for (int i = 0; i < std::ssize(views_); ++i) {
            views[i] = {buffers.view(i) + offset_in(views_[i]), views_[i].channel,
                        pixels.step * views_[i].space[2], 0};
        }
        empty_sums_->multiply(StridedRows(scratch, 0, pixels.count, sizeof(float)),
                              {.panels = {0, empty_sums_->panels().count()},
                               .weights = scratch,
                               .views = views.data()},
                              scratch);
        return;
    }

    std::byte* first = buffers.dst + offset_in(views_[0]);
    const Index bytes = problem_.dst.size(1) * bytes_of(problem_.dst.type);
    const Index step = pixels.step * views_[0].space[2];
    if (step == bytes) {
        std::memset(first, 0, pixels.count * bytes);
        return;
    }
    for (Index i = 0; i < pixels.count; ++i) std::memset(first + i * step, 0, bytes);
}

}  // namespace lanewise::cpu
