#include <cmath>
#include <limits>

#include "cpu/kernels/stencil.hpp"

// Which problems a Stencil takes, how it cuts an axis into tiles, and what they cost.
namespace lanewise::cpu {
namespace {

using jit::Core;
using jit::Target;

constexpr Index most_runs = 128;

// For the sums of one pixel.
double fold_cycles(const Stencil& spec, int lanes) {
    if (spec.spreads) return 0;
    const Index width = std::min<Index>(spec.inputs, lanes);
    if (!spec.folds_in_registers(spec.groups, lanes)) {
        return spec.outputs * static_cast<double>(spec.groups + 2 * width + 2);
    }
    const auto bits = [](Index n) { return std::ceil(std::log2(static_cast<double>(n))); };
    if (spec.groups == 1)
        return 3 * (spec.outputs - 1 + std::max(bits(width) - bits(spec.outputs), 0.0));
    const Index zipped = spec.outputs / width;
    return static_cast<double>(zipped) *
           (2 * static_cast<double>(width - 1) + bits(zipped) * bits(lanes / width));
}

// Which atom multiplies bytes may depend on their values.
double dot_operations(const Target& target, const Stencil& spec) {
    if (!spec.atom) return 1;
    return (spec.atom->operations + target.atom(spec.atom->a, spec.atom->b)->operations) / 2.0;
}

double tile_cycles(const Target& target, const Stencil& spec, double rows, Index passes) {
    constexpr double tile_overhead = 45;
    constexpr double turn_cycles = 3;
    constexpr double issue_width = 4;
    const Core& core = target.core;
    const auto taps = static_cast<double>(spec.taps);
    const auto pieces = static_cast<double>(ceil_div(spec.taps, spec.held_taps));
    const double reach = (rows - 1) * static_cast<double>(spec.stride) + 1;
    const double positions = std::min(
        rows * taps, pieces * reach + (taps - pieces) * static_cast<double>(spec.dilation));
    const double products = rows * taps * spec.sums(target.lanes) * dot_operations(target, spec);
    const double loads = positions * (spec.planar ? 2 : 1) + taps * spec.sums(target.lanes);

    // The inputs of a spread vector share its fetch and its conversion.
    const auto uses =
        static_cast<double>(spec.spreads ? std::min<Index>(spec.inputs, target.lanes) : 1);
    const double from_l2 =
        spec.planar
            ? 0
            : positions / pieces / uses * static_cast<double>(target.lanes * bytes_of(spec.type));
    const double conversions =
        positions / uses *
            ((spec.type == f32 ? 0 : 2) + (spec.src_zero_points ? 1 : 0) + (spec.spreads ? 2 : 0)) +
        (spec.spreads && spec.groups > 1 ? positions : 0);
    const double pass = std::max({(products + conversions) / core.multiply_adds, loads / core.loads,
                                  (products + loads + 8) / issue_width, taps * core.latency,
                                  from_l2 / core.l2_bandwidth});
    const auto vectors =
        static_cast<double>(ceil_div(Index{spec.groups} * spec.outputs, target.lanes));
    return tile_overhead + static_cast<double>(passes) * (pass + (spec.spreads ? turn_cycles : 0)) +
           rows * (fold_cycles(spec, target.lanes) + vectors * spec.epilogue.cycles(target.lanes));
}

}  // namespace

Index overhang(const ops::WindowAxis& axis) {
    return std::max({axis.input_at(axis.output - 1, axis.taps - 1) + 1 - axis.input,
                     axis.padding_end, Index{0}});
}

bool Stencil::folds_in_registers(int block_groups, int lanes) const {
    if (block_groups == 1) return outputs <= lanes;
    return std::has_single_bit(static_cast<unsigned>(outputs)) && outputs % inputs == 0;
}

const char* Stencil::refusal(const ops::ConvolutionProblem& problem, bool spreads, bool has_atom) {
    constexpr Index far = 1 << 16;
    if (problem.src.elements() == 0 || problem.dst.elements() == 0) return "an image is empty";
    // Unless they are spread, each lane takes a quarter of a wide group's channels at most.
    if (problem.window.taps() * ceil_div(problem.group_inputs, spreads ? 1 : 4) >
        most_runs * longest_run) {
        return "the sums are too long";
    }
    if (!is_float(problem.src.type) && !has_atom) {
        const bool wide = problem.weights->type == u8 || problem.weights_zero_points;
        const Index largest_product = Index{255} * (wide ? 255 : 128);
        if (problem.window.taps() * problem.group_inputs > (Index{1} << 24) / largest_product) {
            return "its sums would not be exact";
        }
        if (problem.weights_zero_points && problem.weights_zero_points->stride != 0 &&
            problem.group_inputs * problem.group_outputs > 1) {
            return "the weights' zero points vary within a vector's groups";
        }
    }
    for (const ops::WindowAxis& axis : problem.window.axes) {
        if (std::max({axis.stride, axis.dilation, std::abs(axis.padding), axis.padding_end}) >
            far) {
            return "a stride, dilation or padding is vast";
        }
    }
    return nullptr;
}

// Others hold an input, what its conversion needs, a mask, a permutation or the zero points.
int Stencil::free_registers(const Target& target) const {
    const int converting = atom ? atom->temporaries : type == f8_e4m3 ? 3 : 0;
    return target.vector_registers - 1 - converting - (planar || (spreads && groups > 1) ? 1 : 0) -
           (src_zero_points ? 1 : 0) - (weights_zero_points ? 1 : 0);
}

double Stencil::fit(const Target& target, const ops::WindowAxis& axis, Index segments,
                    Index most_rows) {
    constexpr Index most_products = 2048;  // Of a pass, for the size of the code.
    const Index passes = segments * passes_per_segment(target.lanes);
    taps = axis.taps;
    stride = axis.stride;
    dilation = axis.dilation;
    blocked_sums = !atom && passes * taps > longest_run;

    const int slots = std::max(free_registers(target) / sums(target.lanes), 2);
    const Index within_code =
        loops_over_taps() ? most_rows : most_products / (taps * sums(target.lanes));
    Index tallest = std::min({most_rows, axis.output, Index{slots - 1}, within_code});

    // A kernel has up to four copies of what a tile spreads on its stack.
    constexpr Index most_spread_bytes = 16 << 10;
    const auto spread_bytes = [&](Index height) {
        const Index count = std::min<Index>(taps, 64);
        return target.vector_bytes() *
               std::min(height * count, (height - 1) * stride + (count - 1) * dilation + 1);
    };
    while (spreads && tallest > 1 && spread_bytes(tallest) > most_spread_bytes) --tallest;

    const auto line_cycles = [&](int height) {
        rows = height;
        held_taps = static_cast<int>(ceil_div(taps, ceil_div(taps, slots - rows)));
        const auto count = static_cast<double>(tiles(axis));
        return count * tile_cycles(target, *this, static_cast<double>(axis.output) / count, passes);
    };
    int best = 1;
    double least = std::numeric_limits<double>::infinity();
    for (int height = 1; height <= tallest; ++height) {
        if (const double cycles = line_cycles(height); cycles < least) {
            least = cycles;
            best = height;
        }
    }
    line_cycles(static_cast<int>(ceil_div(axis.output, ceil_div(axis.output, best))));

    has_short_tiles = axis.output % rows != 0;
    leading = std::max<Index>(axis.padding, 0);
    trailing = overhang(axis);
    return least;
}

Interval Stencil::outputs_of(const ops::WindowAxis& axis, Interval range) const {
    const Index long_tiles = axis.output - tiles(axis) * (rows - 1);
    const auto start = [&](Index tile) { return tile * (rows - 1) + std::min(tile, long_tiles); };
    return {start(range.begin), start(range.end)};
}

Index Stencil::select(const ops::WindowAxis& axis, Interval range, Arguments& arguments) const {
    const Interval covered = outputs_of(axis, range);
    arguments.long_tiles = covered.size() - range.size() * (rows - 1);
    arguments.short_tiles = range.size() - arguments.long_tiles;
    arguments.inside_begin = -axis.input_at(covered.begin, 0);
    arguments.inside_end = arguments.inside_begin + axis.input;
    return covered.begin;
}

}  // namespace lanewise::cpu
