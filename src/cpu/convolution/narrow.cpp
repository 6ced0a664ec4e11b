#include "core/text.hpp"
#include "cpu/convolution/filters.hpp"
#include "cpu/convolution/images.hpp"
#include "cpu/convolution/strategies.hpp"
#include "cpu/gemm/blocking.hpp"
#include "cpu/kernels/stencil.hpp"

// Groups with too few output channels to fill a vector: depthwise, narrow groups, or a last layer
// that makes an image. The vectors run across groups instead: along the channels of src, or along
// those of dst with src spread over them.
namespace lanewise::cpu {
namespace {

using ops::ConvolutionProblem;

constexpr Index most_outputs = 8;

Index segments_of(const ops::Window& window) { return window.axes[0].taps * window.axes[1].taps; }

// The faster atom for these bytes, where it beats their products in f32 and needs no correction.
const jit::DotAtom* byte_atom(const ConvolutionProblem& problem, const jit::Target& target) {
    if (is_float(problem.src.type) || problem.has_zero_points()) return nullptr;
    const jit::DotAtom* atom = target.atom(problem.src.type, problem.weights->type);
    if (const jit::DotAtom* faster = seven_bit_atom(target, *atom)) atom = faster;
    return !atom->flip_a && atom->operations < atom->k && problem.group_inputs % atom->k == 0
               ? atom
               : nullptr;
}

struct NarrowShape {
    NarrowShape(const ConvolutionProblem& problem, const Planner& planner, bool spreads) {
        const jit::Target& target = planner.target();
        const auto& [depth, height, width] = problem.window.axes;
        const jit::DotAtom* atom = spreads ? byte_atom(problem, target) : nullptr;
        const Index inputs = problem.group_inputs / (atom != nullptr ? atom->k : 1);
        const Index group_lanes = std::max(inputs, spreads ? problem.group_outputs : 1);
        const Index groups = std::clamp<Index>(target.lanes / group_lanes, 1, problem.groups);
        stencil = {
            .groups = static_cast<int>(groups),
            .tail_groups = static_cast<int>(problem.groups % groups),
            .inputs = inputs,
            .outputs = static_cast<int>(problem.group_outputs),
            .spreads = spreads,
            .atom = atom != nullptr ? std::optional(*atom) : std::nullopt,
            .type = atom != nullptr ? f32 : problem.src.type,
            .src_zero_points = problem.src_zero_points,
            .weights_zero_points = problem.weights_zero_points,
            .position_bytes = ops::image_strides(problem.src.layout, problem.src.type).space[2],
            .epilogue = EpilogueSpec(atom != nullptr ? s32 : f32, problem, 1)};
        stencil.tap_bytes = stencil.sums(target.lanes) * target.vector_bytes();
        blocks = ceil_div(problem.groups, groups);
        chunks = ceil_div(inputs, target.lanes);
        lines = problem.batch * depth.output * height.output;
        segment_bytes = stencil.passes_per_segment(target.lanes) * width.taps * stencil.tap_bytes;
        block_bytes = segments_of(problem.window) * segment_bytes;

        const Index bytes = image_bytes(problem);
        const double memory = static_cast<double>(bytes) / target.core.l3_bandwidth;
        const auto compute = [&](double block) {
            constexpr double line_overhead = 20;
            return static_cast<double>(lines) *
                   (line_overhead + static_cast<double>(blocks) * block);
        };
        const double arithmetic = compute(stencil.fit(target, width, segments_of(problem.window)));
        cycles = overlapped(arithmetic, memory);

        const Caches& caches = planner.caches();
        call_lines = height.output;
        call_blocks = blocks;
        pass_blocks = blocks;
        const bool is_depthwise = problem.group_inputs * problem.group_outputs == 1;
        const bool stays_in_l2 = 2 * bytes <= 3 * caches.l2;
        const bool weights_crowd_l1 = blocks > 1 && blocks * block_bytes > caches.l1;
        if (Images::is_blocked(problem.src)) {
            // Each block is an image of its own, to be read in the order of its memory.
            const Index room = 2 * caches.l1 / ceil_div(bytes, lines * blocks);
            call_lines = std::max<Index>(room, 1);
            pass_blocks = call_blocks = std::clamp<Index>(room / height.output, 1, blocks);
        } else if (spreads && blocks == 1 && !stays_in_l2) {
            // A tile reads and writes little of each line. The hardware fetches along the lines.
            call_lines = std::max<Index>(caches.l1 / 2 / ceil_div(bytes, lines), 1);
        } else if (is_depthwise && !stays_in_l2 && stencil.type == f32 &&
                   2 * target.vector_bytes() == cache_line) {
            fit_half_lines(problem, target);
        } else if (stays_in_l2 || (weights_crowd_l1 && !(is_depthwise && arithmetic < memory))) {
            call_lines = std::max<Index>(caches.l2 / ceil_div(bytes, lines), 1);

            // From beyond L2, depthwise filters need long runs of memory more than reuse.
            if (stays_in_l2 || !is_depthwise) keep_windows_in_l1(problem.window, planner);

            // All lines read the weights, so those of a pass must stay in L2.
            const Index room = std::max<Index>(caches.l2 / 4 / block_bytes, 1);
            call_blocks = even_part(blocks, std::min(call_blocks, room));
            pass_blocks = even_part(blocks, round_up(room, call_blocks));
        } else if ((weights_crowd_l1 || !prefetch_if_hidden(problem)) && arithmetic < memory) {
            // The hardware's prefetch follows only a few streams, each through neighbouring lines.
            constexpr Index few_rows = 7;
            constexpr Index few_lines = 4;
            stencil.fit(target, width, segments_of(problem.window), few_rows);
            call_lines = few_lines;
        }
    }

