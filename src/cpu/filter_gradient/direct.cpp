#include <cstring>

#include "cpu/filter_gradient/strategies.hpp"
#include "cpu/filter_gradient/summation.hpp"

// The products of the definition. For each stage a task copies a tile of the input image, and then
// one panel of the output image after another, to scratch, unless it reads them in place. Each tap
// multiplies only the pixels for which it lies inside the input, so padding costs nothing and
// spreads no NaN.

namespace lanewise::cpu {
namespace {

using ops::FilterGradientProblem;
using ops::WindowAxis;

constexpr Index most_axis_taps = 32;

// Bytes, for caches of the usual sizes. They decide the order of a sum, so they are fixed.
constexpr Index panel_budget = Index{25} * 1024;
constexpr double block_budget = 600 * 1024;  // For a task's sums, and for its tile.

Index row_bytes(const Division& d) { return d.unit_groups * d.row_inputs * f32_bytes; }

// Whether an image's channels are adjacent, or in blocks that each make a column or some tiles.
bool has_whole_vectors(const Division& d, const Tensor& image) {
    return d.lanes == Lanes::outputs && d.problem->groups == 1 && image.elements() > 0 &&
           ImageTile::has_whole_vectors(image, d.column_outputs);
}

// What a pixel of a panel takes of the cache.
Index panel_bytes(const Division& d) {
    return d.lanes == Lanes::inputs ? std::min(d.panel_step, cache_line) : d.line_bytes;
}

// A copy of a panel pays only if it closes wide gaps, and many rows then read it.
void choose_panel_step(Division& d) {
    constexpr Index few_uses = 64;
    constexpr Index crowding_step = 512;
    const FilterGradientProblem& problem = *d.problem;
    const Tensor& image = *problem.weights;
    if (d.lanes == Lanes::groups || image.elements() == 0 ||
        !(has_whole_vectors(d, image) || ImageTile::lies_like_a_tile(image))) {
        return;
    }
    const Index step = image.layout.stride(-1) * f32_bytes;
    const bool is_narrow = step <= std::max(2 * cache_line, d.panel_step);
    const bool is_seldom_read = d.lanes == Lanes::outputs && step < 2 * crowding_step &&
                                step != crowding_step && d.rows * problem.window.taps() <= few_uses;
    d.panels_in_place = step > 0 && (is_narrow || is_seldom_read);
    if (d.panels_in_place) d.panel_step = step;
}

// As many pixels as keep a panel and the lines of a register tile's rows in the L1 cache. Windows
// that overlap in height prefer a square.
void choose_stage(Division& d) {
    constexpr Index widest_square = 32;
    constexpr Index most_terms = 256;
    const Index rows_bytes = std::min(d.rows * row_bytes(d), 2 * cache_line);
    const Index longest_sum = std::min(panel_budget / (panel_bytes(d) + rows_bytes), most_terms);
    const auto& [depth, height, width] = d.problem->window.axes;
    const bool square = height.taps > 1 && height.output * widest_square >= longest_sum;
    const Index columns = even_part(width.output, square ? widest_square : longest_sum);
    const Index lines = even_part(height.output, longest_sum / columns);
    const Index planes = longest_sum / (columns * lines);
    d.set_stage({depth.output > 1 ? 1 : planes, planes, lines, columns});
}

// The largest box of taps whose tile and sums fit, for a few rows.
void choose_taps(Division& d) {
    constexpr Index few_rows = 32;
    constexpr Index rows_worth_joining = 12;
    const auto& axes = d.problem->window.axes;
    for (int i = 0; i < 3; ++i) d.tap_box[i] = even_part(axes[i].taps, most_axis_taps);
    const Index rows = std::clamp<Index>(d.rows, 1, d.lanes == Lanes::outputs ? few_rows : 4);
    const auto fits = [&] {
        return d.tile_pixels() * real(rows * row_bytes(d)) <= block_budget &&
               real(d.taps() * rows * d.line_bytes) <= block_budget;
    };
    for (Index& taps : d.tap_box) {
        while (taps > 1 && !fits()) taps = ceil_div(taps, 2);
    }
    d.row_lines = d.taps();

    // The few rows of neighbouring taps are adjacent in a tile, and fill the registers together.
    d.taps_outermost = d.rows > 0 && d.rows <= std::min(rows, rows_worth_joining) &&
                       d.tap_box[2] > 1 && axes[2].dilation == 1;
    d.longest_run = d.taps_outermost ? 8 : 32;
}

// The kernel reads whole rows, and those of joined taps without a gap. Pixels that lie a multiple
// of 1 KiB apart crowd into few sets of the cache, which matters if they are read more than once.
bool reads_in_place(const Division& d) {
    constexpr Index crowding_stride = 1024 / f32_bytes;
    const FilterGradientProblem& problem = *d.problem;
    if (d.lanes == Lanes::groups || problem.group_inputs % d.row_inputs != 0 ||
        !(ImageTile::lies_like_a_tile(problem.src) ||
          (has_whole_vectors(d, problem.src) && !d.taps_outermost))) {
        return false;
    }
    const Index pixel = problem.src.layout.stride(-1);
    if (d.taps_outermost) return pixel == problem.group_inputs;
    const Index step = pixel % crowding_stride * (problem.window.axes[2].stride % crowding_stride);
    return step % crowding_stride != 0 || d.most_panels * d.taps() == 1;
}

// Those of one pixel that a panel reads from the image.
Index copied_bytes(const Division& d) {
    return d.lanes == Lanes::inputs ? d.columns * f32_bytes : d.line_bytes;
}

// Chooses the rows and panels of a task that copy the fewest bytes, and returns those of a stage.
double choose_block(Division& d, Index lanes) {
    constexpr Index widest_block = 16;
    constexpr Index fewest_rows = 4;
    const Index rows = std::max<Index>(d.rows, 1);
    if (d.lanes == Lanes::outputs) d.row_step = lanes;
    while (d.row_step > fewest_rows && d.smallest_blocks() < many_threads) d.row_step /= 2;
    if (d.taps_outermost) d.row_step = rows;
    const double tile_row = d.tile_pixels() * real(row_bytes(d));
    const double sheet_row = real(d.taps() * d.line_bytes);
    const auto [images, planes, lines, columns] = d.largest_stage;
    const double panel = real(images * planes * lines * columns * copied_bytes(d));

    double fewest = 0;
    for (Index panels = 1; panels <= std::min(d.panels, widest_block); ++panels) {
        const auto room =
            static_cast<Index>(block_budget / std::max(tile_row, sheet_row * real(panels)));
        if (panels > 1 && room < d.row_step) break;
        const Index steps =
            even_part(ceil_div(rows, d.row_step), std::max<Index>(room / d.row_step, 1));
        const double bytes = tile_row * real(d.rows) * real(ceil_div(d.panels, panels)) +
                             panel * real(d.panels) * real(ceil_div(rows, steps * d.row_step));
        if (panels > 1 && bytes >= fewest) continue;
        fewest = bytes;
        d.most_rows = steps * d.row_step;
        d.most_panels = panels;
    }

    // Narrow units share cache lines, and pages, with their neighbours.
    const double unit = std::max(tile_row, sheet_row * real(d.most_panels)) * real(d.most_rows);
    d.most_units = std::clamp<Index>(static_cast<Index>(block_budget / unit), 1, d.units);
    return fewest * real(d.stage[0]) / real(images);
}

// The share of the definition's products that lie inside the input, judged by a few taps.
double share_inside(const ops::Window& window) {
    constexpr Index samples = 8;
    double product = 1;
    for (const WindowAxis& axis : window.axes) {
        const Index count = std::min(axis.taps, samples);
        double inside = 0;
        for (Index i = 0; i < count; ++i) {
            const Interval taps = share(axis.taps, count, i);
            inside +=
                real(outputs_inside(axis, taps.begin + taps.size() / 2, {0, axis.output}).size());
        }
        product *= inside / real(count) / real(std::max<Index>(axis.output, 1));
    }
    return product;
}

Division divide(const FilterGradientProblem& problem, const Planner& planner, Lanes lanes) {
    const jit::Target& target = planner.target();
    Division d(problem, target, lanes);
    choose_panel_step(d);
    choose_stage(d);
    choose_taps(d);
    const double copied = choose_block(d, target.lanes);

    const double stages = real(d.stages());
    const double pixels =
        real(problem.batch) * real(problem.window.outputs()) / std::max(stages, 1.0);
    const Index joined = d.taps_outermost ? d.tap_box[2] : 1;
    const Index rows = std::min(d.rows, d.most_rows);
    const OuterProducts kernel = d.kernel(0);
    const bool cached =
        !kernel.vector_rows || real(rows * row_bytes(d) + panel_bytes(d)) * pixels <= panel_budget;
    const double calls = real(problem.window.taps()) / real(joined) * real(d.panels) *
                         real(d.rows) / real(std::max<Index>(rows, 1));
    const double products =
        calls * kernel.cycles(target, rows * joined, pixels * share_inside(problem.window), cached);

    // The channels of a group lie together, so lanes across groups of several take a transpose.
    const bool turned = lanes == Lanes::groups && problem.group_inputs * problem.group_outputs > 1;
    const double copies =
        real(d.tap_boxes()) * copied * (turned ? 5 : 2) / target.core.l2_bandwidth;
    constexpr double unit_overhead = 400;
    d.cycles = real(d.units) * stages * (unit_overhead + products + copies);
    d.choose_splits(planner, 0);

    // Such sums are transposed into the filters a row at a time. And only the first of their small
    // panels has its arithmetic beside the wait for the images.
    if (lanes == Lanes::inputs) {
        constexpr double row_writing = 400;
        const double waiting = real(problem.src.elements() + problem.weights->elements()) *
                               f32_bytes / target.core.l3_bandwidth;
        d.cycles +=
            row_writing * real(d.units) * real(d.tap_boxes()) * real(d.panels) * real(d.rows) +
            waiting * (1 - 1 / real(std::max<Index>(d.panels, 1)));
    }

    // A list that needs several entries a turn is slower than the hardware's own prefetch.
    const double turns = calls * real(ceil_div(rows * joined, kernel.tallest_tile(target))) *
                         pixels / OuterProducts::unroll;
    d.lists_sources = !(d.panels_in_place && reads_in_place(d)) ||
                      real(d.tap_boxes()) * copied <= turns * OuterProducts::ahead_bytes;
    return d;
}

// Some outputs along an axis, with taps that lie inside the input for all of them.
struct Strip {
    Index outputs;
    Index taps;
    Index input_offset;   // In bytes, in the tile.
    Index output_offset;  // In the panel.
    Index sums_offset;
};

struct Strips {
    std::array<Strip, 2 * most_axis_taps> list;
    Index count = 0;

