#include "cpu/filter_gradient/strategies.hpp"
#include "cpu/filter_gradient/summation.hpp"
#include "cpu/kernels/stencil.hpp"
#include "cpu/kernels/tap_sums.hpp"

// Groups of one channel. Each pixel has few products, so the images are read where they lie if they
// can be, and once for as many taps as the registers hold.

namespace lanewise::cpu {
namespace {

using ops::FilterGradientProblem;
using ops::WindowAxis;

constexpr Index most_axis_taps = 32;

// Bytes: for a task's sums, and for a stage of one unit.
constexpr double budget = 256 * 1024;

// The rows of a box of taps that the kernel takes at once.
Index kernel_rows(const Division& d, const jit::Target& target) {
    return even_part(d.tap_box[1], TapSums::most_taps(target) / d.tap_box[2]);
}

Division divide(const FilterGradientProblem& problem, const Planner& planner) {
    constexpr Index most_terms = 256;
    constexpr Index widest_stage = 64;
    const jit::Target& target = planner.target();
    const auto& [depth, height, width] = problem.window.axes;
    Division d(problem, target, Lanes::groups);
    d.tap_box = {even_part(depth.taps, most_axis_taps), even_part(height.taps, most_axis_taps),
                 even_part(width.taps, TapSums::most_taps(target))};
    d.row_lines = d.taps();
    d.longest_run = 32;
    d.lists_sources = false;

    const Index terms = most_terms / std::min<Index>(height.stride * width.stride, 2);
    const Index columns = even_part(width.output, height.output > 1 ? widest_stage : terms);
    const Index lines = even_part(height.output, terms / columns);
    const Index planes = terms / (columns * lines);
    d.set_stage({depth.output > 1 ? 1 : planes, planes, lines, columns});

    const auto [images, stage_planes, stage_lines, stage_columns] = d.largest_stage;
    const double bytes =
        (d.tile_pixels() + real(images * stage_planes * stage_lines * stage_columns)) *
        real(d.line_bytes);
    d.most_units =
        std::clamp<Index>(static_cast<Index>(budget / real(d.taps() * d.line_bytes)), 1, d.units);

    const double pixels = real(problem.batch) * real(problem.window.outputs());
    const Index rows = kernel_rows(d, target);
    const double passes = real(d.tap_box[0] * ceil_div(d.tap_box[1], rows));
    const double pass =
        std::max(real(rows * d.tap_box[2]) / target.core.multiply_adds, target.core.latency);
    const double reading =
        real(d.stages() * d.stage[0]) / real(images) * bytes / target.core.l2_bandwidth;
    d.cycles = real(d.units) * real(d.tap_boxes()) * (pixels * passes * pass + reading);
    d.choose_splits(planner, 0);
    return d;
}

// The bytes from a pixel's channels to its next unit's. 0 for a copy.
Index to_next_unit(const Tensor& image, const Division& d) {
    if (!ImageTile::has_whole_vectors(image, d.unit_groups)) return 0;
    const Index stride = ImageTile::block_stride(image);
    return stride != 0 ? stride : d.unit_groups * f32_bytes;
}

class Depthwise final : public Summation {
public:
    Depthwise(Planner& planner, const Division& d)
        : Summation(
              planner, d,
              d.input_tile(planner, d.line_bytes,
                           ImageTile::has_whole_vectors(d.problem->src, d.unit_groups)),
              d.output_tile(planner, d.line_bytes,
                            ImageTile::has_whole_vectors(*d.problem->weights, d.unit_groups))),
          rows_(kernel_rows(d, planner.target())),
          input_step_(to_next_unit(d.problem->src, d)),
          output_step_(to_next_unit(*d.problem->weights, d)),
          whole_(fetch_kernel(planner, 0)),
          last_(fetch_kernel(planner, d.units - 1)) {}

private:
    // How a stage's outputs and a box's taps lie along an axis of the input's tile.
    struct Slide {
        Index first;  // The position of the first output's first tap.
        Index extent;

        [[nodiscard]] TapSums::Inside inside(Index position) const {
            return {-position, extent - position};
        }
    };

    // With one tap to a box, the tile holds only the positions which that tap reads.
    [[nodiscard]] Index step(int i) const {
        return division().tap_box[i] == 1 ? 1 : division().problem->window.axes[i].stride;
    }

    KernelRef<TapSums::Arguments> fetch_kernel(Planner& planner, Index unit) const {
        const Division& d = division();
        const auto& [depth, height, width] = d.problem->window.axes;
        const Index spare_taps = round_up(width.taps, d.tap_box[2]) - width.taps;
        return planner.kernel(
            TapSums{.height = {static_cast<int>(rows_), step(1), height.dilation},
                    .width = {static_cast<int>(d.tap_box[2]), step(2), width.dilation},
                    .leading = std::max<Index>(width.padding, 0),
                    .trailing = overhang(width) + spare_taps * width.dilation,
                    .channels = static_cast<int>(d.groups_of({unit, unit + 1}).size()),
                    .input_bytes = inputs().stride(2),
                    .output_bytes = outputs().stride(2),
                    .has_bias = d.problem->has_bias()});
    }

