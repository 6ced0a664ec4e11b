#include "cpu/gemm/blocking.hpp"

namespace lanewise::cpu {
namespace {

// One of `parts` shares of [0, total), with its ends at multiples of `step`. The longer shares are
// spread evenly, so that any run of shares has its fair size.
Interval stepped_share(Index total, Index step, Index parts, Index part) {
    if (parts == 1) return {0, total};
    const Index steps = ceil_div(total, step);
    const auto start = [&](Index i) {
        return (i * (steps / parts) + i * (steps % parts) / parts) * step;
    };
    return {start(part), std::min(start(part + 1), total)};
}

// Whether the last round of tasks leaves the workers idle for a noticeable share of the time. Many
// workers would need very small tasks to do as well as a few.
bool is_uneven(Index tasks, int workers) {
    const Index idle = round_up(tasks, workers) - tasks;
    return idle * (workers <= 4 ? 50 : 8) > tasks;
}

}  // namespace

TaskGrid::TaskGrid(Index products, Index rows, Index panels, Limits limits, int workers)
    : products_(products),
      rows_(rows),
      panels_(panels),
      limits_(limits),
      row_blocks_(ceil_div(rows, limits.rows)),
      panel_blocks_(ceil_div(panels, limits.panels)) {
    if (workers == 1) return;

    const Index wanted = ceil_div(limits.tasks_per_worker * workers, products * row_blocks_);
    panel_blocks_ = std::clamp(wanted, panel_blocks_, ceil_div(panels, limits.panel_step));

    // Splitting the rows reads the weights again, so it goes only as far as balance demands.
    const Index most_row_blocks = ceil_div(rows, limits.row_step);
    while (row_blocks_ < most_row_blocks && is_uneven(count(), workers)) {
        ++row_blocks_;
    }
}

TaskGrid::Task TaskGrid::operator[](Index task) const {
    const Index block = task / panel_blocks_;
    return {block / row_blocks_,
            stepped_share(rows_, limits_.row_step, row_blocks_, block % row_blocks_),
            stepped_share(panels_, limits_.panel_step, panel_blocks_, task % panel_blocks_)};
}

Blocking::Blocking(const Planner& planner, const GemmShape& shape, Index rows, Index row_bytes,
                   Index preferred_rows) {
    // With fewer rows than this to a block, the weights cannot arrive as fast as they are used.
    constexpr Index fewest_rows = 96;
    constexpr Index most_rows = 1024;
    constexpr Index panels_on_a_chunk = 8;

    const jit::Target& target = planner.target();
    const Panels& panels = shape.panels;
    const Index budget = planner.caches().l2 / 2;
    const Index partial_bytes = shape.chunks.count() > 1 ? panels.row_bytes(0) : 0;
    weights_fit = panels.bytes() <= planner.caches().l2 / 3;

    // Either the block's rows stay in the cache whole while the panels pass, or only a chunk of
    // them does, beside the partial sums of several panels.
    Index block_rows = budget / std::max<Index>(row_bytes + partial_bytes, 1);
    Index passes_over_a = 1;
    if (block_rows < std::min(rows, fewest_rows)) {
        limits.panel_step = std::min(panels.count(), panels_on_a_chunk);
        passes_over_a = ceil_div(panels.count(), limits.panel_step);
        block_rows = budget / (shape.chunks.size() * bytes_of(panels.atom().a) +
                               limits.panel_step * partial_bytes);
    }
    block_rows = std::min(block_rows, weights_fit ? preferred_rows : most_rows);
    limits.row_step = shape.tile_rows(target, 0);
    limits.rows = round_up(std::clamp<Index>(block_rows, 1, rows), limits.row_step);
    limits.panels = panels.count();
    if (weights_fit) limits.tasks_per_worker = 1;

    const Index blocks = ceil_div(rows, limits.rows);
    const auto weight_bytes = static_cast<double>(panels.bytes());
    const double weights_again = weights_fit ? 0 : static_cast<double>(blocks - 1) * weight_bytes;
    const double activations =
        static_cast<double>(rows) * static_cast<double>(passes_over_a * row_bytes + 4 * panels.n());
    const Index block = std::min(rows, limits.rows);
    compute_cycles =
        shape.cycles(target, block) * static_cast<double>(rows) / static_cast<double>(block);
    memory_cycles = weight_bytes / target.core.memory_bandwidth +
                    (weights_again + activations) / target.core.l3_bandwidth;
}

}  // namespace lanewise::cpu
