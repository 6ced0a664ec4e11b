#include "cpu/softmax/strategies.hpp"

#include <limits>

#include "core/text.hpp"
#include "cpu/boxwise.hpp"
#include "cpu/softmax/route.hpp"
#include "cpu/staged.hpp"

// The strategies are one routine, which takes a tile of rows through a kernel whose vectors lie
// along the rows or across them. What that kernel cannot reach is copied through scratch memory.
namespace lanewise::cpu::softmax {
namespace {

using Stage = SoftmaxKernel::Stage;

constexpr Index most_split_rows = 8;

// The task as far from the end of its worker's share as this one is from the start.
Index mirrored(Index task, Index tasks, int workers) {
    for (int worker = 0;; ++worker) {
        const Interval own = share(tasks, workers, worker);
        if (own.contains(task)) return own.begin + own.end - 1 - task;
    }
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
        if (route_->keeps_copies) {
            return {.shared = statistics_bytes() + nest_.all_rows() * chunks() * route_->bytes};
        }
        return {statistics_bytes(), route_->bytes * (route_->spec.gradient ? 2 : 1)};
    }

private:
    using Places = std::array<const std::byte*, most_tensors>;

    [[nodiscard]] Index statistics_bytes() const {
        return way_ == Way::split ? nest_.all_rows() * Index{sizeof(ChunkStatistics)} : 0;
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
        if (nest_.all_rows() > most_split_rows) refusal_ = "there are many rows";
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
    // A split wakes its threads twice, and wins where it applies.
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
         std::span(reinterpret_cast<ChunkStatistics*>(team.shared()), nest_.all_rows())) {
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

    const int workers = team.workers_for(cycles_);
    team.for_each(tasks, workers, [&](Index task, std::byte* scratch) {
        // What a worker has measured last is still in its cache.
        if (stage == Stage::finish) task = mirrored(task, tasks, workers);
        SoftmaxKernel::Arguments arguments{.scale = buffers[Role::src_scales]};
        if (stage != Stage::whole) {
            arguments.statistics =
                reinterpret_cast<ChunkStatistics*>(team.shared()) + task / parts[0];
            arguments.chunk = task % parts[0];
            if (route_->keeps_copies) {
                scratch = team.shared() + statistics_bytes() + task * route_->bytes;
            }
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