    [[nodiscard]] Index scratch_bytes() const override {
        return inputs().scratch_bytes() + outputs().scratch_bytes();
    }

    void prepare(std::byte* /*scratch*/) const override {}

    void accumulate(Work& work, const Stage& stage) const override {
        const Division& d = division();
        const std::array taps = d.taps_of(work.block);
        TileBox box = d.input_box(work.block, stage);
        std::array<Slide, 3> slides{};
        for (int i = 0; i < 3; ++i) {
            const WindowAxis& axis = d.problem->window.axes[i];
            const Interval held = box[space_loops + i];
            const Index first = axis.input_at(stage[1 + i].begin, taps[i].begin) - held.begin;
            slides[i] = {d.tap_box[i] > 1 || axis.stride == 1 ? first : first / axis.stride,
                         held.size()};
        }

        TapSums::Arguments arguments{.lines = stage[2].size(),
                                     .pixels = stage[3].size(),
                                     .input_line_stride = inputs().stride(1),
                                     .output_line_stride = outputs().stride(1),
                                     .across = slides[2].inside(slides[2].first)};
        const std::byte* input = nullptr;
        const std::byte* output = nullptr;
        for (Index unit = work.block.units.begin; unit < work.block.units.end; ++unit) {
            box[group_loop] = d.groups_of({unit, unit + 1});
            const bool is_first = unit == work.block.units.begin;
            input = is_first || input_step_ == 0
                        ? inputs().fetch(work.buffers.src, box, work.scratch)
                        : input + input_step_;
            output = is_first || output_step_ == 0
                         ? outputs().fetch(work.buffers.weights,
                                           d.output_box(stage, {unit, unit + 1}, {0, 1}),
                                           work.scratch + inputs().scratch_bytes())
                         : output + output_step_;
            for (Index image = 0; image < stage[0].size(); ++image) {
                for (Index z = 0; z < stage[1].size(); ++z) {
                    arguments.output =
                        output + image * outputs().image_stride() + z * outputs().stride(0);
                    sum_plane(work, unit, input + image * inputs().image_stride(), z, slides,
                              arguments);
                }
            }
        }
    }

    // The taps that a last, smaller box lacks get sums too, which nothing reads.
    void sum_plane(const Work& work, Index unit, const std::byte* image, Index z,
                   const std::array<Slide, 3>& slides, TapSums::Arguments& arguments) const {
        const Division& d = division();
        const auto& [depth, height, width] = d.problem->window.axes;
        std::byte* sheet = work.sheet(unit, 0);
        arguments.bias = d.sums_bias(work.block) ? sheet : nullptr;
        for (Index tap = 0; tap < d.tap_box[0]; ++tap) {
            const Index plane = slides[0].first + z * step(0) + tap * depth.dilation;
            const bool is_inside = plane >= 0 && plane < slides[0].extent && slides[2].extent > 0;
            for (Index row = 0; row < d.tap_box[1] && (is_inside || arguments.bias != nullptr);
                 row += rows_) {
                const Index line = slides[1].first + row * height.dilation;
                arguments.input = image + (plane * inputs().stride(0) + line * inputs().stride(1) +
                                           slides[2].first * inputs().stride(2));
                arguments.down = is_inside ? slides[1].inside(line) : TapSums::Inside{};
                arguments.sums =
                    sheet + (1 + (tap * d.tap_box[1] + row) * d.tap_box[2]) * d.line_bytes;
                arguments.rows = d.tap_box[1] - row;
                (unit + 1 < d.units ? whole_ : last_)(arguments);
                arguments.bias = nullptr;
            }
        }
    }

    Index rows_;
    Index input_step_;
    Index output_step_;
    KernelRef<TapSums::Arguments> whole_;
    KernelRef<TapSums::Arguments> last_;
};

Offer offer(const FilterGradientProblem& problem, const Planner& planner) {
    constexpr Index far = 1 << 10;
    if (problem.algorithm == Algorithm::winograd)
        return decline("Winograd's arithmetic is demanded");
    if (problem.group_inputs != 1 || problem.group_outputs != 1)
        return decline("a group has several channels, or none");
    if (problem.src.elements() == 0 || problem.weights->elements() == 0)
        return decline("an image is empty");
    for (const WindowAxis& axis : problem.window.axes) {
        if (std::max({axis.stride, axis.dilation, std::abs(axis.padding), axis.padding_end}) > far)
            return decline("a stride, dilation or padding is vast");
    }
    const Division d = divide(problem, planner);
    if ((d.tile_pixels() + real(d.taps())) * real(d.line_bytes) > 2 * budget)
        return decline("a stage's windows do not fit the cache");
    return {.cycles = d.cycles};
}

std::unique_ptr<Routine> build(const FilterGradientProblem& problem, Planner& planner) {
    return std::make_unique<Depthwise>(planner, divide(problem, planner));
}

}  // namespace

FilterGradientStrategy depthwise_filter_gradient() { return {"depthwise", offer, build}; }

}  // namespace lanewise::cpu
