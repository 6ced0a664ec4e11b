#include <cstring>

#include "core/text.hpp"
#include "cpu/convolution/filters.hpp"
#include "cpu/convolution/images.hpp"
#include "cpu/convolution/strategies.hpp"
#include "cpu/gemm/blocking.hpp"
#include "cpu/kernels/split_rows.hpp"
#include "cpu/kernels/stencil.hpp"

// Depthwise on channels-first images, with vectors along the width and tiles down the height.
//
// A few planes, or a band of one, are first copied into L1 with zeros between the rows. With a
// stride, each row becomes one row for each phase. A tap is then a load at a fixed shift.
namespace lanewise::cpu {
namespace {

using ops::ConvolutionProblem;

constexpr Index most_phases = 4;

struct PlanarShape {
    PlanarShape(const ConvolutionProblem& problem, const Planner& planner) {
        const jit::Target& target = planner.target();
        const Index lanes = target.lanes;
        const auto& [depth, height, width] = problem.window.axes;

        // The zeros after one row are those before the next.
        const Index before = std::max<Index>(ceil_div(width.padding, width.stride), 0);
        const Index last =
            floor_div(width.input_at(width.output - 1, width.taps - 1), width.stride);
        margin_bytes = f32_bytes * round_up(before, lanes);
        phase_bytes =
            f32_bytes *
            round_up(std::max(ceil_div(width.input, width.stride) + before, last + 1), lanes);
        row_bytes = width.stride * phase_bytes;

        const Index pixels = std::min(lanes, width.output);
        stencil = {.groups = static_cast<int>(pixels),
                   .tail_groups = static_cast<int>(width.output % pixels),
                   .planar = true,
                   .position_bytes = row_bytes,
                   .tap_bytes = width.taps * f32_bytes,
                   .epilogue = EpilogueSpec(f32, problem, problem.dst.rank() - 1)};
        const double column = stencil.fit(target, height, width.taps);
        tiles = stencil.tiles(height);

        const Index budget = planner.caches().l1 / 2 / row_bytes;
        const Index overlap = (height.taps - 1) * height.dilation;
        const Index tile_inputs = stencil.rows * height.stride;
        band_tiles = height.input <= budget
                         ? tiles
                         : std::clamp<Index>((budget - overlap) / tile_inputs, 1, tiles);
        band_rows = std::min(height.input, band_tiles * tile_inputs + overlap);
        bands = ceil_div(tiles, band_tiles);
        planes = bands > 1 ? 1 : std::clamp<Index>(budget / band_rows, 1, problem.groups);

        const auto run_cycles = static_cast<double>(width.stride == 1   ? 2
                                                    : width.stride == 2 ? 10
                                                                        : 3 * lanes * width.stride);
        const double copy =
            static_cast<double>(bands * band_rows) *
            (3 + run_cycles * static_cast<double>(ceil_div(width.input, lanes * width.stride)));

        // Fitted so that small planes go to `narrow` where that is faster, with its copies.
        constexpr double plane_overhead = 230;
        const double plane =
            plane_overhead + copy +
            column * static_cast<double>(problem.group_outputs * ceil_div(width.output, lanes));
        const Index bytes = image_bytes(problem);
        cycles = overlapped(plane * static_cast<double>(problem.batch * problem.groups),
                            static_cast<double>(bytes) / target.core.l3_bandwidth);
    }

    Stencil stencil;
    Index margin_bytes = 0;  // The zeros before the first row.
    Index phase_bytes = 0;
    Index row_bytes = 0;
    Index tiles = 0;  // Down a plane.
    Index band_tiles = 0;
    Index band_rows = 0;  // Of src.
    Index bands = 0;
    Index planes = 0;  // That are copied at once.
    double cycles = 0;
};

class PlanarDepthwise final : public Routine {
public:
    PlanarDepthwise(const ConvolutionProblem& problem, Planner& planner)
        : problem_(problem),
          images_(problem),
          shape_(problem, planner),
          kernel_(planner.kernel(shape_.stencil)),
          packer_(*problem.weights, f32, planner),
          mask_((shape_.margin_bytes + shape_.row_bytes + planner.target().vector_bytes()) /
                f32_bytes) {
        const ops::WindowAxis& width = problem.window.axes[2];
        const Index run = width.stride * planner.target().lanes;
        runs_ = {width.input / run, run * bytes_of(problem.src.type),
                 planner.target().vector_bytes()};
        split_ = planner.kernel(SplitRows{static_cast<int>(width.stride),
                                          static_cast<int>(width.input % run), problem.src.type});

        const auto place_of = [&](Index x) {
            const Index index = floor_div(x, width.stride);
            return (x - index * width.stride) * shape_.phase_bytes + index * f32_bytes;
        };
        for (Index x = 0; x < width.input; ++x)
            mask_[(shape_.margin_bytes + place_of(x)) / f32_bytes] = -1;
        for (Index tap = 0; tap < width.taps; ++tap) {
            segments_.push_back({place_of(width.input_at(0, tap)), tap * f32_bytes});
        }
    }

