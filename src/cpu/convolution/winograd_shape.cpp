#include "cpu/convolution/winograd_shape.hpp"

#include "cpu/convolution/images.hpp"

namespace lanewise::cpu {
namespace {

// How fast weights of this size come back for each further block. Other cores share the L3 cache.
double weights_bandwidth(const Planner& planner, Index bytes) {
    const jit::Core& core = planner.target().core;
    return bytes <= planner.caches().l3 / 8 ? core.l3_bandwidth : core.memory_bandwidth;
}

bool has_dense_lines(const ops::ConvolutionProblem& problem) {
    return problem.groups == 1 &&
           problem.src.layout.stride(problem.src.rank() - 1) == problem.group_inputs;
}

// The transforms magnify the rounding errors of the sums, so their chunks are shorter.
Index longest_chunk(const WinogradTile& tile) { return tile.positions() > 36 ? 128 : 256; }

}  // namespace

FilterPieces::FilterPieces(const ops::WindowAxis& axis, int size) : runs(axis.taps) {
    // Each piece has a transformed copy of src.
    constexpr Index most_pieces = 32;
    if (axis.dilation != 1 || axis.stride > most_pieces) return;

    // Of equally good lengths it takes the shortest, which has the fewest sums to transform back.
    const auto products = [](Index pieces, WinogradAxis each) {
        return real(pieces) * each.size() / each.outputs;
    };
    const Index longest_phase = ceil_div(axis.taps, axis.stride);
    for (int taps = 2; taps < size; ++taps) {
        const WinogradAxis each{size + 1 - taps, taps};
        const Index needed = ceil_div(longest_phase, taps);
        if (needed <= most_pieces / axis.stride &&
            products(needed * axis.stride, each) < products(count(), transform)) {
            transform = each;
            phases = axis.stride;
            runs = needed;
        }
    }
}

bool WinogradShape::can_transform(const ops::Window& window, PatchSize patch) {
    return FilterPieces(window.axes[2], patch.width).is_transformed() ||
           FilterPieces(window.axes[1], patch.width).is_transformed();
}

WinogradShape::WinogradShape(const ops::ConvolutionProblem& problem, const Planner& planner,
                             PatchSize patch)
    : planes(problem.window.axes[0].taps),
      columns(problem.window.axes[2], patch.width),
      rows(problem.window.axes[1], columns.is_transformed() ? patch.height : patch.width),
      tile{rows.transform, columns.transform},
      positions(tile.positions()),
      pieces(planes * rows.count() * columns.count()),
      joined_phases(has_dense_lines(problem) ? columns.phases : 1),
      tiles_high(ceil_div(problem.window.axes[1].output, tile.height.outputs)),
      tiles_wide(ceil_div(problem.window.axes[2].output, tile.width.outputs)),
      tiles(problem.batch * problem.window.axes[0].output * tiles_high * tiles_wide),
      gemm{Panels(planner.target(), *planner.target().atom(f32, f32), pieces * problem.group_inputs,
                  problem.group_outputs),
           Chunks(pieces * problem.group_inputs, longest_chunk(tile)), EpilogueSpec()},
      input_vectors(pieces * ceil_div(problem.group_inputs, planner.target().lanes)) {
    choose_blocks(planner);

    // The transforms' arithmetic hides about half of the wait for src and dst.
    cycles = real(problem.groups) * group_cycles(problem, planner) +
             0.5 * real(image_bytes(problem)) / planner.target().core.l3_bandwidth;

    // They include the stores, but not the steps before them.
    const int lanes = planner.target().lanes;
    const double steps = EpilogueSpec(f32, problem, 1).cycles(lanes) - EpilogueSpec().cycles(lanes);
    cycles += steps * real(problem.dst.elements()) / lanes;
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
    if (row_bytes % 2048 == 0) row_bytes = odd_lines(row_bytes);

    const Index room = planner.caches().l2 - weight_bytes();
    Index block = std::min(room / ((positions + 1) * row_bytes), most_cached_tiles);
    weights_fit = block >= 4 * limits.row_step;
    if (!weights_fit) {
        const double appetite = real(target.vector_bytes()) * target.core.multiply_adds;
        const double supply = usable_bandwidth * weights_bandwidth(planner, weight_bytes());
        block = std::max(static_cast<Index>(appetite / supply), 4 * limits.row_step);
    }

    limits.rows = round_up(std::min(block, tiles), limits.row_step);
    slot_bytes = odd_lines(limits.rows * row_bytes);
}

double WinogradShape::group_cycles(const ops::ConvolutionProblem& problem,
                                   const Planner& planner) const {
    const jit::Target& target = planner.target();
    const jit::Core& core = target.core;
    const Index blocks = ceil_div(tiles, limits.rows);
    const Index block = ceil_div(tiles, blocks);
    const double products =
        real(positions) * real(tiles) / real(block) * gemm.cycles(target, block);
    const double again =
        weights_fit ? 0 : real(blocks - 1) / weights_bandwidth(planner, weight_bytes());

    // Small weights belong to small networks, which stay in L3, and are prefetched at twice the
    // rate of a plain stream.
    const Index near = std::min(weight_bytes(), planner.caches().l2 / problem.groups);
    const double weights = real(near) / (2 * core.l3_bandwidth) +
                           real(weight_bytes() - near) / core.memory_bandwidth +
                           real(weight_bytes()) * again;

    // The transforms overlap with nothing. They compute each vector of each position, and pass it
    // through L2 or beyond.
    const Index l2 = planner.caches().l2;
    const bool cached =
        weights_fit || positions * slot_bytes + std::min(weight_bytes(), l2 / 2) <= l2;
    const auto operations = [](WinogradAxis axis) {
        return axis.size() == 1 ? 0 : axis.size() / 2.0;
    };
    const double per_vector =
        (operations(tile.height) + operations(tile.width)) / core.multiply_adds +
        real(target.vector_bytes()) / (cached ? core.l2_bandwidth : 2 * core.l3_bandwidth);
    const Index passes = ceil_div(gemm.panels.count(), limits.panels);
    const Index patches = passes * pieces / joined_phases;
    constexpr double call_cycles = 80;
    const double calls =
        call_cycles * (real(tiles) * real(patches + 1) + real(2 * blocks * positions));
    const Index vectors = patches * ceil_div(joined_phases * problem.group_inputs, target.lanes) +
                          ceil_div(gemm.panels.n(), target.lanes);
    return overlapped(products, weights) + calls +
           real(tiles) * real(positions) * real(vectors) * per_vector;
}

}  // namespace lanewise::cpu