    [[nodiscard]] std::span<const Strip> all() const { return std::span(list).first(count); }
};

ImageTile input_tile(Planner& planner, const Division& d) {
    Index pixel = std::clamp<Index>(d.rows, 1, d.most_rows) * row_bytes(d);
    if (!d.taps_outermost && pixel > cache_line) pixel = odd_lines(pixel);
    return d.input_tile(planner, pixel, reads_in_place(d));
}

class Direct final : public Summation {
public:
    Direct(Planner& planner, const Division& d)
        : Summation(planner, d, input_tile(planner, d),
                    d.output_tile(planner, d.panel_step, d.panels_in_place)),
          column_stride_(ImageTile::block_stride(*d.problem->weights)) {
        if (const Index stride = ImageTile::block_stride(d.problem->src);
            stride != 0 && reads_in_place(d)) {
            block_rows_ = d.column_outputs;
            block_gap_ = stride - block_rows_ * f32_bytes;
        }
    }

private:
    struct Operands {
        const std::byte* tile;
        const std::byte* pixels;  // Of the panel.
        std::byte* sheet;
        Index panel;
    };

    [[nodiscard]] Index scratch_bytes() const override {
        return inputs().scratch_bytes() + outputs().scratch_bytes();
    }

    // No result depends on the lanes past the last channel, but a subnormal there would be slow.
    void prepare(std::byte* scratch) const override {
        const Division& d = division();
        if (d.problem->groups % d.unit_groups != 0 || d.problem->group_inputs % d.row_inputs != 0) {
            std::memset(scratch, 0, scratch_bytes());
        } else if (d.problem->group_outputs % d.column_outputs != 0) {
            std::memset(scratch + inputs().scratch_bytes(), 0, outputs().scratch_bytes());
        }
    }