    // The positions along a line that a tile reads.
    [[nodiscard]] Index reach() const {
        return (stencil.rows - 1) * stencil.stride + (stencil.taps - 1) * stencil.dilation + 1;
    }

    // Takes so few blocks at a time that a line finds in L1 what the line above it has read. That
    // shortens the runs of memory, which does not pay if a call has only two or three lines.
    void keep_windows_in_l1(const ops::Window& window, const Planner& planner) {
        constexpr Index fewest = 2;
        const ops::WindowAxis& height = window.axes[1];
        constexpr Index few_rereads = 4;
        const Index edges =
            ceil_div(std::max<Index>(height.padding, 0) + overhang(height), height.stride);
        const Index alike = std::max<Index>(height.output - edges, 1);
        if ((alike - 1) * (height.taps - height.stride) <= few_rereads) return;
        const Index vectors = (segments_of(window) + height.stride) * chunks * reach();
        const Index room =
            planner.caches().l1 / (vectors * planner.target().vector_bytes() + block_bytes);
        call_blocks = ceil_div(blocks, ceil_div(blocks, std::max(room, fewest)));
    }

    // A prefetch of the next tile pays only where there is enough arithmetic to hide it.
    bool prefetch_if_hidden(const ConvolutionProblem& problem) {
        constexpr Index products_per_line = 16;
        const bool flat = problem.window.axes[1].output == 1;
        const Index positions = flat ? stencil.rows * stencil.stride : reach();
        ahead_step = ceil_div(bytes_of(stencil.type) * stencil.groups * stencil.inputs * positions,
                              segments_of(problem.window) * chunks);
        const Index step_lines = ceil_div(ahead_step, cache_line);
        const bool hidden =
            step_lines * products_per_line <= stencil.rows * stencil.taps * stencil.outputs;
        stencil.ahead_lines = hidden ? step_lines : 0;
        return hidden;
    }

    // Two blocks in turn use each cache line, which leaves time to prefetch all that the next tile
    // reads anew. It must last until the second, even where all pixels fall into the same sets.
    void fit_half_lines(const ConvolutionProblem& problem, const jit::Target& target) {
        constexpr Index colliding_stride = 2048;
        constexpr Index most_lines = 16;
        constexpr Index few_taps = 5;  // More need a long tile to share their loads.
        const auto& [depth, height, width] = problem.window.axes;
        const Index most_rows = stencil.position_bytes % colliding_stride == 0 ? 3 : 7;
        if (width.taps <= few_taps)
            stencil.fit(target, width, segments_of(problem.window), most_rows);
        prefetch_if_hidden(problem);
        if (ahead_step <= most_lines * cache_line)
            stencil.ahead_lines = ceil_div(ahead_step, cache_line);
        stencil.ahead_rows = std::min({height.stride, height.taps, Index{2}});
        call_lines = 2;
    }

