#include <utility>

#include "core/text.hpp"
#include "cpu/convolution/filters.hpp"
#include "cpu/convolution/pixel_block.hpp"
#include "cpu/convolution/strategies.hpp"
#include "cpu/gemm/blocking.hpp"

// Any convolution, as a product whose rows are output pixels and whose K is (tap, input channel).
// src is read where it lies.
namespace lanewise::cpu {
namespace {

using ops::ConvolutionProblem;

// Enough that the few pixels at the edges of each line fill tiles together.
constexpr Index preferred_pixels = 768;

// What padding does to a problem, from the first few runs of each axis.
struct Edges {
    explicit Edges(const ops::Window& window) {
        constexpr Index most_runs = 16;
        for (const ops::WindowAxis& axis : window.axes) {
            Index runs = 0;
            double inside = 0;
            for (Index out = 0, until = 0; out < axis.output; out = until) {
                until = ++runs < most_runs ? axis.same_taps_until(out) : axis.output;
                const Index taps = axis.taps_inside(out + (until - out) / 2).size();
                inside += static_cast<double>(until - out) * static_cast<double>(taps);
            }
            share_inside *=
                inside / static_cast<double>(axis.output) / static_cast<double>(axis.taps);
            kinds *= static_cast<double>(runs);
        }
    }

    double share_inside = 1;  // Of all taps.
    double kinds = 1;         // Of pixels, by the taps that they have inside.
};

// Where hardly any pixels are alike, their tiles are too low to wait for weights from L2, and a
// chunk of many taps differs for each. It is then cut to one tap, or a part of one, that stays in
// L1.
GemmShape product_shape(const ConvolutionProblem& problem, const Planner& planner,
                        double pixels_of_a_kind) {
    constexpr double few_pixels = 2;
    constexpr Index granule = 16;
    GemmShape shape = FilterPacker::shape(problem, planner.target(), true);
    const Panels& panels = shape.panels;
    const Index tap = shape.zero_points.period;
    const bool joins_taps = problem.groups == 1 && problem.window.axes[2].dilation == 1;
    shape.usual_segment = joins_taps ? problem.window.axes[2].taps * tap : problem.group_inputs;

    if (pixels_of_a_kind < few_pixels) {
        const Index pixels = problem.batch * problem.window.outputs();
        shape.widen_tiles(planner.target(), std::min(pixels, GemmShape::WideTile::most_rows));
    }

    const Index fitting = planner.caches().l1 * 3 / 4 / panels.row_bytes(0) * panels.atom().k;
    if (pixels_of_a_kind >= few_pixels || panels.atom().sum != f32 || tap >= 2 * fitting ||
        shape.chunks.size() <= fitting || panels.bytes() > planner.caches().l3 / 8) {
        return shape;
    }
    Index terms = fitting / granule * granule;
    for (Index fewer = terms; 2 * fewer > fitting && tap % terms != 0; fewer -= granule) {
        if (tap % fewer == 0) terms = fewer;
    }
    if (terms > 0) shape.chunks = Chunks(panels.k(), terms, terms);
    return shape;
}

// Whether all groups' weights stay in L2, so that a small block of pixels reads src only once.
bool caches_all_groups(const ConvolutionProblem& problem, const Planner& planner,
                       const Panels& panels) {
    return problem.groups > 1 && problem.src.layout.is_strided() &&
           panels.bytes() <= planner.caches().l2 / 3 / problem.groups;
}

struct DirectShape {
    DirectShape(const ConvolutionProblem& problem, const Planner& planner)
        : pixels(problem.batch * problem.window.outputs()),
          edges(problem.window),
          gemm(product_shape(problem, planner, real(pixels) / edges.kinds)),
          blocking(planner, gemm, pixels, new_bytes_per_pixel(problem),
                   block_pixels(problem, planner)) {
        const jit::Target& target = planner.target();

        // Each further kind of pixel costs about half a tile of one row.
        const double part_tiles = 0.5 * (edges.kinds - 1) * gemm.cycles(target, 1);

        // A segment that ends inside a group of the atom has that group put together byte by byte.
        const Index length = std::max<Index>(gemm.usual_segment, 1);
        const double segment_cycles = length % gemm.panels.atom().k == 0 ? 12 : 40;
        const double segments = real(gemm.panels.k() / length) * real(gemm.panels.count()) *
                                real(pixels) / real(blocking.limits.row_step);

        // With one vector, each product has a load of its own from a listed row.
        const double strain = problem.group_outputs <= target.lanes ? 1.2 : 1;
        constexpr double listing_cycles = 10;
        const double compute =
            (strain * blocking.compute_cycles + part_tiles + segment_cycles * segments) *
                edges.share_inside +
            listing_cycles * real(pixels);
        cycles = real(problem.groups) * overlapped(compute, blocking.memory_cycles);
    }

    [[nodiscard]] Index block_pixels(const ConvolutionProblem& problem,
                                     const Planner& planner) const {
        constexpr Index fewest = 96;
        if (!caches_all_groups(problem, planner, gemm.panels)) return preferred_pixels;
        const Index bytes = std::max<Index>(problem.groups * new_bytes_per_pixel(problem), 1);
        return std::clamp(planner.caches().l2 / 4 / bytes, fewest, preferred_pixels);
    }

    // Neighbouring windows overlap, so a pixel adds only a stride's worth of src.
    static Index new_bytes_per_pixel(const ConvolutionProblem& problem) {
        Index bytes = problem.group_inputs * bytes_of(problem.src.type);
        for (const ops::WindowAxis& axis : problem.window.axes) {
            bytes *= std::min(axis.stride, axis.taps);
        }
        return bytes;
    }