    // One strip for each tap or, where taps are joined, for each run of outputs with the same taps.
    void cut(int i, Interval all, Interval taps, Index first_input, Strips& strips) const {
        const Division& d = division();
        const WindowAxis& axis = d.problem->window.axes[i];
        Index tap_bytes = d.line_bytes * (d.taps_outermost ? d.rows : 1);
        for (int inner = i + 1; inner < 3; ++inner) tap_bytes *= d.tap_box[inner];
        const auto push = [&](Interval some, Interval their_taps) {
            if (some.empty() || their_taps.empty()) return;
            const Index input = axis.input_at(some.begin, their_taps.begin) - first_input;
            strips.list[strips.count++] = {some.size(), their_taps.size(),
                                           input * inputs().stride(i),
                                           (some.begin - all.begin) * outputs().stride(i),
                                           (their_taps.begin - taps.begin) * tap_bytes};
        };
        if (i < 2 || !d.taps_outermost) {
            for (Index tap = taps.begin; tap < taps.end; ++tap) {
                push(outputs_inside(axis, tap, all), {tap, tap + 1});
            }
            return;
        }
        WindowAxis part = axis;
        part.taps = taps.size();
        part.padding -= taps.begin;
        for (Index out = all.begin; out < all.end;) {
            const Index until = std::min(part.same_taps_until(out), all.end);
            const Interval inside = part.taps_inside(out);
            push({out, until}, {taps.begin + inside.begin, taps.begin + inside.end});
            out = until;
        }
    }

