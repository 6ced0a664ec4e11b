#include <cstring>

#include "core/text.hpp"
#include "cpu/convolution/images.hpp"
#include "cpu/convolution/strategies.hpp"
#include "cpu/convolution/winograd_filters.hpp"
#include "cpu/convolution/winograd_shape.hpp"
#include "cpu/sweep.hpp"

// A 3x3 convolution with 16 multiplications for 2x2 outputs, or 36 for 4x4, where the definition
// has 36 and 144; and likewise for other filters and strides. A task transforms a block of tiles,
// multiplies each position by its own matrix of weights, and transforms back.
namespace lanewise::cpu {
namespace {

using ops::ConvolutionProblem;

using Offsets = std::array<Index, WinogradTile::max_positions>;

// A tile's first output pixel.
struct Corner {
    Index image = 0;
    Index z = 0;
    Index y = 0;
    Index x = 0;
};

// Which pixels of a patch that begins at `first` are read. One that no output needs would leave its
// rounding errors in the last tile.
Interval pixels_inside(const ops::WindowAxis& axis, const FilterPieces& pieces, Index first) {
    const Index end = std::min(axis.input, axis.input_at(axis.output - 1, axis.taps - 1) + 1);
    Interval pixels{0, pieces.transform.size()};
    while (!pixels.empty() && first + pixels.begin * pieces.phases < 0) ++pixels.begin;
    while (!pixels.empty() && first + (pixels.end - 1) * pieces.phases >= end) --pixels.end;
    return pixels;
}

class Winograd final : public Routine {
public:
    Winograd(const ConvolutionProblem& problem, Planner& planner, PatchSize patch)
        : problem_(problem),
          depth_(problem.window.axes[0]),
          height_(problem.window.axes[1]),
          width_(problem.window.axes[2]),
          lanes_(planner.target().lanes),
          images_(problem),
          shape_(problem, planner, patch),
          tile_(shape_.tile),
          gemm_(planner, shape_.gemm, shape_.limits.rows, 1),
          packer_(planner, problem, shape_),
          zeros_bytes_(
              round_up(shape_.joined_phases * problem.group_inputs * f32_bytes, cache_line)),
          input_(fetch_input(planner, 1)),
          joined_input_(shape_.joined_phases > 1 ? fetch_input(planner, shape_.joined_phases)
                                                 : input_) {
        for (int pixel = 0; pixel < shape_.positions; ++pixel) {
            patch_[pixel] =
                pixel / tile_.width.size() * shape_.rows.phases * images_.src.space[1] +
                pixel % tile_.width.size() * shape_.columns.phases * images_.src.space[2];
        }
        if (height_.output >= tile_.height.outputs && width_.output >= tile_.width.outputs)
            whole_output_ = fetch_output(planner, false);
        if (height_.output % tile_.height.outputs != 0 || width_.output % tile_.width.outputs != 0)
            cut_output_ = fetch_output(planner, true);
    }

    void run(const Buffers& buffers, const Team& team) const override {
        std::memset(team.shared(), 0, zeros_bytes_);
        const int workers = team.workers_for(shape_.cycles);
        const TaskGrid grid(problem_.groups, shape_.tiles, gemm_.panels().count(), shape_.limits,
                            workers);
        team.for_each(grid.count(), workers, [&](Index number, std::byte* slots) {
            const TaskGrid::Task task = grid[number];
            transform_inputs(buffers, task, team.shared(), slots + shape_.slot_bytes);
            multiply(buffers, task, slots);
            transform_outputs(buffers, task, slots);
        });
    }

    [[nodiscard]] std::string describe() const override {
        return text("{} tiles of {} in {} pieces, in blocks of {}, {}", shape_.tiles, tile_.name(),
                    shape_.pieces, shape_.limits.rows, gemm_.describe());
    }

    [[nodiscard]] Workspace workspace() const override {
        return {.shared = zeros_bytes_, .per_worker = slots_bytes() + gemm_.scratch_bytes(false)};
    }

    [[nodiscard]] const Packer* packer() const override { return &packer_; }

private:
    // The transform of so many pieces at once.
    struct Input {
        Index pieces;
        Index vectors;  // The whole ones.
        KernelRef<WinogradInput::Arguments> kernel;
    };

    Input fetch_input(Planner& planner, Index pieces) const {
        const Index channels = pieces * problem_.group_inputs;
        return {pieces, channels / lanes_,
                planner.kernel(
                    WinogradInput{tile_, static_cast<int>(channels % lanes_), problem_.src.type})};
    }

    [[nodiscard]] Index slots_bytes() const { return (shape_.positions + 1) * shape_.slot_bytes; }

