#include <cstring>

#include "core/text.hpp"
#include "cpu/convolution/images.hpp"
#include "cpu/convolution/strategies.hpp"
#include "cpu/convolution/winograd_filters.hpp"
#include "cpu/convolution/winograd_shape.hpp"

// A 3x3 convolution with 16 multiplications for 2x2 outputs, or 36 for 4x4, where the definition
// has 36 and 144; or one of width 3, with 4 or 6 where it has 6 and 12. A task transforms a block
// of tiles, multiplies each position by its own matrix of weights, and transforms back.
namespace lanewise::cpu {
namespace {

using ops::ConvolutionProblem;

constexpr int max_positions = 36;

// A tile's first output pixel.
struct Corner {
    Index image = 0;
    Index z = 0;
    Index y = 0;
    Index x = 0;
};

class Winograd final : public Routine {
public:
    Winograd(const ConvolutionProblem& problem, Planner& planner, int tile)
        : problem_(problem),
          depth_(problem.window.axes[0]),
          height_(problem.window.axes[1]),
          width_(problem.window.axes[2]),
          lanes_(planner.target().lanes),
          input_vectors_(problem.group_inputs / lanes_),
          images_(problem),
          shape_(problem, planner, tile),
          gemm_(planner, shape_.gemm, shape_.limits.rows, 1),
          packer_(planner, problem, shape_),
          zeros_bytes_(round_up(problem.group_inputs * Index{sizeof(float)}, cache_line)),
          input_(planner.kernel(WinogradInput{tile, static_cast<int>(problem.group_inputs % lanes_),
                                              shape_.axes, problem.src.type})) {
        for (int position = 0; position < shape_.positions; ++position) {
            patch_[position] = position / (tile + 2) * images_.src.space[1] +
                               position % (tile + 2) * images_.src.space[2];
        }
        fetch_outputs(planner);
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
        return text("{} patches for {}x{} outputs each, in blocks of {}, {}", shape_.tiles,
                    shape_.tile_height, shape_.tile, shape_.limits.rows, gemm_.describe());
    }

    [[nodiscard]] Workspace workspace() const override {
        return {.shared = zeros_bytes_, .per_worker = slots_bytes() + gemm_.scratch_bytes(false)};
    }

    [[nodiscard]] const Packer* packer() const override { return &packer_; }

private:
    [[nodiscard]] Index slots_bytes() const { return (shape_.positions + 1) * shape_.slot_bytes; }

    // One kernel for whole tiles, and one each for those that the bottom, the right or both cut.
    void fetch_outputs(Planner& planner) {
        WinogradOutput spec{
            .tile = shape_.tile, .epilogue = EpilogueSpec(f32, problem_, 1), .axes = shape_.axes};
        const auto extent = [](Index outputs, int tile, bool cut) {
            if (cut) return static_cast<int>(outputs % tile);
            return outputs < tile ? 0 : tile;
        };
        for (int cuts = 0; cuts < std::ssize(outputs_); ++cuts) {
            spec.height = extent(height_.output, shape_.tile_height, cuts / 2 != 0);
            spec.width = extent(width_.output, shape_.tile, cuts % 2 != 0);
            if (spec.height == 0 || spec.width == 0) continue;
            outputs_[cuts] = {planner, gemm_.panels(), [&](int columns) {
                                  spec.tail = static_cast<int>(columns % lanes_);
                                  return spec;
                              }};
        }
    }

    template <class Visit>
    void for_each_tile(Interval tiles, const Visit& visit) const {
        const Index line = tiles.begin / shape_.tiles_wide;
        const Index plane = line / shape_.tiles_high;
        Corner at{plane / depth_.output, plane % depth_.output,
                  line % shape_.tiles_high * shape_.tile_height,
                  tiles.begin % shape_.tiles_wide * shape_.tile};
        for (Index row = 0; row < tiles.size(); ++row) {
            visit(at, row * shape_.row_bytes);
            at.x += shape_.tile;
            if (at.x >= width_.output) at = {at.image, at.z, at.y + shape_.tile_height, 0};
            if (at.y >= height_.output) at = {at.image, at.z + 1, 0, 0};
            if (at.z >= depth_.output) at = {at.image + 1, 0, 0, 0};
        }
    }

    // Folded taps are transformed in order: each overwrites the spare lanes of the one before.
    void transform_inputs(const Buffers& buffers, const TaskGrid::Task& task,
                          const std::byte* zeros, std::byte* slots) const {
        const std::byte* src =
            buffers.src + task.product * problem_.group_inputs * images_.src.channel;
        const Index folded_rows = shape_.axes == 2 ? 1 : height_.taps;
        for_each_tile(task.rows, [&](const Corner& at, Index row) {
            std::byte* dst = slots + row;
            for (Index d = 0; d < depth_.taps; ++d) {
                for (Index h = 0; h < folded_rows; ++h) {
                    transform_patch(src,
                                    {at.image, depth_.input_at(at.z, d), height_.input_at(at.y, h),
                                     width_.input_at(at.x, 0)},
                                    zeros, dst);
                    dst += problem_.group_inputs * Index{sizeof(float)};
                }
            }
        });
    }