    // From one output to the next along an axis: `src` is in the tile, and `dst` in the panel.
    [[nodiscard]] Sweep sweep_along(int i) const {
        const Division& d = division();
        const Index pixels = d.tap_box[i] == 1 ? 1 : d.problem->window.axes[i].stride;
        return {1, std::min(pixels, d.tile_extent(i)) * inputs().stride(i), outputs().stride(i)};
    }

    // Lines that continue each other become one.
    static void set_box(OuterProducts::Arguments& arguments, Sweep planes, Sweep lines,
                        Sweep pixels) {
        const auto gaps = [](Sweep outer, Sweep inner) {
            return OuterProducts::Loop{outer.count, outer.src - inner.count * inner.src,
                                       outer.dst - inner.count * inner.dst};
        };
        arguments.pixels = pixels.count;
        arguments.a_step = pixels.src;
        arguments.lines = gaps(lines, pixels);
        arguments.planes = gaps(planes, lines);
        for (OuterProducts::Loop* loop : {&arguments.lines, &arguments.planes}) {
            if (loop->a_gap != 0 || loop->b_gap != 0) break;
            arguments.pixels *= std::exchange(loop->count, 1);
        }
    }

    // A stage has several images or several planes, never both.
    void multiply_panel(Work& work, const Stage& stage, const std::array<Strips, 3>& strips,
                        const Operands& operands) const {
        const Division& d = division();
        OuterProducts::Arguments& arguments = work.arguments;
        const auto [tile, pixels, sheet, panel] = operands;
        arguments.column_stride = column_stride_;
        const Sweep images{stage[0].size(), inputs().image_stride(), outputs().image_stride()};
        const std::array along{sweep_along(0), sweep_along(1), sweep_along(2)};
        const auto planes = [&](Index depth) { return depth > 1 ? along[0].first(depth) : images; };
        if (d.sums_bias(work.block)) {
            const auto still = [](Sweep sweep) { return Sweep{sweep.count, 0, sweep.dst}; };
            set_box(arguments, still(planes(stage[1].size())),
                    still(along[1].first(stage[2].size())), still(along[2].first(stage[3].size())));
            arguments.a = ones();
            arguments.b = pixels;
            arguments.sums = sheet;
            multiply(work, panel, 1);
        }

        const Interval rows = work.block.rows;
        const std::byte* block = tile;
        arguments.row_stride = d.line_bytes * (d.taps_outermost ? 1 : d.taps());
        for (Index row = rows.begin, count = 0; row < rows.end; row += count) {
            count = std::min(rows.end, (row | (block_rows_ - 1)) + 1) - row;
            std::byte* sums = sheet + d.line_bytes + (row - rows.begin) * arguments.row_stride;
            for (const Strip& z : strips[0].all()) {
                for (const Strip& y : strips[1].all()) {
                    for (const Strip& x : strips[2].all()) {
                        set_box(arguments, planes(z.outputs), along[1].first(y.outputs),
                                along[2].first(x.outputs));
                        arguments.a = block + z.input_offset + y.input_offset + x.input_offset;
                        arguments.b = pixels + z.output_offset + y.output_offset + x.output_offset;
                        arguments.sums = sums + z.sums_offset + y.sums_offset + x.sums_offset;
                        multiply(work, panel, x.taps * count);
                    }
                }
            }
            block += count * f32_bytes + block_gap_;
        }
    }

