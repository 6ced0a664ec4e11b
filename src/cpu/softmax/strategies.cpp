#include "cpu/softmax/strategies.hpp"

#include <limits>

#include "core/text.hpp"
#include "cpu/boxwise.hpp"
#include "cpu/kernels/softmax.hpp"
#include "cpu/reorder/block_copy.hpp"
#include "cpu/softmax/nest.hpp"
#include "cpu/staged.hpp"
#include "cpu/tiles.hpp"
#include "ops/reorder.hpp"

// The strategies are one routine, which takes a tile of rows through a kernel whose vectors lie
// along the rows or across them. What that kernel cannot reach is copied through scratch memory.
namespace lanewise::cpu::softmax {
namespace {

using Problem = ops::SoftmaxProblem;
using Stage = SoftmaxKernel::Stage;

enum class Way : std::uint8_t {
    split,   // Shares a few long rows among threads. The chunks depend on the length alone.
    direct,  // Copies nothing.
    tiled,   // Writes to scratch: for any strides, an epilogue, and short rows that are turned.
};

constexpr Index task_elements = 8192;
constexpr Index tile_elements = 2048;
constexpr Index most_split_rows = 8;
constexpr int streams = 4;

// How a way takes a nest with one direction of vectors, and what that costs.
struct Route {
    Route(const Problem& problem, const Nest& nest, const Planner& planner, Way way, bool along);

    SoftmaxKernel spec;
    bool copies_in = false;
    bool copies_out = false;

    // The largest task.
    Index planes = 1;
    Index rows = 1;
    Index length = 0;

    // A copy of it in scratch.
    Index row_stride = 0;
    Index element_stride = 0;
    Index bytes = 0;

