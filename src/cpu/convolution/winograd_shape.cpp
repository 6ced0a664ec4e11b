#include "cpu/convolution/winograd_shape.hpp"

namespace lanewise::cpu {
namespace {

// An odd number of cache lines, so that rows or slots this far apart use all the sets of a cache.
Index spread(Index bytes) { return (ceil_div(bytes, cache_line) | 1) * cache_line; }

double real(Index value) { return static_cast<double>(value); }

// How fast weights of this size come back for each further block. Other cores share the L3 cache.
double weights_bandwidth(const Planner& planner, Index bytes) {
    const jit::Core& core = planner.target().core;
    return bytes <= planner.caches().l3 / 8 ? core.l3_bandwidth : core.memory_bandwidth;
}

}  // namespace

WinogradShape::WinogradShape(const ops::ConvolutionProblem& problem, const Planner& planner,
                             int tile_size)
    : tile(tile_size),
      axes(can_transform(problem.window.axes[1]) ? 2 : 1),
      tile_height(axes == 2 ? tile : 1),
      patch_height(axes == 2 ? tile + 2 : 1),
      positions(Index{patch_height} * (tile + 2)),
      folded_taps(problem.window.taps() / (axes == 2 ? 9 : 3)),
      tiles_high(ceil_div(problem.window.axes[1].output, tile_height)),
      tiles_wide(ceil_div(problem.window.axes[2].output, tile)),
      tiles(problem.batch * problem.window.axes[0].output * tiles_high * tiles_wide),
      gemm{Panels(planner.target(), *planner.target().atom(f32, f32),
                  folded_taps * problem.group_inputs, problem.group_outputs),
           Chunks(folded_taps * problem.group_inputs, longest_chunk), EpilogueSpec()},
      input_vectors(folded_taps * ceil_div(problem.group_inputs, planner.target().lanes)) {
    choose_blocks(planner);
    cycles = real(problem.groups) * group_cycles(planner);
}

// A block should stay in the L2 cache. But each block reads all the weights, so unless they stay
// there too, it must have enough tiles to give them time to arrive.
void WinogradShape::choose_blocks(const Planner& planner) {
    constexpr Index most_columns = 1024;
    constexpr Index most_cached_tiles = 64;
    constexpr double usable_bandwidth = 0.45;

    const jit::Target& target = planner.target();
    const Panels& panels = gemm.panels;
    limits.row_step = gemm.tile_rows(target, 0);
    limits.panels = std::min(panels.count(), most_columns / panels.width());
    limits.tasks_per_worker = 1;
    row_bytes = 4 * std::max(input_vectors * target.lanes, limits.panels * panels.width());
    if (row_bytes % 2048 == 0) row_bytes = spread(row_bytes);

    const Index room = planner.caches().l2 - weight_bytes();
    Index block = std::min(room / ((positions + 1) * row_bytes), most_cached_tiles);
    weights_fit = block >= 4 * limits.row_step;
    if (!weights_fit) {
        const double appetite = real(target.vector_bytes()) * target.core.multiply_adds;
        const double supply = usable_bandwidth * weights_bandwidth(planner, weight_bytes());
        block = std::max(static_cast<Index>(appetite / supply), 4 * limits.row_step);
    }

    limits.rows = round_up(std::min(block, tiles), limits.row_step);
    slot_bytes = spread(limits.rows * row_bytes);
}

double WinogradShape::group_cycles(const Planner& planner) const {
    const jit::Target& target = planner.target();
    const jit::Core& core = target.core;
    const Index blocks = ceil_div(tiles, limits.rows);
    const Index block = ceil_div(tiles, blocks);
    const double products =
        real(positions) * real(tiles) / real(block) * gemm.cycles(target, block);
    const double again =
        weights_fit ? 0 : real(blocks - 1) / weights_bandwidth(planner, weight_bytes());
    const double weights = real(weight_bytes()) * (1 / core.memory_bandwidth + again);

    // The transforms overlap with nothing. For each vector of each position they compute, pass it
    // through L2 or beyond, and move their share of src or dst.
    const double vector_bytes = real(target.vector_bytes());
    const bool cached =
        positions * slot_bytes + (weights_fit ? weight_bytes() : 0) <= 2 * planner.caches().l2;
    const double per_vector =
        (tile + 4) * axes / 2.0 / core.multiply_adds +
        vector_bytes / (cached ? core.l2_bandwidth : 2 * core.l3_bandwidth) +
        vector_bytes / core.l3_bandwidth * tile * tile_height / real(positions);
    const Index passes = ceil_div(gemm.panels.count(), limits.panels);
    constexpr double call_cycles = 80;
    const double calls =
        call_cycles * (real(tiles) * real(passes * folded_taps + 1) + real(2 * blocks * positions));
    const Index vectors = passes * input_vectors + ceil_div(gemm.panels.n(), target.lanes);
    return overlapped(products, weights) + calls +
           real(tiles) * real(positions * vectors) * per_vector;
}

}  // namespace lanewise::cpu
