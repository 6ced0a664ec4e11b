#pragma once

#include "cpu/filter_gradient/tile_copy.hpp"
#include "cpu/kernels/outer_products.hpp"
#include "ops/convolution.hpp"

namespace lanewise::cpu {

// How many threads the tasks should be able to occupy.
inline constexpr Index many_threads = 64;

// Which channels share a vector.
enum class Lanes : std::uint8_t { outputs, inputs, groups };

// A box of output pixels, whose products are summed in registers: images, depth, height and width.
using Stage = std::array<Interval, 4>;

// The filters that a task sums.
struct FilterBlock {
    Interval units;
    Index tap_box = 0;
    Interval rows;
    Interval panels;
};

// How a filter gradient is cut up. Groups come in units, input channels in rows, and output
// channels in columns, of which a few make a panel. One of the three holds a vector's worth, and
// the others one channel. The sums of a unit, a box of taps and a panel make a sheet: a line of
// columns for the bias, then lines for each row and tap.
//
// The pixels go by in stages, which are dealt to a few splits that are summed apart. Both depend on
// the problem alone, so they fix the order of each sum. No buffer's size depends on the batch.
struct Division {
    Division(const ops::FilterGradientProblem& checked, const jit::Target& target, Lanes shared);

    // A strategy calls these two in turn, and sets its fields between them. Along an axis with
    // several taps to a box, `largest` counts in granules.
    void set_stage(const std::array<Index, 4>& largest, Index granule = 1);
    void choose_splits(const Planner& planner, double cycles_to_finish_a_line);

    [[nodiscard]] Index taps() const { return tap_box[0] * tap_box[1] * tap_box[2]; }
    [[nodiscard]] Index tap_boxes() const;
    [[nodiscard]] double smallest_blocks() const;  // How many the filters can be cut into.
    [[nodiscard]] Index stages() const;
    [[nodiscard]] Stage stage_at(Index number) const;
    [[nodiscard]] Stage stage_after(Stage pixels) const;
    [[nodiscard]] std::array<Interval, 3> taps_of(const FilterBlock& block) const;

    // The channels of so many units, rows or panels.
    [[nodiscard]] Interval groups_of(Interval some) const;
    [[nodiscard]] Interval inputs_of(Interval some) const;
    [[nodiscard]] Interval outputs_of(Interval some) const;

    // The tiles that hold a stage's part of the images, for a task's rows and for one panel. Along
    // an axis with one tap to a box, the input's tile holds only the pixels that this tap reads.
    [[nodiscard]] Index tile_extent(int i) const;
    [[nodiscard]] double tile_pixels() const;  // Of the input's, for any batch.
    [[nodiscard]] ImageTile input_tile(Planner& planner, Index pixel_bytes, bool in_place) const;
    [[nodiscard]] ImageTile output_tile(Planner& planner, Index pixel_bytes, bool in_place) const;

    // Those parts.
    [[nodiscard]] TileBox input_box(const FilterBlock& block, const Stage& pixels) const;
    [[nodiscard]] TileBox output_box(const Stage& pixels, Interval some_units,
                                     Interval some_panels) const;

    [[nodiscard]] bool sums_bias(const FilterBlock& block) const {
        return problem->has_bias() && block.tap_box == 0 && block.rows.begin == 0;
    }

    [[nodiscard]] OuterProducts kernel(Index panel) const;

    const ops::FilterGradientProblem* problem;
    Lanes lanes;
    Index unit_groups = 1;
    Index row_inputs = 1;
    Index column_outputs = 1;
    Index units = 0;
    Index rows = 0;
    Index columns = 0;  // Of a full panel.
    Index panels = 0;
    Index line_bytes = 0;

    std::array<Index, 4> largest_stage{};
    std::array<Index, 4> stage{};  // Evened out, and no larger than the batch.

    // The strategy's.
    std::array<Index, 3> tap_box{};
    bool taps_outermost = false;  // In a sheet. A task then takes all rows.
    Index row_lines = 0;          // The lines that a row has while it is summed.
    Index most_units = 1;         // Of a task.
    Index most_rows = 1;
    Index most_panels = 1;
    Index row_step = 1;
    Index longest_run = 0;      // The stages that may be added in sequence.
    bool lists_sources = true;  // Whether its kernel prefetches the next stage from a list.
    Index panel_step = 0;  // The bytes from pixel to pixel in a panel. At first, it has no gaps.
    bool panels_in_place = false;
    double cycles = 0;

    Index most_splits = 1;  // For any batch.
    Index splits = 1;
};

// The outputs, among some, for which a tap lies inside the input.
Interval outputs_inside(const ops::WindowAxis& axis, Index tap, Interval among);

}  // namespace lanewise::cpu
