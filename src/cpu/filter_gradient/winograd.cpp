#include "cpu/kernels/winograd.hpp"

#include <cmath>
#include <cstring>

#include "core/text.hpp"
#include "cpu/filter_gradient/strategies.hpp"
#include "cpu/filter_gradient/summation.hpp"

// The gradient of 3x3 taps with 16 multiplications for 2x2 outputs, or 36 for 4x4. A task
// transforms a stage's patches of both images and sums their products at each position, and
// transforms the sums back at its end. The width must suit the transform. The height, if it does
// not, and the depth go a tap at a time.

namespace lanewise::cpu {
namespace {

using ops::FilterGradientProblem;

bool suits(const ops::WindowAxis& axis) {
    return axis.taps == 3 && axis.stride == 1 && axis.dilation == 1;
}

int transformed_axes(const Division& d) { return d.tap_box[1] > 1 ? 2 : 1; }

WinogradTile tile_of(const Division& d, int outputs) {
    const WinogradAxis axis{outputs, 3};
    return {transformed_axes(d) == 2 ? axis : WinogradAxis{}, axis};
}

Index patches_in(const Division& d, const std::array<Index, 4>& stage, Index tile) {
    return stage[0] * stage[1] * stage[2] * stage[3] /
           (transformed_axes(d) == 2 ? tile * tile : tile);
}

// Larger blocks of channels need fewer transforms. A stage's transformed patches stay in the L2
// cache, while the sums pass through it once.
Division divide(const FilterGradientProblem& problem, const Planner& planner, Index tile) {
    constexpr double sums_budget = 1200 * 1024;
    constexpr Index most_patches = 32;
    constexpr double patch_overhead = 60;

    const jit::Target& target = planner.target();
    const auto& [depth, height, width] = problem.window.axes;
    Division d(problem, target, Lanes::outputs);
    d.tap_box = {1, suits(height) ? 3 : 1, 3};
    d.row_lines = (tile + 2) * (suits(height) ? tile + 2 : 1);
    d.row_step = target.lanes;
    d.longest_run = 64;

    const double position_bytes = sums_budget / real(d.row_lines);
    const auto square = static_cast<Index>(std::sqrt(position_bytes * f32_bytes));
    d.most_panels = even_part(d.panels, std::max<Index>(square / d.line_bytes, 1));
    const Index room = static_cast<Index>(position_bytes) / (d.most_panels * d.line_bytes);
    d.most_rows =
        d.row_step * even_part(ceil_div(d.rows, d.row_step), std::max<Index>(room / d.row_step, 1));

    const Index across = even_part(ceil_div(width.output, tile), most_patches);
    const Index down =
        even_part(ceil_div(height.output, suits(height) ? tile : 1), most_patches / across);
    const Index planes = most_patches / (across * down);
    d.set_stage({depth.output > 1 ? 1 : planes, planes, down, across}, tile);

    // A transform computes each vector of each position, and passes it through the L2 cache.
    const double per_vector = real(tile + 2) / target.core.multiply_adds +
                              1.5 * real(target.vector_bytes()) / target.core.l2_bandwidth;
    const double patches = real(problem.batch) * real(depth.output) *
                           real(ceil_div(height.output, suits(height) ? tile : 1)) *
                           real(ceil_div(width.output, tile)) / std::max(real(d.stages()), 1.0);
    const Index rows = std::min(d.rows, d.most_rows);
    const double row_blocks = real(ceil_div(d.rows, d.most_rows));
    const double input_passes = real(ceil_div(d.panels, d.most_panels));
    const auto transform = [&](Index vectors) {
        return patch_overhead + real(vectors * d.row_lines) * per_vector;
    };
    const double transforms = row_blocks * (input_passes * transform(ceil_div(rows, target.lanes)) +
                                            real(d.panels) * transform(d.columns));
    const double products = real(d.panels) * real(d.rows) / real(rows) *
                            d.kernel(0).cycles(target, rows, patches, false);
    d.cycles = real(d.units) * real(d.tap_boxes()) * real(d.stages()) *
               (real(d.row_lines) * products + patches * transforms);
    d.choose_splits(planner, 2 * per_vector * real(d.columns * d.row_lines) / real(d.taps()));
    return d;
}

// Transforms the patches of one image's tiles.
class PatchReader {
public:
    using Kernel = KernelRef<WinogradInput::Arguments>;