    std::array<BlockCopy, first_operand> copies;  // By tensor.
    std::optional<RowEpilogueKernel> epilogue;
    double cycles = 0;

private:
    void size_tasks(const Nest& nest, const Planner& planner, Way way, bool along);
    void plan_copies(const Problem& problem, const Nest& nest, const jit::Target& target);
    [[nodiscard]] double kernel_cycles(const Nest& nest, const jit::Target& target) const;
};

Route::Route(const Problem& problem, const Nest& nest, const Planner& planner, Way way,
             bool along) {
    const jit::Target& target = planner.target();
    const LoopNest::Loop& lanes = along ? nest.elements : nest.rows;
    const auto is_adjacent = [&](Operand tensor, DataType type) {
        return lanes.extent == 1 || lanes.strides[tensor] == bytes_of(type);
    };
    const auto is_alike = [](const LoopNest::Loop* loop) {
        return loop->strides[src] == loop->strides[forward];
    };
    copies_in =
        !is_adjacent(src, problem.src.type) ||
        !std::ranges::all_of(std::array{&nest.planes, &nest.rows, &nest.elements}, is_alike) ||
        (problem.gradient && problem.extra(Role::forward_dst)->type != problem.src.type);
    copies_out =
        way == Way::tiled || !problem.epilogue.empty() || !is_adjacent(dst, problem.dst.type);

    size_tasks(nest, planner, way, along);
    spec.form.src = copies_in ? f32 : problem.src.type;
    spec.form.dst = copies_out ? f32 : problem.dst.type;
    spec.gradient = problem.gradient;
    spec.log = problem.log;
    spec.masked = problem.masked;
    spec.relaxed = problem.relaxed;
    spec.keeps_exponentials = !problem.gradient && !problem.log && spec.form.dst == f32 &&
                              !(way == Way::split && copies_out);
    if (const Tensor* scale = problem.extra(Role::src_scales)) spec.scale = scale->type;

    cycles = kernel_cycles(nest, target);
    if (way != Way::direct) plan_copies(problem, nest, target);
    cycles *= static_cast<double>(nest.planes.extent * nest.outer.iterations());
}

void Route::size_tasks(const Nest& nest, const Planner& planner, Way way, bool along) {
    const jit::Target& target = planner.target();
    const Index all_rows = nest.rows.extent;
    length = nest.elements.extent;

    // Long rows hide their own latency, and one at a time they stay in the cache between passes.
    const bool fit = 2 * streams * length * f32_bytes <= planner.caches().l1 / 2;
    spec.form = along ? RowForm::along_rows(target, length, fit ? streams : 1)
                      : RowForm::across_rows(target, length, all_rows, streams);
    const Index together = Index{spec.form.streams} * (along ? 1 : target.lanes);
    if (way == Way::split) {
        length = round_up(ceil_div(length, ChunkStatistics::capacity), task_elements);
    } else if (way == Way::direct) {
        rows = how_many(task_elements, length, all_rows, together);
        planes = how_many(task_elements, rows * length, nest.planes.extent);
    } else {
        // A copy that transposes wants whole vectors of rows.
        const bool turned =
            std::abs(nest.rows.strides[src]) < std::abs(nest.elements.strides[src]) ||
            nest.rows.strides[dst] < std::abs(nest.elements.strides[dst]);
        const bool whole = !along || (turned && length <= tile_elements);
        rows = how_many(tile_elements, length, all_rows, whole ? target.lanes : together);
    }

    // Whole vectors for each stream, and an odd number of them, which spreads over the cache.
    const Index pitch = (ceil_div(along ? length : rows, target.lanes) | 1) * target.vector_bytes();
    row_stride = along ? pitch : f32_bytes;
    element_stride = along ? f32_bytes : pitch;
    if (copies_in || copies_out) bytes = pitch * (along ? rows : length);
}

// The last tile has the tails, and the others whole vectors.
void Route::plan_copies(const Problem& problem, const Nest& nest, const jit::Target& target) {
    constexpr double call_cycles = 100;
    const auto tensors = tensors_of(problem);
    const auto& [all_rows, row_strides] = nest.rows;
    const auto& [elements, strides] = nest.elements;
    const auto add = [&](Operand tensor, const BlockCopy& copy) {
        copies[tensor] = copy;
        cycles += copy.cycles() + call_cycles;
    };
    for (const Operand each : {src, forward}) {
        if (!copies_in || (each == forward && !problem.gradient)) continue;
        add(each, {target,
                   {tensors[each]->type, f32},
                   {all_rows, row_strides[each], row_stride},
                   {elements, strides[each], element_stride}});
    }
    if (!copies_out) return;
    if (problem.epilogue.empty()) {
        return add(dst, {target,
                         {f32, problem.dst.type},
                         {all_rows, row_stride, row_strides[dst]},
                         {elements, element_stride, strides[dst]}});
    }

    // The epilogue sees each tensor as a matrix of the nest's rows.
    auto as_matrix = [&, number = int{dst}](const Tensor& tensor) mutable {
        const int i = number++;
        const Index size = bytes_of(tensor.type);
        return Tensor::strided(tensor.type, {nest.rows.extent, nest.elements.extent},
                               {nest.rows.strides[i] / size, nest.elements.strides[i] / size});
    };
    ops::Problem matrix;
    matrix.dst = as_matrix(problem.dst);
    matrix.epilogue = problem.epilogue;
    for (Step& step : matrix.epilogue) {
        if (has_operand(step.kind)) step.operand = as_matrix(step.operand);
    }
    const Index columns = spec.form.along ? elements : all_rows;
    epilogue = {EpilogueSpec(f32, matrix, spec.form.along ? 1 : 0), spec.form.tail};
    const Index lines = spec.form.along ? all_rows : elements;
    cycles += static_cast<double>(lines * ceil_div(columns, target.lanes)) *
              epilogue->epilogue.cycles(target.lanes);
}

// For one plane.
double Route::kernel_cycles(const Nest& nest, const jit::Target& target) const {
    const bool along = spec.form.along;
    const bool again = !spec.keeps_exponentials && !spec.log;
    const double vector_operations = spec.gradient ? (spec.log ? 16 : 6) : again ? 28 : 16;
    const double stream_operations = (along ? 32 : 16) * (spec.gradient ? 0.5 : 1);
    const Index count = ceil_div(nest.rows.extent, along ? 1 : target.lanes);
    const Index vectors = ceil_div(nest.elements.extent, along ? target.lanes : 1);
    return static_cast<double>(count) / target.core.multiply_adds *
           (static_cast<double>(vectors) * vector_operations + stream_operations);
}

class Method final : public Routine {
public:
    Method(const Problem& problem, Nest nest, const Planner& planner, Way way);

    [[nodiscard]] Offer offer() const { return {.cycles = cycles_, .refusal = refusal_}; }
    void fetch_kernels(Planner& planner);
    void run(const Buffers& buffers, const Team& team) const override;

    [[nodiscard]] std::string describe() const override {
        if (way_ == Way::split) return text("{} chunks of {} a row", chunks(), route_->length);
        return text("vectors {} rows, {} rows a task", route_->spec.form.along ? "along" : "across",
                    route_->planes * route_->rows);
    }

    // A worker has the copy of src, which becomes that of dst, and the copy of forward_dst.
    [[nodiscard]] Workspace workspace() const override {
        return {way_ == Way::split ? all_rows() * Index{sizeof(ChunkStatistics)} : 0,
                route_->bytes * (route_->spec.gradient ? 2 : 1)};
    }

private:
    using Places = std::array<const std::byte*, most_tensors>;