    PanelKernels<WinogradOutput> fetch_output(Planner& planner, bool cut) const {
        return {planner, gemm_.panels(), [&](int columns) {
                    return WinogradOutput{tile_, cut, static_cast<int>(columns % lanes_),
                                          EpilogueSpec(f32, problem_, 1)};
                }};
    }

    template <class Visit>
    void for_each_tile(Interval tiles, const Visit& visit) const {
        const Index line = tiles.begin / shape_.tiles_wide;
        const Index plane = line / shape_.tiles_high;
        Corner at{plane / depth_.output, plane % depth_.output,
                  line % shape_.tiles_high * tile_.height.outputs,
                  tiles.begin % shape_.tiles_wide * tile_.width.outputs};
        for (Index row = 0; row < tiles.size(); ++row) {
            visit(at, row * shape_.row_bytes);
            at.x += tile_.width.outputs;
            if (at.x >= width_.output) at = {at.image, at.z, at.y + tile_.height.outputs, 0};
            if (at.y >= height_.output) at = {at.image, at.z + 1, 0, 0};
            if (at.z >= depth_.output) at = {at.image + 1, 0, 0, 0};
        }
    }

    // The pieces are transformed in order: each overwrites the spare lanes of the one before.
    void transform_inputs(const Buffers& buffers, const TaskGrid::Task& task,
                          const std::byte* zeros, std::byte* slots) const {
        const std::byte* src = buffers.src + task.product * images_.src_group;
        for_each_tile(task.rows, [&](const Corner& at, Index row) {
            std::byte* dst = slots + row;
            Index done_ahead = 0;
            shape_.for_each_piece([&](Index d, Index h, Index w) {
                if (done_ahead == 0) {
                    const Corner first{at.image, depth_.input_at(at.z, d),
                                       height_.input_at(at.y, h), width_.input_at(at.x, w)};
                    const Input& input = can_join(first.x, w) ? joined_input_ : input_;
                    transform_patch(input, src, first, zeros, dst);
                    done_ahead = input.pieces;
                }
                --done_ahead;
                dst += problem_.group_inputs * f32_bytes;
            });
        });
    }

    // Whether the piece that begins at `x` with tap `w` is the first of some that meet the edges
    // alike.
    [[nodiscard]] bool can_join(Index x, Index w) const {
        const Index phases = shape_.joined_phases;
        return phases > 1 && w % phases == 0 &&
               pixels_inside(width_, shape_.columns, x) ==
                   pixels_inside(width_, shape_.columns, x + phases - 1);
    }

    // `at` is the patch's first pixel in src. Those that lie in the padding are read from `zeros`.
    void transform_patch(const Input& input, const std::byte* src, const Corner& at,
                         const std::byte* zeros, std::byte* dst) const {
        const ops::ImageStrides& strides = images_.src;
        const Interval ys = at.z >= 0 && at.z < depth_.input
                                ? pixels_inside(height_, shape_.rows, at.y)
                                : Interval{};
        const Interval xs = pixels_inside(width_, shape_.columns, at.x);
        const auto pixel = [&](Index y, Index x) {
            return src + (at.image * strides.batch + at.z * strides.space[0] +
                          (at.y + y * shape_.rows.phases) * strides.space[1] +
                          (at.x + x * shape_.columns.phases) * strides.space[2]);
        };
        if (ys.size() * xs.size() == shape_.positions) {
            input.kernel({pixel(0, 0), patch_.data(), input.vectors, dst, shape_.slot_bytes});
            return;
        }
        Offsets offsets{};
        for (Index y = ys.begin; y < ys.end; ++y) {
            for (Index x = xs.begin; x < xs.end; ++x)
                offsets[y * tile_.width.size() + x] = pixel(y, x) - zeros;
        }
        input.kernel({zeros, offsets.data(), input.vectors, dst, shape_.slot_bytes});
    }

    void multiply(const Buffers& buffers, const TaskGrid::Task& task, std::byte* slots) const {
        const Panels& panels = gemm_.panels();
        const std::byte* weights =
            buffers.weights + task.product * shape_.positions * panels.bytes();
        View sums{slots, sizeof(float), shape_.row_bytes, 0};
        Gemm::Block block{.panels = task.panels,
                          .views = &sums,
                          .view_column = task.panels.begin * panels.width(),
                          .next_panel = task.panels.begin};
        for (Index position = 0; position < shape_.positions; ++position) {
            const Index next = position + 1 < shape_.positions ? position + 1 : 0;
            block.weights = weights + position * panels.bytes();
            block.next_weights = weights + next * panels.bytes();
            const std::byte* inputs = sums.data + shape_.slot_bytes;
            gemm_.multiply(StridedRows(inputs, shape_.row_bytes, task.rows.size(), sizeof(float)),
                           block, slots + slots_bytes());
            sums.data = inputs;
        }
    }