    Index pixels;
    Edges edges;
    GemmShape gemm;
    Blocking blocking;
    double cycles = 0;
};

// Under a filter of one tap, lines that continue each other are one line, which is quicker to list.
ConvolutionProblem with_long_lines(ConvolutionProblem problem, const Images& images) {
    const auto is_plain = [](const ops::WindowAxis& axis) {
        return axis.taps == 1 && axis.stride == 1 && axis.padding == 0 && axis.output == axis.input;
    };
    ops::WindowAxis& width = problem.window.axes[2];
    for (int i = 1; i >= 0 && is_plain(width) && is_plain(problem.window.axes[i]); --i) {
        const auto continues = [&](const ops::ImageStrides& strides) {
            return strides.space[i] == width.output * strides.space[2];
        };
        if (!continues(images.src) || !std::ranges::all_of(images.views, continues)) break;
        width.input = width.output *= std::exchange(problem.window.axes[i], {}).output;
    }
    return problem;
}

class Direct final : public Routine {
public:
    Direct(const ConvolutionProblem& problem, Planner& planner)
        : images_(problem),
          problem_(with_long_lines(problem, images_)),
          shape_(problem, planner),
          gemm_(planner, shape_.gemm, limits().rows, limits().panel_step),
          packer_(planner, problem),
          list_bytes_(PixelBlock::memory_bytes(images_, limits().rows)) {}

    void run(const Buffers& buffers, const Team& team) const override {
        const int workers = team.workers_for(shape_.cycles);
        const TaskGrid grid(problem_.groups, shape_.pixels, gemm_.panels().count(), limits(),
                            workers);
        team.for_each(grid.count(), workers, [&](Index task, std::byte* scratch) {
            // A block of pixels goes through all groups before the next, and so is listed once.
            const Index groups = problem_.groups;
            task = task % groups * (grid.count() / groups) + task / groups;
            compute(buffers, grid[task], scratch);
        });
    }

    [[nodiscard]] std::string describe() const override {
        return text("{} pixels in blocks of {}, {}", shape_.pixels, limits().rows,
                    gemm_.describe());
    }

    [[nodiscard]] Workspace workspace() const override {
        return {.per_worker = cache_line + list_bytes_ + gemm_.scratch_bytes(false)};
    }

    [[nodiscard]] const Packer* packer() const override { return &packer_; }

private:
    // What a worker remembers from one task to the next, in the first line of its scratch.
    struct alignas(cache_line) Notes {
        const std::byte* resident_weights;
        PixelBlock::Listed listed;
    };

    [[nodiscard]] const TaskGrid::Limits& limits() const { return shape_.blocking.limits; }

    void compute(const Buffers& buffers, const TaskGrid::Task& task, std::byte* scratch) const {
        const Index group = task.product;
        Views views;
        for (int view = 0; view < std::ssize(images_.views); ++view) {
            const Index channel = images_.views[view].channel;
            views[view] = {buffers.view(view) + group * problem_.group_outputs * channel, channel,
                           0, 0};
        }
        const Panels& panels = gemm_.panels();
        const std::byte* src = buffers.src + group * images_.src_group;
        const std::byte* weights = buffers.weights + group * panels.bytes();
        Gemm::Block block{.panels = task.panels, .weights = weights, .views = views.data()};
        if (const auto& points = problem_.src_zero_points) {
            block.a_zero_points =
                buffers[Role::src_zero_points] + group * problem_.group_inputs * points->stride;
        }
        if (const auto& points = problem_.weights_zero_points) {
            block.b_zero_points = buffers[Role::weights_zero_points] +
                                  group * problem_.group_outputs * points->stride;
        }
        Notes& notes = *reinterpret_cast<Notes*>(scratch);
        if (shape_.blocking.weights_fit) block.resident = &notes.resident_weights;
        if (task.panels.end == panels.count() &&
            (group + 1 < problem_.groups || task.rows.end == shape_.pixels))
            block.next_weights = weights + panels.bytes();

        // Right where dst has no gaps, and only a hint elsewhere.
        const Index stride = images_.views.front().space[2];
        block.next_rows =
            following_rows(buffers.dst + task.rows.begin * stride, stride, task.rows.size(),
                           panels.n() * bytes_of(problem_.dst.type));
        std::byte* lists = scratch + cache_line;
        gemm_.multiply(PixelBlock(problem_, images_, shape_.gemm.zero_points.period, task.rows, src,
                                  notes.listed, lists),
                       block, lists + list_bytes_);
    }

    Images images_;
    ConvolutionProblem problem_;
    DirectShape shape_;
    Gemm gemm_;
    FilterPacker packer_;
    Index list_bytes_;
};

Offer offer(const ConvolutionProblem& problem, const Planner& planner) {
    const DirectShape shape(problem, planner);
    const Panels& panels = shape.gemm.panels;
    return {
        .cycles = shape.cycles + FilterPacker::cycles_per_run(problem, planner.target(), panels),
        .weights_format = FilterPacker::format(problem, panels)};
}

std::unique_ptr<Routine> build(const ConvolutionProblem& problem, Planner& planner) {
    return std::make_unique<Direct>(problem, planner);
}

}  // namespace

ConvolutionStrategy direct_convolution() { return {"direct", offer, build}; }

}  // namespace lanewise::cpu