    Stencil stencil;
    Index blocks = 0;
    Index chunks = 0;
    Index lines = 0;
    Index segment_bytes = 0;  // Of packed weights.
    Index block_bytes = 0;
    Index call_lines = 0;  // The most that one call of the kernel takes.
    Index call_blocks = 0;
    Index pass_blocks = 0;  // The most that go through the lines together.
    Index ahead_step = 0;
    double cycles = 0;
};

// Rearranges the weights, seen as (group, output, input, depth, height, width), for the stencil.
ReorderPacker make_packer(const ConvolutionProblem& problem, const NarrowShape& shape,
                          Planner& planner) {
    const auto& [depth, height, width] = problem.window.axes;
    const Dims sizes{problem.groups, problem.group_outputs, problem.group_inputs,
                     depth.taps,     height.taps,           width.taps};
    const ops::ImageStrides bytes = ops::image_strides(problem.weights->layout, f32);
    Dims strides{problem.group_outputs * bytes.batch,
                 bytes.batch,
                 bytes.channel,
                 bytes.space[0],
                 bytes.space[1],
                 bytes.space[2]};
    for (Index& stride : strides) stride /= f32_bytes;

    const Index lanes = planner.target().lanes;
    const DataType type = shape.stencil.atom ? problem.weights->type : f32;
    const Index element = bytes_of(type);
    const Index tap = shape.stencil.tap_bytes / element;
    const Index pass = width.taps * tap;
    const Index segment = shape.segment_bytes / element;
    const Layout::Piece blocks{shape.blocks, shape.block_bytes / element};
    const Index inputs = std::min(problem.group_inputs, lanes);
    std::vector<std::vector<Layout::Piece>> pieces{{blocks, {shape.stencil.groups, inputs}},
                                                   {{problem.group_outputs, lanes}},
                                                   {{shape.chunks, pass}, {inputs, 1}},
                                                   {{depth.taps, height.taps * segment}},
                                                   {{height.taps, segment}},
                                                   {{width.taps, tap}}};
    if (shape.stencil.spreads) {
        const Index lane = f32_bytes / element;
        pieces[0] = {blocks, {shape.stencil.groups, problem.group_outputs * lane}};
        pieces[1] = {{problem.group_outputs, lane}};
        pieces[2] = {{shape.stencil.inputs, pass}, {lane, 1}};
    }
    return {Tensor::strided(problem.weights->type, sizes, strides),
            {type, Layout::from_pieces(sizes, pieces)},
            planner};
}

// The fewest slices of the blocks that make the largest of so many tasks about as small as can be.
Index even_slices(Index tasks, Index tiles, Index blocks) {
    const auto largest = [&](Index slices) {
        return ceil_div(tiles, tasks / slices) * ceil_div(blocks, slices);
    };
    const Index fair = ceil_div(tiles * blocks, tasks);
    Index best = 1;
    for (Index slices = 2; slices <= std::min(blocks, tasks) && largest(best) > fair + fair / 10;
         ++slices) {
        if (largest(slices) < largest(best)) best = slices;
    }
    return best;
}

class Narrow final : public Routine {
public:
    Narrow(const ConvolutionProblem& problem, Planner& planner, bool spreads)
        : problem_(problem),
          images_(problem),
          shape_(problem, planner, spreads),
          tiles_(shape_.stencil.tiles(problem.window.axes[2])),
          kernel_(planner.kernel(shape_.stencil)),
          packer_(make_packer(problem, shape_, planner)) {
        if (!shape_.stencil.atom || shape_.stencil.atom->dot != jit::Dot::u7_s8) return;
        Stencil exact = shape_.stencil;
        exact.atom = *planner.target().atom(problem.src.type, problem.weights->type);
        eight_bit_kernel_ = planner.kernel(exact);
        seven_bit_test_ = SevenBitTest(planner);
    }

