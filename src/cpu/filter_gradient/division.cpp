#include "cpu/filter_gradient/division.hpp"

#include <cmath>

namespace lanewise::cpu {
namespace {

Interval scaled(Interval some, Index size, Index total) {
    return {some.begin * size, std::min(some.end * size, total)};
}

// How many boxes of a size cover the extents.
template <std::size_t rank>
Index boxes(const std::array<Index, rank>& size, const std::array<Index, rank>& extents) {
    Index count = 1;
    for (std::size_t i = 0; i < rank; ++i) count *= ceil_div(extents[i], size[i]);
    return count;
}

// One of them, the last axis moving fastest.
template <std::size_t rank>
std::array<Interval, rank> box_at(Index number, const std::array<Index, rank>& size,
                                  const std::array<Index, rank>& extents) {
    std::array<Interval, rank> box;
    for (std::size_t i = rank; i-- > 0;) {
        Index place = 0;
        if (size[i] < extents[i]) {
            const Index along = ceil_div(extents[i], size[i]);
            place = number % along;
            number /= along;
        }
        box[i] = scaled({place, place + 1}, size[i], extents[i]);
    }
    return box;
}

std::array<Index, 3> filter_extents(const ops::FilterGradientProblem& problem) {
    const auto& [depth, height, width] = problem.window.axes;
    return {depth.taps, height.taps, width.taps};
}

std::array<Index, 4> output_extents(const ops::FilterGradientProblem& problem) {
    const auto& [depth, height, width] = problem.window.axes;
    return {problem.batch, depth.output, height.output, width.output};
}

// Strides for a box of images, planes, lines and pixels without gaps. The channels come innermost.
TileCopy::Tile dense_tile(const Division& d, const std::array<Index, 4>& size, Index channels,
                          Index pixel_bytes) {
    const Index line = size[3] * pixel_bytes;
    const Index plane = size[2] * line;
    return {.usual = {size[0], d.groups_of({0, 1}).size(), channels, size[1], size[2], size[3]},
            .strides = {size[1] * plane, f32_bytes, d.unit_groups * f32_bytes, plane, line,
                        pixel_bytes}};
}

}  // namespace

Interval outputs_inside(const ops::WindowAxis& axis, Index tap, Interval among) {
    const Index first = axis.input_at(0, tap);
    const auto steps = [&](Index distance) {
        return axis.stride == 1 ? distance : ceil_div(distance, axis.stride);
    };
    return intersect(among, {steps(-first), steps(axis.input - first)});
}

Division::Division(const ops::FilterGradientProblem& checked, const jit::Target& target,
                   Lanes shared)
    : problem(&checked), lanes(shared) {
    if (lanes == Lanes::groups) unit_groups = target.lanes;
    if (lanes == Lanes::inputs) row_inputs = target.lanes;
    if (lanes == Lanes::outputs) column_outputs = target.lanes;
    units = ceil_div(checked.groups, unit_groups);
    rows = ceil_div(checked.group_inputs, row_inputs);

    // Six rows of the widest panel fill three quarters of the registers.
    const Index all_columns = ceil_div(checked.group_outputs, column_outputs);
    columns = even_part(all_columns, target.vector_registers / 8);
    panels = ceil_div(all_columns, columns);
    line_bytes = columns * target.vector_bytes();
    panel_step = lanes == Lanes::inputs ? columns * f32_bytes : line_bytes;
}

void Division::set_stage(const std::array<Index, 4>& largest, Index granule) {
    const std::array extents = output_extents(*problem);
    for (std::size_t i = 0; i < stage.size(); ++i) {
        const Index step = i > 0 && tap_box[i - 1] > 1 ? granule : 1;
        stage[i] = even_part(ceil_div(extents[i], step), largest[i]) * step;
        largest_stage[i] = i == 0 ? largest[i] : stage[i];
    }
}

// Each split is stored and read again, on one thread as on many. So there are splits only where
// the filters alone give too few tasks, and only as many as cost a small share of the time.
void Division::choose_splits(const Planner& planner, double cycles_to_finish_a_line) {
    constexpr double cached_bytes = 512 * 1024;
    constexpr double task_cycles = 1000;
    constexpr double share_to_occupy_them = 0.15;
    constexpr double share_to_balance_them = 0.02;

    const jit::Core& core = planner.target().core;
    const double lines = real(units) * real(tap_boxes()) * real(panels) * real(rows * taps() + 1);
    const double bytes = lines * real(line_bytes);
    const double tasks = std::max(smallest_blocks(), 1.0);
    const auto splits_for = [&](Index wanted) {
        return std::min(static_cast<Index>(std::ceil(real(wanted) / tasks)), many_threads);
    };
    most_splits = splits_for(4 * many_threads);

    const double finishing = lines * cycles_to_finish_a_line;
    const auto cost = [&](Index count) {
        const bool cached = bytes * real(count) <= cached_bytes;
        const double traffic = 2 * bytes / (cached ? core.l2_bandwidth : core.l3_bandwidth);
        return count == 1 ? 0 : real(count) * traffic + real(count - 1) * (finishing + task_cycles);
    };
    const Index all_stages = stages();
    const auto affordable = [&](Index count, double share) {
        return count <= all_stages && cost(count) <= share * cycles;
    };
    while (splits < most_splits &&
           affordable(splits + 1, splits < splits_for(many_threads) ? share_to_occupy_them
                                                                    : share_to_balance_them)) {
        ++splits;
    }
    // An even number, and no more than make the longest of them shorter.
    if (splits > 2) {
        const Index fewest = even_part(all_stages, splits);
        splits = std::min(round_up(fewest, 2), splits - splits % 2);
    }
    cycles += cost(splits) + finishing + bytes / core.l3_bandwidth;
}

double Division::smallest_blocks() const {
    return real(units) * real(tap_boxes()) * real(panels) *
           real(std::max<Index>(ceil_div(rows, row_step), 1));
}

Index Division::tap_boxes() const { return boxes(tap_box, filter_extents(*problem)); }

Index Division::stages() const {
    if (problem->weights->elements() == 0) return 0;
    return boxes(stage, output_extents(*problem));
}

Stage Division::stage_at(Index number) const {
    return box_at(number, stage, output_extents(*problem));
}

Stage Division::stage_after(Stage pixels) const {
    const std::array extents = output_extents(*problem);
    for (std::size_t i = pixels.size(); i-- > 0;) {
        const Index begin = pixels[i].end < extents[i] ? pixels[i].end : 0;
        pixels[i] = {begin, std::min(begin + stage[i], extents[i])};
        if (begin > 0) break;
    }
    return pixels;
}

std::array<Interval, 3> Division::taps_of(const FilterBlock& block) const {
    return box_at(block.tap_box, tap_box, filter_extents(*problem));
}

Interval Division::groups_of(Interval some) const {
    return scaled(some, unit_groups, problem->groups);
}

Interval Division::inputs_of(Interval some) const {
    return scaled(some, row_inputs, problem->group_inputs);
}

Interval Division::outputs_of(Interval some) const {
    return scaled(some, columns * column_outputs, problem->group_outputs);
}

Index Division::tile_extent(int i) const {
    const ops::WindowAxis& axis = problem->window.axes[i];
    const Index outputs = stage[1 + i];
    if (tap_box[i] == 1) return outputs;
    const Index span = (outputs - 1) * axis.stride + (tap_box[i] - 1) * axis.dilation + 1;
    return std::clamp<Index>(axis.input, 1, span);
}

double Division::tile_pixels() const {
    return real(largest_stage[0]) * real(tile_extent(0)) * real(tile_extent(1)) *
           real(tile_extent(2));
}

ImageTile Division::input_tile(Planner& planner, Index pixel_bytes, bool in_place) const {
    TileCopy::Tile tile =
        dense_tile(*this, {stage[0], tile_extent(0), tile_extent(1), tile_extent(2)},
                   inputs_of({0, most_rows}).size(), pixel_bytes);
    for (int i = 0; i < 3; ++i) {
        if (tap_box[i] == 1) tile.sampling[i] = problem->window.axes[i].stride;
    }
    return {planner, problem->src, problem->groups, tile, largest_stage[0], in_place};
}

ImageTile Division::output_tile(Planner& planner, Index pixel_bytes, bool in_place) const {
    const TileCopy::Tile tile = dense_tile(*this, stage, outputs_of({0, 1}).size(), pixel_bytes);
    return {planner, *problem->weights, problem->groups, tile, largest_stage[0], in_place};
}

TileBox Division::input_box(const FilterBlock& block, const Stage& pixels) const {
    const std::array taps = taps_of(block);
    TileBox box{pixels[0], groups_of(block.units), inputs_of(block.rows)};
    for (int i = 0; i < 3; ++i) {
        const ops::WindowAxis& axis = problem->window.axes[i];
        const Interval outputs = pixels[1 + i];
        Interval& inputs = box[space_loops + i];
        if (tap_box[i] > 1) {
            inputs =
                intersect({0, axis.input}, {axis.input_at(outputs.begin, taps[i].begin),
                                            axis.input_at(outputs.end - 1, taps[i].end - 1) + 1});
        } else if (const Interval inside = outputs_inside(axis, taps[i].begin, outputs);
                   !inside.empty()) {
            inputs.begin = axis.input_at(inside.begin, taps[i].begin);
            inputs.end = inputs.begin + inside.size();
        }
    }
    return box;
}

TileBox Division::output_box(const Stage& pixels, Interval some_units, Interval some_panels) const {
    return {pixels[0], groups_of(some_units), outputs_of(some_panels), pixels[1], pixels[2],
            pixels[3]};
}

OuterProducts Division::kernel(Index panel) const {
    const Index outputs = outputs_of({panel, panel + 1}).size();
    const Index used = ceil_div(outputs, column_outputs);
    return {.vector_rows = lanes != Lanes::outputs,
            .vector_columns = lanes != Lanes::inputs,
            .columns = static_cast<int>(std::clamp<Index>(used, 1, columns)),
            .tail = panels_in_place ? static_cast<int>(outputs % column_outputs) : 0,
            .b_step = panel_step,
            .columns_apart =
                panels_in_place && used > 1 && ImageTile::block_stride(*problem->weights) != 0};
}

}  // namespace lanewise::cpu
