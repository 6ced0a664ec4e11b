#include "cpu/convolution/winograd_shape.hpp"

#include "cpu/knob.hpp"

namespace lanewise::cpu {
namespace {

// An odd number of cache lines, so that rows or slots this far apart use all the sets of a cache.
Index spread(Index bytes) { return (ceil_div(bytes, cache_line) | 1) * cache_line; }

}  // namespace

WinogradShape::WinogradShape(const ops::ConvolutionProblem& problem, const Planner& planner,
                             int tile_size)
    : tile(tile_size),
      positions(Index{tile + 2} * (tile + 2)),
      tiles_high(ceil_div(problem.window.axes[1].output, tile)),
      tiles_wide(ceil_div(problem.window.axes[2].output, tile)),
      tiles(problem.batch * tiles_high * tiles_wide),
      gemm{Panels(planner.target(), *planner.target().atom(f32, f32), problem.group_inputs,
                  problem.group_outputs),
           Chunks(problem.group_inputs, knob("WCH", 384)), EpilogueSpec()} {
    constexpr Index most_columns = 1024;
    const jit::Target& target = planner.target();
    const Panels& panels = gemm.panels;
    limits.row_step = gemm.tile_rows(target, 0);
    limits.panels = std::min(panels.count(), most_columns / panels.width());
    limits.tasks_per_worker = 1;
    row_bytes = 4 * round_up(std::max(panels.k(), limits.panels * panels.width()), target.lanes);
    if (row_bytes % 2048 == 0) row_bytes = spread(row_bytes);

    const Index tile_bytes = (positions + 1) * row_bytes;
    const Index weight_bytes = positions * panels.bytes();
    const Index room = planner.caches().l2 * 85 / 100 - weight_bytes;
    weights_fit = room >= 2 * limits.row_step * tile_bytes;
    Index block = weights_fit ? std::min<Index>(room / tile_bytes, 48) : 96;
    if (knob("T", 0)) block = knob("T", 0);
    limits.rows =
        std::min(block / limits.row_step * limits.row_step, round_up(tiles, limits.row_step));
    slot_bytes = spread(limits.rows * row_bytes);

    const Index blocks = ceil_div(tiles, limits.rows);
    const double products =
        static_cast<double>(blocks * positions) * gemm.cycles(target, ceil_div(tiles, blocks));
    const double vectors = static_cast<double>(tiles * positions) *
                           static_cast<double>(ceil_div(panels.k(), target.lanes) +
                                               ceil_div(panels.n(), target.lanes));
    const double weights =
        static_cast<double>(weight_bytes) *
        (1 / target.core.memory_bandwidth +
         (weights_fit ? 0 : static_cast<double>(blocks - 1) / target.core.l3_bandwidth));
    cycles = static_cast<double>(problem.groups) * (overlapped(products, weights) + 8 * vectors);
}

}  // namespace lanewise::cpu