    // The tiles of all lines are dealt out in runs, and the blocks in slices if that is more even.
    void run(const Buffers& buffers, const Team& team) const override {
        // A fast worker can take tasks from a slow one, but each task starts with a cold L1.
        constexpr double task_cycles = 100'000;
        const int workers = team.workers_for(shape_.cycles);
        const double each =
            workers == 1 ? 1 : std::clamp(shape_.cycles / workers / task_cycles, 1.0, 4.0);
        const Index tasks = workers * static_cast<Index>(each);
        const Index tiles = shape_.lines * tiles_;
        const Index slices = even_slices(tasks, tiles, shape_.blocks);
        const Index runs = std::min(tiles, tasks / slices);
        team.for_each(runs * slices, workers, [&](Index task, std::byte* scratch) {
            const Interval slice = share(shape_.blocks, slices, task % slices);
            for (Index block = slice.begin; block < slice.end; block += shape_.pass_blocks) {
                compute(buffers, share(tiles, runs, task / slices),
                        intersect(slice, {block, block + shape_.pass_blocks}), scratch);
            }
        });
    }

    [[nodiscard]] std::string describe() const override {
        return text("{} lines of {} tiles, each {} pixels by {} groups", shape_.lines, tiles_,
                    shape_.stencil.rows, shape_.stencil.groups);
    }

    [[nodiscard]] Workspace workspace() const override {
        return {.per_worker = segments_of(problem_.window) * Index{sizeof(Stencil::Segment)}};
    }

    [[nodiscard]] const Packer* packer() const override { return &packer_; }

private:
    using Kernel = KernelRef<Stencil::Arguments>;

    // Lines of one image that have the same taps inside.
    struct Lines {
        Index image;
        Index depth;
        Interval heights;
    };

    void compute(const Buffers& buffers, Interval tiles, Interval blocks,
                 std::byte* scratch) const {
        const auto& [depth, height, width] = problem_.window.axes;
        while (!tiles.empty()) {
            const Index line = tiles.begin / tiles_;
            const Index plane = line / height.output;
            const Index y = line % height.output;
            const Index first = tiles.begin % tiles_;
            const Interval part{first, std::min(tiles_, first + tiles.size())};
            const Index whole =
                std::min({height.same_taps_until(y) - y, tiles.size() / tiles_, shape_.call_lines});
            const Index count = part.size() < tiles_ ? 1 : whole;
            const Lines lines{plane / depth.output, plane % depth.output, {y, y + count}};
            const Kernel kernel =
                !eight_bit_kernel_ || has_seven_bits(buffers.src, lines, part, blocks)
                    ? kernel_
                    : eight_bit_kernel_;
            for (Index block = blocks.begin; block < blocks.end; block += shape_.call_blocks) {
                multiply(kernel, buffers, lines, part,
                         {block, std::min(block + shape_.call_blocks, blocks.end)}, scratch);
            }
            tiles.begin += count * part.size();
        }
    }

    // Looks at the box of src around these tiles.
    bool has_seven_bits(const std::byte* src, const Lines& lines, Interval tiles,
                        Interval blocks) const {
        const ops::WindowAxis& width = problem_.window.axes[2];
        const Index size = shape_.stencil.groups;
        const Interval groups =
            intersect({blocks.begin * size, blocks.end * size}, {0, problem_.groups});
        return reads_seven_bits(
            seven_bit_test_,
            src + lines.image * images_.src.batch + groups.begin * images_.src_group,
            groups.size() * problem_.group_inputs, images_.src, problem_.window,
            {{{lines.depth, lines.depth + 1},
              lines.heights,
              shape_.stencil.outputs_of(width, tiles)}});
    }

    Stencil::Segment* list_segments(const Lines& lines, Stencil::Segment* list) const {
        const auto& [depth, height, width] = problem_.window.axes;
        const Interval depths = depth.taps_inside(lines.depth);
        const Interval heights = height.taps_inside(lines.heights.begin);
        for (Index d = depths.begin; d < depths.end; ++d) {
            for (Index h = heights.begin; h < heights.end; ++h) {
                *list++ = {depth.input_at(lines.depth, d) * images_.src.space[0] +
                               height.input_at(lines.heights.begin, h) * images_.src.space[1],
                           (d * height.taps + h) * shape_.segment_bytes};
            }
        }
        return list;
    }