    [[nodiscard]] Index all_rows() const {
        return nest_.outer.iterations() * nest_.planes.extent * nest_.rows.extent;
    }
    [[nodiscard]] Index chunks() const { return ceil_div(nest_.elements.extent, route_->length); }

    void run_tasks(const Buffers& buffers, const Team& team, Stage stage) const;
    void run_task(const Places& at, SoftmaxKernel::Arguments& arguments, Stage stage,
                  std::byte* scratch) const;

    Nest nest_;
    Way way_;
    const char* refusal_ = nullptr;
    double cycles_ = 0;
    std::optional<Route> route_;
    std::array<KernelRef<SoftmaxKernel::Arguments>, 3> kernels_;  // By stage.
    KernelRef<RowEpilogueKernel::Arguments> epilogue_;
};

Method::Method(const Problem& problem, Nest nest, const Planner& planner, Way way)
    : nest_(std::move(nest)), way_(way) {
    const Index length = nest_.elements.extent;
    if (way == Way::split) {
        if (length < 2 * task_elements) refusal_ = "the rows are short";
        if (all_rows() > most_split_rows) refusal_ = "there are many rows";
        if (refusal_ != nullptr) return;
    }
    for (const bool along : {true, false}) {
        if (!along && way != Way::direct && length > tile_elements) continue;
        Route route(problem, nest_, planner, way, along);
        if (way == Way::direct && route.bytes > 0) continue;
        if (!route_ || route.cycles < route_->cycles) route_ = std::move(route);
    }
    if (!route_) {
        refusal_ = "there is an epilogue, or neither elements nor rows are adjacent in all tensors";
        return;
    }
    // A split does a little more work than the others, which its threads make up for.
    cycles_ = way == Way::split ? route_->cycles / 2 : route_->cycles;
}

void Method::fetch_kernels(Planner& planner) {
    SoftmaxKernel spec = route_->spec;
    for (const Stage stage : {Stage::whole, Stage::measure, Stage::finish}) {
        if ((stage == Stage::whole) == (way_ == Way::split)) continue;
        spec.stage = stage;
        kernels_[static_cast<int>(stage)] = planner.kernel(spec);
    }
    if (route_->copies_in) route_->copies[src].fetch_kernel(planner);
    if (route_->copies_in && spec.gradient) route_->copies[forward].fetch_kernel(planner);
    if (route_->epilogue) {
        epilogue_ = planner.kernel(*route_->epilogue);
    } else if (route_->copies_out) {
        route_->copies[dst].fetch_kernel(planner);
    }
}

void Method::run(const Buffers& buffers, const Team& team) const {
    if (way_ != Way::split) return run_tasks(buffers, team, Stage::whole);
    for (ChunkStatistics& row :
         std::span(reinterpret_cast<ChunkStatistics*>(team.shared()), all_rows())) {
        row.maxima.fill(std::numeric_limits<float>::lowest());
        row.sums.fill(0);
    }
    run_tasks(buffers, team, Stage::measure);
    run_tasks(buffers, team, Stage::finish);
}

void Method::run_tasks(const Buffers& buffers, const Team& team, Stage stage) const {
    const std::array loops{&nest_.elements, &nest_.rows, &nest_.planes};
    const std::array sizes{route_->length, route_->rows, route_->planes};
    std::array<Index, 3> parts{};
    for (int i = 0; i < 3; ++i) parts[i] = ceil_div(loops[i]->extent, sizes[i]);
    const Index tasks = parts[0] * parts[1] * parts[2] * nest_.outer.iterations();
    const std::size_t tensors = nest_.origin.size();
    const std::byte* forward_dst = route_->spec.gradient ? buffers[Role::forward_dst] : buffers.src;

    team.for_each(tasks, team.workers_for(cycles_), [&](Index task, std::byte* scratch) {
        SoftmaxKernel::Arguments arguments{.scale = buffers[Role::src_scales]};
        if (stage != Stage::whole) {
            arguments.statistics =
                reinterpret_cast<ChunkStatistics*>(team.shared()) + task / parts[0];
            arguments.chunk = task % parts[0];
        }
        const std::array sweeps{&arguments.rows.elements, &arguments.rows.rows,
                                &arguments.rows.planes};
        std::array<Index, 3> first{};
        for (int i = 0; i < 3; ++i) {
            if (parts[i] > 1) {
                first[i] = task % parts[i] * sizes[i];
                task /= parts[i];
            }
            *sweeps[i] = {std::min(sizes[i], loops[i]->extent - first[i]), loops[i]->strides[src],
                          loops[i]->strides[dst]};
        }
        std::array<Index, most_tensors> offsets;
        nest_.outer.locate(task, offsets);
        Places at;
        for (std::size_t t = 0; t < tensors; ++t) {
            Index offset = nest_.origin[t] + offsets[t];
            for (int i = 0; i < 3; ++i) offset += first[i] * loops[i]->strides[t];
            at[t] = offset + (t == src       ? buffers.src
                              : t == forward ? forward_dst
                                             : buffers.view(static_cast<int>(t) - dst));
        }
        run_task(at, arguments, stage, scratch);
    });
}

// `arguments` has the task's sweeps through the tensors.
void Method::run_task(const Places& at, SoftmaxKernel::Arguments& arguments, Stage stage,
                      std::byte* scratch) const {
    const Route& route = *route_;
    Rows& tile = arguments.rows;
    const Index rows = tile.rows.count;
    const Index length = tile.elements.count;
    tile.src = at[src];
    tile.dst = const_cast<std::byte*>(at[dst]);
    arguments.forward = at[forward] - at[src];
    // A kernel prefetches the row after its own.
    if (way_ == Way::split) tile.rows.src = route.length * tile.elements.src;

    if (route.copies_in) {
        const bool is_read = stage != Stage::finish || !route.spec.keeps_exponentials;
        if (is_read) route.copies[src](at[src], scratch, rows, length);
        if (route.spec.gradient) {
            route.copies[forward](at[forward], scratch + route.bytes, rows, length);
        }
        tile.src = scratch;
        tile.rows.src = route.row_stride;
        tile.elements.src = route.element_stride;
        arguments.forward = route.bytes;
    }
    if (route.copies_out) {
        tile.dst = scratch;
        tile.rows.dst = route.row_stride;
        tile.elements.dst = route.element_stride;
    }
    kernels_[static_cast<int>(stage)](arguments);
    if (!route.copies_out || stage == Stage::measure) return;
    if (!epilogue_)
        return route.copies[dst](scratch, const_cast<std::byte*>(at[dst]), rows, length);

    const bool along = route.spec.form.along;
    const LoopNest::Loop& columns = along ? nest_.elements : nest_.rows;
    const LoopNest::Loop& lines = along ? nest_.rows : nest_.elements;
    Views views;
    for (std::size_t t = dst; t < nest_.origin.size(); ++t) {
        views[t - dst] = {at[t], columns.strides[t], lines.strides[t], 0};
    }
    epilogue_({scratch, along ? route.row_stride : route.element_stride, along ? rows : length,
               along ? length : rows, views.data()});
}

template <Way way>
Strategy<Problem> strategy() {
    const auto offer = [](const Problem& problem, const Planner& planner) {
        std::optional<std::vector<Nest>> nests = nests_of(problem);
        if (!nests) return decline("its loops cannot follow the blocks of the tensors");
        Offer total;
        for (Nest& nest : *nests) {
            Offer part = Method(problem, std::move(nest), planner, way).offer();
            if (part.refusal != nullptr) return part;
            total.cycles += part.cycles;
        }
        return total;
    };
    const auto build = [](const Problem& problem, Planner& planner) {
        std::vector<Nest> nests = *nests_of(problem);
        std::vector<std::unique_ptr<Routine>> routines;
        for (Nest& nest : nests) {
            auto method = std::make_unique<Method>(problem, std::move(nest), planner, way);
            method->fetch_kernels(planner);
            routines.push_back(std::move(method));
        }
        return in_sequence(std::move(routines), problem.dst, planner);
    };
    constexpr std::array names{"split", "direct", "tiled"};
    return {names[static_cast<int>(way)], offer, build};
}

// In one dense layout, either the elements of a row are adjacent or the rows are.
Problem without_blocks(Problem problem) {
    const Layout plain = ops::nested_like(problem.dst.layout);
    problem.src.layout = problem.dst.layout = plain;
    for (ops::Extra& extra : problem.extras) {
        if (extra.role == Role::forward_dst) extra.tensor.layout = plain;
    }
    for (Step& step : problem.epilogue) {
        if (!step.operand.layout.is_strided()) step.operand.layout = plain;
    }
    return problem;
}

bool needs_no_tiles(const Problem& problem) {
    return problem.epilogue.empty() && tensors_of(problem)[forward]->type == problem.src.type;
}

}  // namespace
}  // namespace lanewise::cpu::softmax

namespace lanewise::cpu {

std::span<const Strategy<ops::SoftmaxProblem>> softmax_strategies() {
    using namespace softmax;
    static const std::array strategies{
        strategy<Way::split>(),
        strategy<Way::direct>(),
        strategy<Way::tiled>(),
        staged<Problem, without_blocks,
               either<Problem, needs_no_tiles, strategy<Way::direct>, strategy<Way::tiled>>>(),
    };
    return strategies;
}

}  // namespace lanewise::cpu