    void accumulate(Work& work, const Stage& stage) const override {
        const Division& d = division();
        const FilterBlock& block = work.block;
        const std::array taps = d.taps_of(block);
        TileBox box = d.input_box(block, stage);
        std::array<Strips, 3> strips;
        for (int i = 0; i < 3; ++i)
            cut(i, stage[1 + i], taps[i], box[space_loops + i].begin, strips[i]);

        for (Index unit = block.units.begin; unit < block.units.end; ++unit) {
            box[group_loop] = d.groups_of({unit, unit + 1});
            const std::byte* tile = inputs().fetch(work.buffers.src, box, work.scratch);
            for (Index panel = block.panels.begin; panel < block.panels.end; ++panel) {
                const std::byte* pixels = outputs().fetch(
                    work.buffers.weights, d.output_box(stage, {unit, unit + 1}, {panel, panel + 1}),
                    work.scratch + inputs().scratch_bytes());
                multiply_panel(work, stage, strips, {tile, pixels, work.sheet(unit, panel), panel});
            }
        }
    }

    Index column_stride_;

    // Rows that are read in place may lie in blocks, of a power of two.
    Index block_rows_ = index_limit;
    Index block_gap_ = 0;
};

template <Lanes lanes>
Offer offer(const FilterGradientProblem& problem, const Planner& planner) {
    if (problem.algorithm == Algorithm::winograd)
        return decline("Winograd's arithmetic is demanded");
    if (lanes == Lanes::groups && problem.groups == 1) return decline("there is only one group");
    if (lanes == Lanes::inputs && problem.group_outputs >= problem.group_inputs) {
        return decline("the output channels fill vectors as well");
    }
    return {.cycles = divide(problem, planner, lanes).cycles};
}

template <Lanes lanes>
std::unique_ptr<Routine> build(const FilterGradientProblem& problem, Planner& planner) {
    return std::make_unique<Direct>(planner, divide(problem, planner, lanes));
}

}  // namespace

FilterGradientStrategy direct_filter_gradient() {
    return {"direct", offer<Lanes::outputs>, build<Lanes::outputs>};
}

FilterGradientStrategy few_outputs_filter_gradient() {
    return {"few_outputs", offer<Lanes::inputs>, build<Lanes::inputs>};
}

FilterGradientStrategy per_channel_filter_gradient() {
    return {"per_channel", offer<Lanes::groups>, build<Lanes::groups>};
}

}  // namespace lanewise::cpu