    void multiply(Kernel kernel, const Buffers& buffers, const Lines& lines, Interval tiles,
                  Interval blocks, std::byte* scratch) const {
        const auto& [depth, height, width] = problem_.window.axes;
        const Stencil& stencil = shape_.stencil;
        const ops::ImageStrides& src = images_.src;
        const Index group = blocks.begin * stencil.groups;
        const bool has_tail = blocks.end == shape_.blocks && stencil.tail_groups > 0;
        auto* segments = reinterpret_cast<Stencil::Segment*>(scratch);
        Views views;
        Stencil::Arguments arguments{
            .weights = buffers.weights + blocks.begin * shape_.block_bytes,
            .views = views.data(),
            .lines = {lines.heights.size(), height.stride * src.space[1], 0},
            .blocks = {blocks.size() - (has_tail ? 1 : 0), stencil.groups * images_.src_group,
                       shape_.block_bytes},
            .tail_blocks = has_tail ? 1 : 0,
            .segments = segments,
            .segments_end = list_segments(lines, segments)};
        if (const auto& points = stencil.src_zero_points) {
            arguments.src_zero_points =
                buffers[Role::src_zero_points] + group * stencil.inputs * points->stride;
        }
        if (const auto& points = stencil.weights_zero_points) {
            arguments.weights_zero_points =
                buffers[Role::weights_zero_points] + group * points->stride;
        }
        const Index x = stencil.select(width, tiles, arguments);
        arguments.src = buffers.src + lines.image * src.batch + group * images_.src_group +
                        width.input_at(x, 0) * src.space[2];
        for (int view = 0; view < std::ssize(images_.views); ++view) {
            const auto& [batch, channel, space] = images_.views[view];
            views[view] = {buffers.view(view) + lines.image * batch +
                               group * stencil.outputs * channel + lines.depth * space[0] +
                               lines.heights.begin * space[1] + x * space[2],
                           channel, space[2], space[1]};
        }

        // The tile below this one; if there is none, the next along the line.
        const Index last = arguments.segments_end == segments ? 0 : arguments.segments_end[-1].src;
        arguments.ahead =
            last + (height.output == 1 ? shape_.reach() * src.space[2] : arguments.lines.src);
        arguments.ahead_step = shape_.ahead_step;
        arguments.ahead_stride = -height.dilation * src.space[1];
        kernel(arguments);
    }

    const ConvolutionProblem& problem_;
    Images images_;
    NarrowShape shape_;
    Index tiles_;  // Of a line.
    Kernel kernel_;
    Kernel eight_bit_kernel_;  // If the other is exact only for bytes below 128.
    SevenBitTest seven_bit_test_;
    ReorderPacker packer_;
};

template <bool Spreads>
Offer offer(const ConvolutionProblem& problem, const Planner& planner) {
    const jit::Target& target = planner.target();
    const Index most = Spreads ? Index{2} * target.lanes
                               : std::min<Index>(most_outputs, (target.vector_registers - 1) / 2);
    if (problem.group_outputs > most) return decline("a group has many output channels");
    if (Spreads && problem.group_outputs == 1) return decline("a group has one output channel");
    const bool has_atom = Spreads && byte_atom(problem, target) != nullptr;
    if (const char* refusal = Stencil::refusal(problem, Spreads, has_atom)) return decline(refusal);
    const NarrowShape shape(problem, planner, Spreads);
    const double packing =
        problem.constant_weights ? 0 : static_cast<double>(problem.weights->elements());

    // One tap shares no loads, and a matmul prefetches its rows better.
    const double reluctance =
        Spreads && problem.window.taps() == 1 && problem.groups == 1 ? 1.2 : 1;
    return {.cycles = reluctance * shape.cycles + packing,
            .weights_format =
                text("filters {} in {} groups, by {} lanes of {}{}",
                     tuple_text(problem.weights->shape()), problem.groups, target.lanes,
                     Spreads ? "dst" : "src",
                     shape.stencil.atom ? text(", as {}", name_of(problem.weights->type)) : "")};
}

template <bool Spreads>
std::unique_ptr<Routine> build(const ConvolutionProblem& problem, Planner& planner) {
    return std::make_unique<Narrow>(problem, planner, Spreads);
}

}  // namespace

ConvolutionStrategy narrow_convolution() { return {"narrow", offer<false>, build<false>}; }
ConvolutionStrategy spread_convolution() { return {"spread", offer<true>, build<true>}; }

}  // namespace lanewise::cpu