    void transform_outputs(const Buffers& buffers, const TaskGrid::Task& task,
                           const std::byte* slots) const {
        const Panels& panels = gemm_.panels();
        const Index first = task.panels.begin * panels.width();
        const Index channel = task.product * problem_.group_outputs + first;
        const Index columns = std::min(task.panels.end * panels.width(), panels.n()) - first;
        Views views;
        WinogradOutput::Arguments arguments{.position_stride = shape_.slot_bytes,
                                            .vectors = columns / lanes_,
                                            .views = views.data()};
        for_each_tile(task.rows, [&](const Corner& corner, Index row) {
            for (int view = 0; view < std::ssize(images_.views); ++view) {
                const ops::ImageStrides& s = images_.views[view];
                views[view] = {buffers.view(view) + (corner.image * s.batch + channel * s.channel +
                                                     corner.z * s.space[0] + corner.y * s.space[1] +
                                                     corner.x * s.space[2]),
                               s.channel, s.space[2], s.space[1]};
            }
            arguments.src = slots + row;
            arguments.height = height_.output - corner.y;
            arguments.width = width_.output - corner.x;
            const bool cut =
                arguments.height < tile_.height.outputs || arguments.width < tile_.width.outputs;
            (cut ? cut_output_ : whole_output_)[task.panels.end - 1](arguments);
        });
    }

    const ConvolutionProblem& problem_;
    const ops::WindowAxis& depth_;
    const ops::WindowAxis& height_;
    const ops::WindowAxis& width_;
    Index lanes_;
    Images images_;
    WinogradShape shape_;
    const WinogradTile& tile_;
    Gemm gemm_;
    WinogradPacker packer_;
    Index zeros_bytes_;
    Offsets patch_{};  // The offsets of a patch that lies inside src.
    Input input_;
    Input joined_input_;
    PanelKernels<WinogradOutput> whole_output_;
    PanelKernels<WinogradOutput> cut_output_;
};

template <PatchSize Patch>
Offer offer(const ConvolutionProblem& problem, const Planner& planner) {
    if (problem.algorithm == Algorithm::direct) return decline("direct arithmetic is demanded");
    if (!WinogradShape::can_transform(problem.window, Patch)) {
        return decline("it saves no products on the last two axes of this filter");
    }
    if (!is_float(problem.src.type)) return decline("integer sums must be exact");
    if (problem.algorithm != Algorithm::winograd &&
        2 * problem.group_outputs < planner.target().lanes) {
        return decline("a group has too few output channels to pay for the transforms");
    }
    if (problem.src.elements() == 0) return decline("src is empty");

    const WinogradShape shape(problem, planner, Patch);
    const Panels& panels = shape.gemm.panels;
    const double packing = FilterPacker::cycles_per_run(problem, planner.target(), panels);

    // It must be clearly faster: with the largest tile, which has twice the error of the next; with
    // a stride, whose phases read wide pixels with gaps between them; and with weights that come
    // from memory, which further threads do not make faster.
    double reluctance = shape.positions == WinogradTile::max_positions ? 1.04 : 1;
    if (shape.columns.phases > 1 && problem.group_inputs >= planner.target().lanes)
        reluctance *= 1.1;
    if (shape.positions * panels.bytes() > planner.caches().l3 / 4) reluctance *= 1.1;
    return {.cycles = reluctance * shape.cycles + static_cast<double>(shape.positions) * packing,
            .weights_format =
                text("winograd {} at steps of {}x{}, {}", shape.tile.name(), shape.rows.phases,
                     shape.columns.phases, FilterPacker::format(problem, panels))};
}

template <PatchSize Patch>
std::unique_ptr<Routine> build(const ConvolutionProblem& problem, Planner& planner) {
    return std::make_unique<Winograd>(problem, planner, Patch);
}

template <PatchSize Patch>
ConvolutionStrategy strategy(const char* name) {
    return {name, offer<Patch>, build<Patch>};
}

}  // namespace

ConvolutionStrategy winograd2_convolution() { return strategy<PatchSize{4, 4}>("winograd2"); }
ConvolutionStrategy winograd4_convolution() { return strategy<PatchSize{6, 6}>("winograd4"); }
ConvolutionStrategy winograd6_convolution() { return strategy<PatchSize{6, 8}>("winograd6"); }

}  // namespace lanewise::cpu
