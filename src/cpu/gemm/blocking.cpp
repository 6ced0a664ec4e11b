#include "cpu/gemm/blocking.hpp"

#include <utility>

#include "cpu/fair_share.hpp"

namespace lanewise::cpu {
namespace {

// One of `parts` fair shares of [0, total), with its ends at multiples of `step`.
Interval stepped_share(Index total, Index step, Index parts, Index part) {
    if (parts == 1) return {0, total};
    const Interval steps = fair_share(ceil_div(total, step), parts, part);
    return {steps.begin * step, std::min(steps.end * step, total)};
}

// How much of `parts` shares, each as long as the longest, `total` fills.
double evenness(Index total, Index parts) {
    return static_cast<double>(total) / static_cast<double>(round_up(total, parts));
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

    const Index steps = ceil_div(rows, limits.row_step);
    if (limits.is_tall && steps >= Index{8} * workers)
        row_blocks_ = std::max(row_blocks_, ceil_div(workers, products));

    // Splitting the panels is cheap, as long as the parts are about equal.
    if (products * row_blocks_ * ceil_div(panels, limits.panel_step) < workers) {
        limits_.panel_step = 1;
    }
    const Index groups = ceil_div(panels, limits_.panel_step);
    const Index wanted = ceil_div(limits.tasks_per_worker * workers, products * row_blocks_);
    panel_blocks_ = std::clamp(wanted, panel_blocks_, groups);
    while (evenness(groups, panel_blocks_) < 0.9) ++panel_blocks_;

    // Splitting the rows reads the weights again, so it goes only as far as balance demands. A few
    // workers each get a fair mix of longer and shorter blocks; many wait for the longest.
    const auto is_balanced = [&] {
        const double rounds = evenness(count(), workers);
        if (workers <= 4) return rounds >= 0.98;
        return count() >= Index{8} * workers || rounds * evenness(steps, row_blocks_) >= 0.85;
    };
    while (row_blocks_ < steps && !is_balanced()) ++row_blocks_;
}

TaskGrid::Task TaskGrid::operator[](Index task) const {
    // A division of 64 bits can take as long as a small task's arithmetic.
    const auto take_digit = [&](Index radix) {
        return radix == 1 ? 0 : std::exchange(task, task / radix) % radix;
    };
    const Index panel_block = take_digit(panel_blocks_);
    const Index row_block = take_digit(row_blocks_);
    return {task, stepped_share(rows_, limits_.row_step, row_blocks_, row_block),
            stepped_share(panels_, limits_.panel_step, panel_blocks_, panel_block)};
}

Blocking::Blocking(const Planner& planner, const GemmShape& shape, Index rows, Index row_bytes,
                   Index preferred_rows) {
    // With fewer rows than this to a block, the weights cannot arrive as fast as they are used.
    constexpr Index fewest_rows = 96;
    constexpr Index most_rows = 1024;
    constexpr Index panels_on_a_chunk = 8;
    constexpr double cycles_to_transpose = 10;  // One vector.

    const jit::Target& target = planner.target();
    const Panels& panels = shape.panels;
    const Index budget = planner.caches().l2 / 2;
    const Index partial_bytes = shape.chunks.count() > 1 ? panels.sum_bytes(0) : 0;
    weights_fit = panels.bytes() <= planner.caches().l2 / 3;

    // Either the block's rows stay in the cache whole while the panels pass, or only a chunk of
    // them does, beside the partial sums of several panels.
    Index block_rows = budget / std::max<Index>(row_bytes + partial_bytes, 1);
    Index passes_over_a = 1;
    if (block_rows < std::min(rows, fewest_rows) || shape.copied_a) {
        limits.panel_step = even_part(panels.count(), panels_on_a_chunk);
        passes_over_a = ceil_div(panels.count(), limits.panel_step);
        block_rows = budget / (shape.chunks.size() * bytes_of(panels.atom().a) +
                               limits.panel_step * partial_bytes);
        if (shape.copied_a && shape.chunks.count() == 1) passes_over_a = 1;
    }
    if (shape.wide.panels > 1) limits.panel_step = shape.wide.panels;
    block_rows = std::min(block_rows, weights_fit ? preferred_rows : most_rows);
    if (shape.packs_weights && 3 * rows <= 4 * block_rows) block_rows = rows;
    limits.row_step = shape.tile_rows(target, 0);
    limits.rows = round_up(std::clamp<Index>(block_rows, 1, rows), limits.row_step);
    limits.panels = panels.count();
    if (weights_fit) limits.tasks_per_worker = 1;
    limits.is_tall = weights_fit && rows >= 2 * panels.k() &&
                     (!shape.packs_weights || 2 * panels.bytes() <= planner.caches().l1);

    const Index blocks = ceil_div(rows, limits.rows);
    const auto weight_bytes = static_cast<double>(panels.bytes());
    const double weights_again = weights_fit ? 0 : static_cast<double>(blocks - 1) * weight_bytes;
    const double activations =
        static_cast<double>(rows) *
        static_cast<double>(passes_over_a * row_bytes + bytes_of(panels.atom().a) * panels.n());
    const Index block = std::min(rows, limits.rows);
    compute_cycles =
        shape.cycles(target, block) * static_cast<double>(rows) / static_cast<double>(block);
    if (shape.copied_a) {
        const double vectors = real(passes_over_a * rows) * real(panels.k()) / target.lanes;
        compute_cycles += vectors * cycles_to_transpose;
    }
    const double streams_gain = shape.wide.has_all_rows ? 1.4 : 1;
    memory_cycles = weight_bytes / (streams_gain * target.core.memory_bandwidth) +
                    (weights_again + activations) / target.core.l3_bandwidth;
}

}  // namespace lanewise::cpu