    void run(const Buffers& buffers, const Team& team) const override {
        constexpr Index tasks_per_worker = 4;
        const int workers = team.workers_for(shape_.cycles);
        const Index wanted = ceil_div(tasks_per_worker * workers, problem_.batch);
        const Index slices = std::clamp(round_up(wanted, workers),
                                        ceil_div(problem_.groups, shape_.planes), problem_.groups);
        const Index bands = std::clamp(ceil_div(wanted, slices), shape_.bands, shape_.tiles);
        team.for_each(
            problem_.batch * slices * bands, workers, [&](Index task, std::byte* scratch) {
                if (scratch[0] == std::byte{0}) {
                    std::memset(scratch, 0, workspace().per_worker);
                    scratch[0] = std::byte{1};
                }
                const Index slice = task / bands;
                compute(buffers, slice / slices, share(problem_.groups, slices, slice % slices),
                        share(shape_.tiles, bands, task % bands),
                        scratch + cache_line + shape_.margin_bytes);
            });
    }

    [[nodiscard]] std::string describe() const override {
        return text("copies of {} rows of {} planes, tiles of {} rows", shape_.band_rows,
                    shape_.planes, shape_.stencil.rows);
    }

    [[nodiscard]] Workspace workspace() const override {
        return {.per_worker = cache_line + shape_.margin_bytes +
                              shape_.planes * shape_.band_rows * shape_.row_bytes};
    }

    [[nodiscard]] const Packer* packer() const override { return &packer_; }
    [[nodiscard]] bool reads_plain_weights() const override { return packer_.changes_nothing(); }

private:
    void compute(const Buffers& buffers, Index image, Interval groups, Interval tiles,
                 std::byte* copy) const {
        const auto& [depth, height, width] = problem_.window.axes;
        const Stencil& stencil = shape_.stencil;
        const ops::ImageStrides& strides = images_.src;
        const Interval outputs = stencil.outputs_of(height, tiles);
        const Index top = height.input_at(outputs.begin, 0);
        const Interval rows = intersect(
            {top, height.input_at(outputs.end - 1, height.taps - 1) + 1}, {0, height.input});
        const Index plane_bytes = shape_.band_rows * shape_.row_bytes;
        const std::byte* src = buffers.src + image * strides.batch +
                               groups.begin * strides.channel + rows.begin * strides.space[1];
        split_({src,
                copy,
                {groups.size(), strides.channel, plane_bytes},
                {rows.size(), strides.space[1], shape_.row_bytes},
                runs_,
                shape_.phase_bytes});

        const Index multiplier = problem_.group_outputs;
        const Index filter_bytes = problem_.window.taps() * f32_bytes;
        Views views;
        Stencil::Arguments arguments{
            .src = copy + (top - rows.begin) * shape_.row_bytes,
            .views = views.data(),
            .lines = {groups.size(), plane_bytes, multiplier * filter_bytes},
            .blocks = {width.output / stencil.groups, stencil.groups * f32_bytes, 0},
            .tail_blocks = 1,
            .segments = segments_.data(),
            .segments_end = segments_.data() + segments_.size(),
            .mask = reinterpret_cast<const std::byte*>(mask_.data()) + shape_.margin_bytes};
        stencil.select(height, tiles, arguments);
        for (Index output = 0; output < multiplier; ++output) {
            const Index first = groups.begin * multiplier + output;
            arguments.weights = buffers.weights + first * filter_bytes;
            for (int view = 0; view < std::ssize(images_.views); ++view) {
                const auto& [batch, channel, space] = images_.views[view];
                views[view] = {
                    buffers.view(view) + image * batch + first * channel + outputs.begin * space[1],
                    space[2], space[1], multiplier * channel};
            }
            kernel_(arguments);
        }
    }

    const ConvolutionProblem& problem_;
    Images images_;
    PlanarShape shape_;
    KernelRef<Stencil::Arguments> kernel_;
    ReorderPacker packer_;
    std::vector<std::int32_t> mask_;
    std::vector<Stencil::Segment> segments_;
    Sweep runs_;
    KernelRef<SplitRows::Arguments> split_;
};

bool is_channels_first(const ConvolutionProblem& problem) {
    const int width = problem.dst.rank() - 1;
    const auto strided = [](const Tensor* tensor) { return tensor->layout.is_strided(); };
    return strided(&problem.src) && strided(&*problem.weights) &&
           std::ranges::all_of(epilogue_tensors(problem), strided) &&
           ops::is_contiguous(problem.src.layout, width) &&
           ops::is_contiguous(problem.dst.layout, width);
}

Offer offer(const ConvolutionProblem& problem, const Planner& planner) {
    const auto& [depth, height, width] = problem.window.axes;
    if (problem.group_inputs != 1) return decline("a group has several input channels");
    if (const char* refusal = Stencil::refusal(problem)) return decline(refusal);
    if (problem.has_zero_points()) return decline("there are zero points");
    if (depth.input * depth.output * depth.taps != 1 || depth.padding != 0)
        return decline("the images have depth");
    if (!is_channels_first(problem)) return decline("the images are not channels first");
    if (width.stride > most_phases) return decline("the stride is long");
    const Index room = planner.caches().l2 / 2;
    if (width.input > room) return decline("a band does not fit the cache");
    const PlanarShape shape(problem, planner);
    if (shape.band_rows > room / shape.row_bytes) return decline("a band does not fit the cache");
    return {.cycles = shape.cycles,
            .weights_format = ReorderPacker::row_major_format(*problem.weights, f32)};
}

std::unique_ptr<Routine> build(const ConvolutionProblem& problem, Planner& planner) {
    return std::make_unique<PlanarDepthwise>(problem, planner);
}

}  // namespace

ConvolutionStrategy planar_depthwise_convolution() { return {"planar_depthwise", offer, build}; }

}  // namespace lanewise::cpu