    // A patch has `size` pixels along each axis that is transformed.
    template <class Spec>
    PatchReader(Planner& planner, const ImageTile& image, Index channels, Index size, Spec spec)
        : image_(image),
          lanes_(planner.target().lanes),
          size_{1, spec.tile.height.size() > 1 ? size : 1, size},
          step_{1, spec.tile.height.outputs, spec.tile.width.outputs},
          whole_(planner.kernel(spec)) {
        spec.tail = static_cast<int>(channels % lanes_);
        ragged_ = planner.kernel(spec);
        for (Index pixel = 0; pixel < size_[1] * size; ++pixel) {
            inside_[pixel] = pixel / size * image.stride(1) + pixel % size * image.stride(2);
        }
    }

    struct Job {
        const std::byte* data;  // The box's first element.
        const TileBox& box;
        std::array<Index, 3> corner;  // That of the first patch, from there.
        const std::byte* zeros;       // Stands for the pixels outside the box.
        std::byte* dst;
        Index patch_stride;
        Index position_stride;
    };

    // Returns the number of patches.
    Index transform(const Job& job, const Stage& stage) const {
        const Index channels = job.box[channel_loop].size();
        const Kernel kernel = channels % lanes_ == 0 ? whole_ : ragged_;
        WinogradInput::Arguments arguments{
            .vectors = channels / lanes_, .dst = job.dst, .position_stride = job.position_stride};
        const auto along = [&](int i, const auto& visit) {
            const Index extent = job.box[space_loops + i].size();
            for (Index at = job.corner[i]; at < job.corner[i] + stage[1 + i].size();
                 at += step_[i]) {
                const Interval pixels = intersect({0, size_[i]}, {-at, extent - at});
                visit(pixels.empty() ? 0 : at * image_.stride(i), pixels);
            }
        };
        std::array<Index, WinogradTile::max_positions> offsets;
        const auto transform_patch = [&](Index corner, Interval ys, Interval xs) {
            if (ys.size() == size_[1] && xs.size() == size_[2]) {
                arguments.src = job.data + corner;
                arguments.offsets = inside_.data();
            } else {
                const Index shift = corner + (job.data - job.zeros);
                offsets = {};
                for (Index y = ys.begin; y < ys.end; ++y) {
                    const Index end = y * size_[2] + xs.end;
                    for (Index pixel = end - xs.size(); pixel < end; ++pixel)
                        offsets[pixel] = shift + inside_[pixel];
                }
                arguments.src = job.zeros;
                arguments.offsets = offsets.data();
            }
            kernel(arguments);
            arguments.dst += job.patch_stride;
        };
        for (Index image = 0; image < stage[0].size(); ++image) {
            along(0, [&](Index z, Interval zs) {
                along(1, [&](Index y, Interval ys) {
                    along(2, [&](Index x, Interval xs) {
                        transform_patch(image * image_.image_stride() + z + y + x,
                                        zs.empty() ? zs : ys, xs);
                    });
                });
            });
        }
        return (arguments.dst - job.dst) / job.patch_stride;
    }

private:
    const ImageTile& image_;
    Index lanes_;
    std::array<Index, 3> size_;
    std::array<Index, 3> step_;
    std::array<Index, WinogradTile::max_positions>
        inside_{};  // The offsets of a patch that lies in the box.
    Kernel whole_;
    Kernel ragged_;
};

// Its scratch holds zeros, the transformed patches of the input and of the output image, position
// by position, and a tile for an image that is not read in place.
class Winograd final : public Summation {
public:
    Winograd(Planner& planner, const Division& d, int tile)
        : Summation(planner, d,
                    d.input_tile(planner, d.most_rows * f32_bytes,
                                 ImageTile::lies_like_a_tile(d.problem->src)),
                    d.output_tile(planner, d.line_bytes,
                                  ImageTile::lies_like_a_tile(*d.problem->weights))),
          tile_(tile),
          patch_bytes_(d.most_rows * f32_bytes),
          zeros_bytes_(round_up(std::max(patch_bytes_, d.line_bytes), cache_line)),
          input_slot_(odd_lines(patches_in(d, d.largest_stage, tile) * patch_bytes_)),
          output_slot_(odd_lines(patches_in(d, d.largest_stage, tile) * d.line_bytes)),
          input_reader_(planner, inputs(), d.problem->group_inputs, tile + 2,
                        WinogradInput{.tile = tile_of(d, tile)}),
          output_reader_(planner, outputs(), d.problem->group_outputs, tile,
                         WinogradOutputGradient{.tile = tile_of(d, tile),
                                                .sums_pixels = d.problem->has_bias()}),
          inverse_(planner.kernel(
              WinogradFilterGradient{tile_of(d, tile), static_cast<int>(d.columns)})) {}