    // `at` is the patch's first pixel in src. Those that lie in the padding are read from `zeros`.
    void transform_patch(const std::byte* src, const Corner& at, const std::byte* zeros,
                         std::byte* dst) const {
        const ops::ImageStrides& strides = images_.src;
        const Index width = shape_.tile + 2;
        const Index height = at.z >= 0 && at.z < depth_.input ? shape_.patch_height : 0;
        // An input that negative padding crops would leave its rounding errors in the last tile.
        const auto end_of = [](const ops::WindowAxis& axis) {
            return axis.input + std::min<Index>(axis.padding_end, 0);
        };
        const Interval ys = intersect({0, height}, {-at.y, end_of(height_) - at.y});
        const Interval xs = intersect({0, width}, {-at.x, end_of(width_) - at.x});
        const auto pixel = [&](Index y, Index x) {
            return src + (at.image * strides.batch + at.z * strides.space[0] +
                          (at.y + y) * strides.space[1] + (at.x + x) * strides.space[2]);
        };
        if (ys.size() * xs.size() == shape_.positions) {
            input_({pixel(0, 0), patch_.data(), input_vectors_, dst, shape_.slot_bytes});
            return;
        }
        std::array<Index, max_positions> offsets{};
        for (Index y = ys.begin; y < ys.end; ++y) {
            for (Index x = xs.begin; x < xs.end; ++x) offsets[y * width + x] = pixel(y, x) - zeros;
        }
        input_({zeros, offsets.data(), input_vectors_, dst, shape_.slot_bytes});
    }

    void multiply(const Buffers& buffers, const TaskGrid::Task& task, std::byte* slots) const {
        const Panels& panels = gemm_.panels();
        const std::byte* weights =
            buffers.weights + task.product * shape_.positions * panels.bytes();
        View sums{slots, sizeof(float), shape_.row_bytes, 0};
        Gemm::Block block{.panels = task.panels,
                          .views = &sums,
                          .view_column = task.panels.begin * panels.width(),
                          .cold = true};
        for (Index position = 0; position < shape_.positions; ++position) {
            const Index next = position + 1 < shape_.positions ? position + 1 : 0;
            block.weights = weights + position * panels.bytes();
            block.next = gemm_.first_chunk(weights + next * panels.bytes(), task.panels.begin);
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
            const int cuts = (corner.y + shape_.tile_height > height_.output ? 2 : 0) +
                             (corner.x + shape_.tile > width_.output ? 1 : 0);
            arguments.src = slots + row;
            outputs_[cuts][task.panels.end - 1](arguments);
        });
    }

    const ConvolutionProblem& problem_;
    const ops::WindowAxis& depth_;
    const ops::WindowAxis& height_;
    const ops::WindowAxis& width_;
    Index lanes_;
    Index input_vectors_;  // The whole ones.
    Images images_;
    WinogradShape shape_;
    Gemm gemm_;
    WinogradPacker packer_;
    Index zeros_bytes_;
    std::array<Index, max_positions> patch_{};  // The offsets of a patch that lies inside src.
    KernelRef<WinogradInput::Arguments> input_;
    std::array<PanelKernels<WinogradOutput>, 4> outputs_;
};

template <int Tile>
Offer offer(const ConvolutionProblem& problem, const Planner& planner) {
    if (problem.algorithm == Algorithm::direct) return decline("direct arithmetic is demanded");
    if (!WinogradShape::can_transform(problem.window.axes[2])) {
        return decline("the last axis needs three taps, and no stride or dilation");
    }
    if (!is_float(problem.src.type)) return decline("integer sums must be exact");
    if (problem.src.elements() == 0) return decline("src is empty");

    const WinogradShape shape(problem, planner, Tile);
    const Panels& panels = shape.gemm.panels;
    const double packing = FilterPacker::cycles_per_run(problem, planner.target(), panels);
    return {.cycles = shape.cycles + static_cast<double>(shape.positions) * packing,
            .weights_format =
                text("winograd{} {}d {}", Tile, shape.axes, FilterPacker::format(problem, panels))};
}

template <int Tile>
std::unique_ptr<Routine> build(const ConvolutionProblem& problem, Planner& planner) {
    return std::make_unique<Winograd>(problem, planner, Tile);
}

}  // namespace

ConvolutionStrategy winograd2_convolution() { return {"winograd2", offer<2>, build<2>}; }
ConvolutionStrategy winograd4_convolution() { return {"winograd4", offer<4>, build<4>}; }

}  // namespace lanewise::cpu
