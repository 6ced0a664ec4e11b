#include "cpu/matmul/gemv_scheme.hpp"

#include <bit>
#include <limits>
#include <numeric>

#include "cpu/gemm/products.hpp"
#include "cpu/matmul/strategies.hpp"

namespace lanewise::cpu {
namespace {

using ops::MatmulProblem;

constexpr int word_turn = 8;  // Whole lanes of any type.
constexpr int element_turn = 4;
constexpr Index float_run = 256;  // See cut_k.

Panels panels_of(const MatmulProblem& problem, const jit::Target& target) {
    const DataType type = problem.weights->type;
    jit::DotAtom atom{.b = type, .k = 32 / bits_of(type)};
    if (is_float(type)) atom = *target.atom(problem.src.type, type);
    return {target, atom, problem.k, problem.n};
}

GemvScheme::Part part_of(const MatmulProblem& problem, Role role) {
    const Tensor* tensor = problem.extra(role);
    const Index all = std::max<Index>(problem.k, 1);
    if (tensor == nullptr || (role == Role::weights_scales && !problem.has_groups(role))) {
        return {.group = all};
    }
    const int k_dim = problem.weights_k_dim();
    const bool repeated = !problem.has_n() || tensor->layout.stride(-1) == 0;
    return {.tensor = tensor,
            .group = all / std::max<Index>(tensor->size(k_dim), 1),
            .group_stride = stride_of(*tensor, k_dim),
            .column_bits = repeated ? 0 : bits_of(tensor->type)};
}

std::optional<Gemv::Part> kernel_part(const GemvScheme::Part& part) {
    if (part.tensor == nullptr) return {};
    return Gemv::Part{part.tensor->type, part.column_bits == 0};
}

// What every group's length is a multiple of; 0 if K is one group.
Index group_granule(const GemvScheme& scheme) {
    const Index granule = std::gcd(scheme.scales.group, scheme.zero_points.group);
    return granule >= scheme.panels.k() ? 0 : granule;
}

Index power_of_two_below(Index limit) {
    return static_cast<Index>(
        std::bit_floor(static_cast<std::uint64_t>(std::max<Index>(limit, 1))));
}

struct Choice {
    Gemv tile;
    double cycles = std::numeric_limits<double>::infinity();  // As GemvScheme::step_cycles_.
};

// The cheapest shape for `tile`. Its width divides the panel's.
Choice best_shape(const jit::Target& target, Gemv tile, Index rows, Index width, int most_sets) {
    Choice best;
    for (Index columns = width; columns > 0; columns -= target.lanes) {
        if (width % columns != 0) continue;
        tile.columns = static_cast<int>(columns);
        for (tile.sets = 1; tile.sets <= most_sets; tile.sets *= 2) {
            tile.rows = static_cast<int>(std::min(rows, GemvScheme::few_rows));
            while (tile.rows > 1 && tile.registers(target) > target.vector_registers) --tile.rows;
            const Index tiles = ceil_div(rows, tile.rows);
            tile.rows = static_cast<int>(ceil_div(rows, tiles));
            const bool spills = tile.registers(target) > target.vector_registers;
            const double cycles = static_cast<double>(tiles * target.lanes) * tile.cycles(target) /
                                  static_cast<double>(columns) * (spills ? 2 : 1);
            if (cycles < 0.999 * best.cycles) best = {tile, cycles};
        }
    }
    return best;
}

bool has_large_plain_weights(const MatmulProblem& problem, const Planner& planner) {
    return !problem.constant_weights &&
           bytes_for(problem.k * problem.n, problem.weights->type) > planner.caches().l2;
}

}  // namespace

bool needs_gemv(const MatmulProblem& problem, const Planner& planner) {
    return problem.is_weight_only() || (problem.independent_rows && !problem.is_integer() &&
                                        has_large_plain_weights(problem, planner) &&
                                        !rounds_to_bf16(problem, planner.target()));
}

Offer GemvScheme::offer(const MatmulProblem& problem, const Planner& planner) {
    // Gemm takes more rows, unless they are too few to pay for its packing.
    constexpr Index rows_worth_packing = 64;
    const bool required = needs_gemv(problem, planner);
    if (!required && problem.independent_rows && !problem.is_integer())
        return decline("independent rows must get the same strategy, however many");
    if (problem.extra(Role::src_zero_points) != nullptr) return decline("src has zero points");
    if (rounds_to_bf16(problem, planner.target()) && !required)
        return decline("the weights are rounded as they are packed");

    const GemvScheme scheme(problem, planner);
    const bool streams = has_large_plain_weights(problem, planner) &&
                         (scheme.plain != Plain::by_columns || problem.is_integer());
    const Index most_rows = streams ? rows_worth_packing : few_rows;
    if (!required && scheme.rows.extent > most_rows) return decline("there are too many rows");
    return {.cycles = scheme.cycles, .weights_format = weights_format(problem, scheme.panels)};
}

GemvScheme::GemvScheme(const MatmulProblem& problem, const Planner& planner)
    : panels(panels_of(problem, planner.target())),
      strides(problem, *problem.weights),
      scales(part_of(problem, Role::weights_scales)),
      zero_points(part_of(problem, Role::weights_zero_points)),
      loops(product_loops(problem, panels, {scales.tensor, zero_points.tensor})),
      rows(Products::take_rows(loops)) {
    choose_tile(problem, planner);
    cut_k(problem, planner);
    cut_tasks(planner.caches());
    estimate(problem, planner);
}

void GemvScheme::choose_tile(const MatmulProblem& problem, const Planner& planner) {
    const jit::Target& target = planner.target();
    const Index granule = group_granule(*this);
    const int depth = panels.atom().k;
    Gemv direct{.type = problem.weights->type,
                .depth = depth,
                .scales = kernel_part(scales),
                .zero_points = kernel_part(zero_points),
                .exact = problem.is_integer(),
                .turn = std::max(depth, element_turn)};
    if (direct.exact || (problem.quantize_rows && granule % ReadRows::granule(target.lanes) == 0)) {
        direct.integers =
            IntegerProduct::choose(target, direct.exact ? problem.src.type : s8, direct.type);
        direct.turn = word_turn;
        if (direct.exact && bits_of(direct.type) == 8 && !direct.needs_row_sums() &&
            strides.k == 1 && strides.n != 1 && problem.k % 4 == 0 && !problem.constant_weights) {
            plain = Plain::by_columns;
        }
    } else if (strides.n == 1) {
        plain = Plain::by_rows;
    } else if (strides.k == 1 && !problem.is_weight_only() && !problem.constant_weights) {
        plain = Plain::by_columns;
    }

    const int most_sets = direct.integers || problem.independent_rows ? 1 : element_turn;
    Choice choice = best_shape(target, direct, rows.extent, panels.width(), most_sets);
    if (plain == Plain::by_columns) {
        const int spare = direct.integers ? 4 + direct.integers->atom.temporaries : 4;
        const int fit = (target.vector_registers - spare) / Dots::together - 1;
        dots_rows = static_cast<int>(even_part(rows.extent, fit));
    }
    if (plain == Plain::by_columns && !direct.integers) {
        direct.depth = 1;
        choice = best_shape(target, direct, rows.extent, Dots::together * target.lanes, 1);
        choice.tile = {.rows = 1,
                       .columns = target.lanes,
                       .sets = target.lanes,
                       .type = direct.type,
                       .depth = depth,
                       .turn = target.lanes};
    } else if (problem.is_weight_only() && !direct.integers) {
        // Groups that end inside a lane need a loop that can stop after any element.
        const bool aligned = granule % word_turn == 0;
        Gemv floats{.turn = aligned ? element_turn : 1};
        if (!aligned) std::swap(floats.zero_points, direct.zero_points);

        // Scaling the weights as they are unpacked spares the sums, but gives other bits.
        if (!aligned || problem.independent_rows) std::swap(floats.scales, direct.scales);
        Choice unpacked = best_shape(target, floats, rows.extent, panels.width(), 1);
        const double round_trip =
            2 * static_cast<double>(target.vector_bytes()) / target.core.l2_bandwidth;
        unpacked.cycles += round_trip;
        if (!aligned || unpacked.cycles < choice.cycles) {
            choice = unpacked;
            unpack = direct;
        }
    }
    tile = choice.tile;
    step_cycles_ = choice.cycles;
}

void GemvScheme::cut_k(const MatmulProblem& problem, const Planner& planner) {
    // With the chunks' own levels, these keep every sequence of additions within the error bound.
    constexpr Index runs_in_a_chunk = 64;
    constexpr Index integer_run = 1024;
    constexpr Index short_run = 32;  // The rows of a plain matrix that the hardware can follow.

    const Caches& caches = planner.caches();

    // A piece of a tile's rows stays in L1, and one of a panel is fetched into L2 ahead. Plain
    // columns stream the better, the less they are cut.
    const Index tile_bytes = std::max(tile.rows, dots_rows) * (tile.integers ? 1 : bytes_of(f32));
    const Index in_l1 = power_of_two_below(caches.l1 / 2 / tile_bytes);
    const Index panel_bytes = panels.width() * bits_of(problem.weights->type) / 8;
    const bool cuts_columns = strides.n != 1 && !problem.constant_weights;
    const Index in_l2 = power_of_two_below(caches.l2 / (cuts_columns ? 8 : 16) / panel_bytes);

    // With independent rows, neither the tile nor `unpack` may have a say in the runs.
    const bool fixed = problem.independent_rows;
    longest_run = tile.integers ? integer_run : float_run;
    if (plain == Plain::by_columns && tile.integers) {
        longest_run = std::max(in_l1, integer_run);
    } else if (plain == Plain::by_columns) {
        longest_run = fixed ? 4 * float_run : std::clamp(in_l1, float_run, float_run * tile.sets);
    } else if (strides.n == 1 && !problem.constant_weights && panels.count() > 2 &&
               !(fixed ? problem.is_weight_only() : unpack.has_value())) {
        longest_run = std::max<Index>(short_run, ReadRows::granule(planner.target().lanes));
    }
    packed_piece = unpack ? longest_run : std::max(std::min(in_l1, in_l2), longest_run);
    plain_piece = plain == Plain::by_columns || strides.n == 1 ? longest_run : packed_piece;

    const Index granule = group_granule(*this);
    const Index shortest_run =
        granule == 0 ? longest_run : std::min({scales.group, zero_points.group, longest_run});
    chunks = Chunks(problem.k, std::max(runs_in_a_chunk * shortest_run, longest_run), longest_run);

    tile.src.capacity = packed_piece;
    const bool is_large = unpack ? panels.width() * bytes_of(f32) * packed_piece > caches.l1 / 2
                                 : plain != Plain::by_columns && panels.bytes() > caches.l2;
    tile.lead = is_large ? 16 * cache_line : 0;

    // One tile uses each line once, so it gains nothing by a stop in L2. The first of the
    // panels is left out.
    fetches_next_panel = plain == Plain::by_rows && !problem.is_weight_only() &&
                         longest_run < float_run && rows.extent <= tile.rows &&
                         tile.columns == panels.width() && panel_bytes >= 2 * cache_line &&
                         panels.count() >= 8;
}

void GemvScheme::cut_tasks(const Caches& caches) {
    // A block of many rows pays for unpacking the weights, and many panels for copying the rows.
    constexpr Index bytes_for_a_row = 5 << 10;
    constexpr Index fewest_panels = 8;
    constexpr Index most_panels = 64;

    // Blocks must hold whole tiles of either kind.
    const Index height = std::lcm(tile.rows, std::max(dots_rows, 1));
    const Index blocks = ceil_div(rows.extent, std::max(caches.l2 / bytes_for_a_row, few_rows));
    limits.rows = round_up(ceil_div(rows.extent, blocks), height);
    limits.row_step = rows.extent <= few_rows ? limits.rows : height;
    limits.panels = caches.l2 / 4 / (limits.rows * panels.sum_bytes(0));
    limits.panels = std::min(std::clamp(limits.panels, fewest_panels, most_panels), panels.count());

    // Plain rows stream the better, the less they are cut.
    limits.tasks_per_worker = plain == Plain::by_rows && longest_run < float_run ? 1 : 2;
}

void GemvScheme::estimate(const MatmulProblem& problem, const Planner& planner) {
    constexpr double task_overhead = 250;
    constexpr double call_overhead = 50;
    const jit::Target& target = planner.target();
    const jit::Core& core = target.core;
    const auto vectors = static_cast<double>(ceil_div(problem.n, target.lanes));
    const auto bytes = static_cast<double>(panels.bytes());
    const auto runs = static_cast<double>(ceil_div(problem.k, longest_run) + 1);
    const double sum_ends = plain == Plain::by_columns ? 2.0 * target.lanes : 2;

    double compute = std::max(vectors * static_cast<double>(problem.k) * step_cycles_,
                              bytes / core.l2_bandwidth);
    compute += runs * (vectors * static_cast<double>(rows.extent) * sum_ends +
                       static_cast<double>(panels.count()) * call_overhead);
    if (plain == Plain::by_pieces && !problem.constant_weights) {
        compute += bytes / static_cast<double>(target.lanes);
    }

    compute_cycles = real(loops.iterations()) * (task_overhead + compute);

    // Where the arithmetic takes nearly as long, one stream disturbs it less.
    const double memory = bytes / core.memory_bandwidth;
    if (2 * compute < memory) streams = 4;

    const double activations =
        real(rows.extent) * real(problem.k + problem.n) * real(bytes_of(problem.src.type));

    // As measured beside Gemm, whose model this otherwise follows.
    double pace = panels.bytes() > planner.caches().l3 / 4 && !tile.exact ? 0.88 : 1.1;

    // Small plain weights tend to be in the cache, so that there is no wait to hide the rows
    // behind.
    if (!problem.constant_weights && panels.bytes() <= planner.caches().l2)
        pace += real(std::min(rows.extent, few_rows)) / 32;
    cycles = pace * static_cast<double>(loops.iterations()) *
             (task_overhead + overlapped(compute, memory + activations / core.l3_bandwidth));
}

}  // namespace lanewise::cpu