    [[nodiscard]] std::string describe() const override {
        return text("F(3, {}) along {} axes, {}", tile_, transformed_axes(division()),
                    Summation::describe());
    }

private:
    [[nodiscard]] Index slots_bytes() const {
        return division().row_lines * (input_slot_ + output_slot_) + output_slot_;
    }

    [[nodiscard]] Index scratch_bytes() const override {
        return zeros_bytes_ + slots_bytes() +
               std::max(inputs().scratch_bytes(), outputs().scratch_bytes());
    }

    void prepare(std::byte* scratch) const override { std::memset(scratch, 0, zeros_bytes_); }

    // A task has one group.
    void accumulate(Work& work, const Stage& stage) const override {
        const Division& d = division();
        const FilterBlock& block = work.block;
        std::byte* input_slots = work.scratch + zeros_bytes_;
        std::byte* output_slots = input_slots + d.row_lines * input_slot_;
        std::byte* tile = input_slots + slots_bytes();
        std::byte* totals = output_slots + d.row_lines * output_slot_;

        const TileBox box = d.input_box(block, stage);
        const std::array taps = d.taps_of(block);
        std::array<Index, 3> corner{};
        for (int i = 0; i < 3; ++i) {
            const ops::WindowAxis& axis = d.problem->window.axes[i];
            corner[i] =
                (axis.input_at(stage[1 + i].begin, taps[i].begin) - box[space_loops + i].begin) /
                axis.stride;
        }
        const Index patches =
            input_reader_.transform({inputs().fetch(work.buffers.src, box, tile), box, corner,
                                     work.scratch, input_slots, patch_bytes_, input_slot_},
                                    stage);

        OuterProducts::Arguments& arguments = work.arguments;
        arguments.pixels = patches;
        arguments.a_step = patch_bytes_;
        arguments.row_stride = d.row_lines * d.line_bytes;
        for (Index panel = block.panels.begin; panel < block.panels.end; ++panel) {
            const TileBox part = d.output_box(stage, block.units, {panel, panel + 1});
            if (d.problem->has_bias()) std::memset(totals, 0, patches * d.line_bytes);
            output_reader_.transform({outputs().fetch(work.buffers.weights, part, tile),
                                      part,
                                      {},
                                      work.scratch,
                                      output_slots,
                                      d.line_bytes,
                                      output_slot_},
                                     stage);
            std::byte* sheet = work.sheet(block.units.begin, panel);
            if (d.sums_bias(block)) add(sheet, totals, d.line_bytes, {patches, d.line_bytes});
            for (Index position = 0; position < d.row_lines; ++position) {
                arguments.a = input_slots + position * input_slot_;
                arguments.b = output_slots + position * output_slot_;
                arguments.sums = sheet + (1 + position) * d.line_bytes;
                multiply(work, panel, block.rows.size());
            }
        }
    }

    void finish(std::byte* lines, Index rows) const override { inverse_({lines, rows}); }

    int tile_;
    Index patch_bytes_;
    Index zeros_bytes_;
    Index input_slot_;
    Index output_slot_;
    PatchReader input_reader_;
    PatchReader output_reader_;
    KernelRef<WinogradFilterGradient::Arguments> inverse_;
};

template <int Tile>
Offer offer(const FilterGradientProblem& problem, const Planner& planner) {
    if (problem.algorithm == Algorithm::direct) return decline("direct arithmetic is demanded");
    if (!suits(problem.window.axes[2])) {
        return decline("the last axis has not 3 taps, or has a stride or a dilation");
    }
    if (problem.src.elements() == 0 || problem.weights->elements() == 0) {
        return decline("an image is empty");
    }
    return {.cycles = divide(problem, planner, Tile).cycles};
}

template <int Tile>
std::unique_ptr<Routine> build(const FilterGradientProblem& problem, Planner& planner) {
    return std::make_unique<Winograd>(planner, divide(problem, planner, Tile), Tile);
}

}  // namespace

FilterGradientStrategy winograd2_filter_gradient() { return {"winograd2", offer<2>, build<2>}; }
FilterGradientStrategy winograd4_filter_gradient() { return {"winograd4", offer<4>, build<4>}; }

}  // namespace lanewise::cpu
