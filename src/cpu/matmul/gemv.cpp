#include <cstring>
#include <utility>

#include "core/text.hpp"
#include "cpu/gemm/products.hpp"
#include "cpu/matmul/gemv_tiling.hpp"
#include "cpu/matmul/strategies.hpp"

// Matmul that streams its weights and unpacks them in registers: for a few rows, and for any number
// with quantised weights. GemvScheme describes the loops.
namespace lanewise::cpu {
namespace {

using ops::MatmulProblem;
using Plain = GemvScheme::Plain;
using Offsets = std::array<Index, Products::first_view + std::tuple_size_v<Views> + 2>;

// A piece of a panel, as a kernel reads it.
struct Piece {
    const std::byte* data = nullptr;
    Index stride = 0;
    Index column_bytes = 0;  // Of two columns, which is always whole.
};

// Takes one of so many shares of its rows out of a region.
Ranges take_share(Ranges& region, Index shares) {
    const Ranges first{region.data, region.width, region.stride, ceil_div(region.rows, shares)};
    if (region.rows > 1) {
        if (region.data != nullptr) region.data += first.rows * first.stride;  // Null in planning.
        region.rows -= first.rows;
    }
    return first;
}

// How a run goes through packed weights, or through plain ones.
struct Way {
    bool packed = true;
    Index piece = 0;
    Index square = 0;  // The elements along K that `transpose` takes at a time, if there is one.
    Index shares = 1;  // Of the next piece, of which it prefetches one.
    bool fetches_rows = false;  // Those of the next piece, in place of weights that stay in L2.
    Lookahead transposing{};
    PanelKernels<TransposeLanes> transpose{};
    PanelKernels<Gemv> unpack{};
    Tiling tiling{};
};

// Where things lie in a worker's scratch, behind the number of the rows whose scales it holds.
struct Scratch {
    Scratch(const GemvScheme& scheme) {
        const Index piece = std::min(scheme.packed_piece, round_up(scheme.panels.k(), 8));
        const Index rows = scheme.limits.rows;
        const auto take = [&](Index size) {
            return std::exchange(bytes, bytes + round_up(size, cache_line));
        };
        row_scales = take(rows * Index{sizeof(RowScale)});
        runs = take((piece / scheme.longest_run + piece / scheme.scales.group +
                     piece / scheme.zero_points.group + 4) *
                    Index{sizeof(Run)});
        src = take(rows * scheme.tile.src.stride());
        totals = take((scheme.chunks.levels() + 1) * scheme.limits.panels * rows *
                      scheme.panels.sum_bytes(0));
        packed = take(scheme.plain == Plain::by_pieces ? scheme.panels.offset(0, piece) : 0);
        unpacked = take(scheme.unpack ? piece * scheme.panels.sum_bytes(0) : 0);
    }

    Index bytes = cache_line;
    Index row_scales, runs, src, totals, packed, unpacked;
};

class GemvRoutine final : public Routine {
public:
    GemvRoutine(Planner& planner, const MatmulProblem& problem)
        : scheme_(problem, planner),
          panels_(scheme_.panels),
          bits_(bits_of(problem.weights->type)),
          scratch_(scheme_),
          packer_(planner, problem, panels_),
          src_stride_(stride_of(problem.src, problem.src.rank() - 1)),
          packed_(make_way(planner, true)),
          plain_(make_way(planner, false)) {
        const Gemv& tile = scheme_.tile;
        using enum ReadRows::Result;
        ReadRows read{
            .type = problem.src.type,
            .adjacent = ops::is_contiguous(problem.src.layout, problem.src.rank() - 1),
            .result = scales,
            .tail = static_cast<int>(problem.k % ReadRows::granule(planner.target().lanes))};
        if (problem.quantize_rows) measure_ = planner.kernel(read);
        read.result = !tile.integers ? floats : is_int4(tile.type) ? halved_bytes : bytes;
        read.quantizes = problem.quantize_rows;
        read.sums = tile.needs_row_sums();
        read.dst = tile.src;
        copy_ = planner.kernel(read);

        const DataType sum = tile.exact ? s32 : f32;
        const EpilogueSpec epilogue(sum, problem, problem.column_dim());
        finish_ = {planner, panels_, [&](int columns) {
                       return FinishTotals{columns, sum, problem.quantize_rows, epilogue};
                   }};
        for (const Tensor* view : epilogue_tensors(problem))
            column_strides_.push_back(stride_of(*view, problem.column_dim()));
    }

    void run(const Buffers& buffers, const Team& team) const override {
        const int workers = team.workers_for(scheme_.cycles);
        const TaskGrid grid(scheme_.loops.iterations(), scheme_.rows.extent, panels_.count(),
                            scheme_.limits, workers);
        team.for_each(grid.count(), workers, [&](Index task, std::byte* scratch) {
            const Index next = task + 1 < grid.count() ? task + 1 : 0;
            Task(*this, buffers, grid[task], scratch).compute(grid[next]);
        });
    }

    [[nodiscard]] std::string describe() const override {
        constexpr std::array plain{"by rows", "by columns", "packed by pieces"};
        return text(
            "{} products of {} rows in blocks of {}, tiles of {}x{}{}{}, K in runs of {} and {} "
            "chunks, plain weights {}",
            scheme_.loops.iterations(), scheme_.rows.extent, scheme_.limits.rows, scheme_.tile.rows,
            scheme_.tile.columns, scheme_.tile.integers ? " in integers" : "",
            scheme_.unpack ? " unpacked into the cache" : "", scheme_.longest_run,
            scheme_.chunks.count(), plain[static_cast<int>(scheme_.plain)]);
    }

    [[nodiscard]] Workspace workspace() const override { return {.per_worker = scratch_.bytes}; }
    [[nodiscard]] const Packer* packer() const override { return &packer_; }
    [[nodiscard]] bool reads_plain_weights() const override { return true; }

private:
    class Task {
    public:
        Task(const GemvRoutine& routine, const Buffers& buffers, const TaskGrid::Task& task,
             std::byte* scratch)
            : routine_(routine),
              scheme_(routine.scheme_),
              panels_(routine.panels_),
              way_(buffers.weights_packed ? routine.packed_ : routine.plain_),
              buffers_(buffers),
              task_(task),
              scratch_(scratch),
              runs_(reinterpret_cast<Run*>(scratch + routine.scratch_.runs)),
              row_scales_(reinterpret_cast<RowScale*>(scratch + routine.scratch_.row_scales)),
              panel_totals_(task.rows.size() * panels_.sum_bytes(0)),
              level_totals_(task.panels.size() * panel_totals_) {
            scheme_.loops.locate(task.product, offsets_);
        }

        void compute(const TaskGrid::Task& next) {
            if (routine_.measure_) measure_rows();
            const Chunks& chunks = scheme_.chunks;
            for (Index chunk = 0; chunk < chunks.count(); ++chunk) {
                const auto [level, addends] = chunks.addition(chunk);
                std::byte* totals = totals_at(level + addends);
                std::memset(totals, 0, level_totals_);
                for (Index k = chunks[chunk].begin; k < chunks[chunk].end; k += way_.piece) {
                    multiply({k, std::min(k + way_.piece, chunks[chunk].end)}, totals, next);
                }
                if (chunk + 1 == chunks.count()) {
                    finish(level, addends, views().data());
                } else if (addends > 0) {
                    finish(level, addends, nullptr);
                }
            }
        }

    private:
        [[nodiscard]] Index first_row(std::size_t tensor) const {
            return offsets_[tensor] + task_.rows.begin * scheme_.rows.strides[tensor];
        }

        [[nodiscard]] const std::byte* matrix(const Offsets& offsets) const {
            return buffers_.weights +
                   offsets[way_.packed ? Products::packed_weights : Products::plain_weights];
        }

        [[nodiscard]] std::byte* totals_at(Index level) const {
            return scratch_ + routine_.scratch_.totals + level * level_totals_;
        }

        [[nodiscard]] Views views() const {
            Views views;
            for (int view = 0; view < std::ssize(routine_.column_strides_); ++view) {
                views[view] = {.data = buffers_.view(view) + first_row(Products::first_view + view),
                               .column_stride = routine_.column_strides_[view],
                               .row_stride = scheme_.rows.strides[Products::first_view + view],
                               .line_stride = 0};
            }
            return views;
        }

        void read_rows(KernelRef<ReadRows::Arguments> kernel, Index k,
                       std::span<const Run> runs) const {
            kernel({.src = buffers_.src + first_row(Products::src) + k * routine_.src_stride_,
                    .rows = task_.rows.size(),
                    .row_stride = scheme_.rows.strides[Products::src],
                    .element_stride = routine_.src_stride_,
                    .runs = runs.data(),
                    .runs_end = runs.data() + runs.size(),
                    .scales = row_scales_,
                    .dst = scratch_ + routine_.scratch_.src});
        }

        // A worker's tasks mostly share their rows.
        void measure_rows() const {
            const Index number = 1 + task_.product * scheme_.rows.extent + task_.rows.begin;
            if (std::exchange(*reinterpret_cast<Index*>(scratch_), number) == number) return;
            const Run whole{panels_.k()};
            read_rows(routine_.measure_, 0, {&whole, 1});
        }

        [[nodiscard]] std::span<const Run> list_runs(Interval k) const {
            const GemvScheme::Part& scales = scheme_.scales;
            const GemvScheme::Part& points = scheme_.zero_points;
            Index scale = k.begin < scales.group ? 0 : k.begin / scales.group;
            Index point = k.begin < points.group ? 0 : k.begin / points.group;
            Run* run = runs_;
            for (Index begin = k.begin; begin < k.end; ++run) {
                const Index scale_end = (scale + 1) * scales.group;
                const Index point_end = (point + 1) * points.group;
                const Index end = std::min(
                    {k.end, (begin | (scheme_.longest_run - 1)) + 1, scale_end, point_end});
                *run = {end - begin, scale * scales.group_stride, point * points.group_stride};
                scale += end == scale_end ? 1 : 0;
                point += end == point_end ? 1 : 0;
                begin = end;
            }
            return {runs_, run};
        }

        // What is multiplied some panels after this one: far enough on to arrive in time.
        [[nodiscard]] Ranges region_after(Index panel, Interval k,
                                          const TaskGrid::Task& next) const {
            panel += std::min(routine_.panels_ahead(way_.packed), task_.panels.size());
            if (panel < task_.panels.end)
                return routine_.region(way_.packed, matrix(offsets_), panel, k);
            panel -= task_.panels.end;
            const auto from = [&](Index begin) {
                return Interval{begin, std::min(begin + way_.piece, panels_.k())};
            };
            if (k.end < panels_.k())
                return routine_.region(way_.packed, matrix(offsets_), task_.panels.begin + panel,
                                       from(k.end));
            Offsets offsets;
            scheme_.loops.locate(next.product, offsets);
            return routine_.region(way_.packed, matrix(offsets),
                                   std::min(next.panels.begin + panel, next.panels.end - 1),
                                   from(0));
        }

        [[nodiscard]] Ranges rows_after(Interval k, const TaskGrid::Task& next) const {
            const bool is_last = k.end == panels_.k();
            const TaskGrid::Task& task = is_last ? next : task_;
            const Index begin = is_last ? 0 : k.end;
            const Index stride = scheme_.rows.strides[Products::src];
            Offsets offsets;
            scheme_.loops.locate(task.product, offsets);
            return {buffers_.src + offsets[Products::src] + task.rows.begin * stride +
                        begin * routine_.src_stride_,
                    std::min(way_.piece, panels_.k() - begin) * routine_.src_stride_, stride,
                    task.rows.size()};
        }

        // It may fetch a part of `ahead`, and leaves the rest.
        [[nodiscard]] Piece locate(Index panel, Interval k, Ranges& ahead) const {
            const Ranges region = routine_.region(way_.packed, matrix(offsets_), panel, k);
            const Piece as_panel{region.data, panels_.row_bytes(panel),
                                 2 * panels_.atom().lane_bytes()};
            if (way_.packed) return as_panel;
            if (scheme_.plain == Plain::by_rows)
                return {region.data, region.stride, routine_.bits_ / 4};
            if (scheme_.plain == Plain::by_columns)
                return {region.data, region.stride, 2 * region.stride};
            std::byte* packed = scratch_ + routine_.scratch_.packed;
            Index done = 0;
            if (way_.square > 0 && k.size() >= way_.square) {
                const Index squares = k.size() / way_.square;
                const Index turns =
                    squares *
                    ceil_div(Index{panels_.columns(panel)} * panels_.atom().k, way_.square);
                way_.transpose[panel](
                    {region.data, region.stride, squares, packed,
                     way_.transposing.start(take_share(ahead, way_.shares), turns)});

                // The packer too is quickest at whole squares.
                const Index depth = panels_.atom().k;
                done = k.size() % way_.square == 0 ? k.size()
                                                   : (k.size() - way_.square) / depth * depth;
            }
            std::byte* rest = packed + panels_.offset(panel, done) - panels_.offset(panel);
            routine_.packer_.chunk_packer()(matrix(offsets_), panel, {k.begin + done, k.end}, rest);
            return {packed, as_panel.stride, as_panel.column_bytes};
        }

        // Points the arguments to the weights and their parts, so many columns into a panel.
        void aim(Gemv::Arguments& arguments, const Piece& piece, Index panel, Index column) const {
            const std::size_t parts = Products::first_view + routine_.column_strides_.size();
            const Index first = panel * panels_.width() + column;
            arguments.weights = piece.data + column / 2 * piece.column_bytes;
            arguments.weights_stride = piece.stride;
            if (scheme_.scales.tensor != nullptr) {
                arguments.scales = buffers_[Role::weights_scales] + offsets_[parts] +
                                   first * scheme_.scales.column_bits / 8;
            }
            if (scheme_.zero_points.tensor != nullptr) {
                arguments.zero_points = buffers_[Role::weights_zero_points] + offsets_[parts + 1] +
                                        first * scheme_.zero_points.column_bits / 8;
            }
        }

        [[nodiscard]] Piece unpack(const Piece& piece, Index panel,
                                   std::span<const Run> runs) const {
            Gemv::Arguments arguments{.runs = runs.data(),
                                      .runs_end = runs.data() + runs.size(),
                                      .totals = scratch_ + routine_.scratch_.unpacked,
                                      .totals_stride = panels_.sum_bytes(panel)};
            aim(arguments, piece, panel, 0);
            way_.unpack[panel](arguments);
            return {arguments.totals, arguments.totals_stride, 2 * bytes_of(f32)};
        }

        void multiply(Interval k, std::byte* totals, const TaskGrid::Task& next) const {
            const Run undivided{k.size()};
            const std::span<const Run> whole(&undivided, 1);
            const std::span<const Run> runs = list_runs(k);
            read_rows(routine_.copy_, k.begin, scheme_.tile.needs_row_sums() ? runs : whole);

            const Index rows = task_.rows.size();
            const bool fetches = way_.tiling.fetches() || way_.square > 0;
            const auto runs_of = [&](const Gemv& spec) {
                return spec.scales || spec.zero_points || !scheme_.unpack ? runs : whole;
            };
            const std::span<const Run> own = runs_of(scheme_.tile);
            Gemv::Arguments arguments{.runs = own.data(),
                                      .runs_end = own.data() + own.size(),
                                      .totals_stride = panels_.sum_bytes(0)};
            Ranges next_rows = way_.fetches_rows ? rows_after(k, next) : Ranges{};
            for (Index panel = task_.panels.begin; panel < task_.panels.end;
                 ++panel, totals += panel_totals_) {
                const int columns = panels_.columns(panel);
                Ranges ahead = way_.fetches_rows ? take_share(next_rows, task_.panels.end - panel)
                               : fetches         ? region_after(panel, k, next)
                                                 : Ranges{};
                Piece piece = locate(panel, k, ahead);
                if (scheme_.unpack) piece = unpack(piece, panel, runs_of(*scheme_.unpack));
                if (fetches) arguments.ahead = way_.tiling.fetching(ahead, rows, columns, k.size());
                way_.tiling.for_each(rows, columns, [&](auto kernel, Index row, Index column) {
                    aim(arguments, piece, panel, column);
                    arguments.src =
                        scratch_ + routine_.scratch_.src + row * scheme_.tile.src.stride();
                    arguments.totals = totals + row * arguments.totals_stride + column * 4;
                    kernel(arguments);
                });
            }
        }

        void finish(Index level, Index addends, const View* views) const {
            std::byte* totals = totals_at(level);
            for (Index panel = task_.panels.begin; panel < task_.panels.end;
                 ++panel, totals += panel_totals_) {
                routine_.finish_[panel]({.totals = totals,
                                         .rows = task_.rows.size(),
                                         .row_stride = panels_.sum_bytes(0),
                                         .addends = addends,
                                         .addend_stride = level_totals_,
                                         .scales = row_scales_,
                                         .views = views,
                                         .first_column = panel * panels_.width()});
            }
        }

        const GemvRoutine& routine_;
        const GemvScheme& scheme_;
        const Panels& panels_;
        const Way& way_;
        const Buffers& buffers_;
        TaskGrid::Task task_;
        Offsets offsets_;
        std::byte* scratch_;
        Run* runs_;
        RowScale* row_scales_;
        Index panel_totals_;  // Their bytes.
        Index level_totals_;
    };

    // The memory of a piece of a panel.
    [[nodiscard]] Ranges region(bool packed, const std::byte* matrix, Index panel,
                                Interval k) const {
        if (packed) {
            const Index begin = panels_.offset(panel, k.begin);
            return {matrix + begin, panels_.offset(panel, k.end) - begin};
        }
        const auto bytes = [&](Index elements) { return (elements * bits_ + 7) >> 3; };
        const auto [k_stride, n_stride] = scheme_.strides;
        const std::byte* first =
            matrix + bytes(k.begin * k_stride + panel * panels_.width() * n_stride);
        if (n_stride == 1) return {first, bytes(panels_.columns(panel)), bytes(k_stride), k.size()};
        return {first, bytes(k.size()), bytes(n_stride), panels_.columns(panel)};
    }

    // A plain row's part of a panel may be less than a cache line.
    [[nodiscard]] Index panels_ahead(bool packed) const {
        return packed || scheme_.strides.n != 1 ? 1 : 4;
    }

    [[nodiscard]] Way make_way(Planner& planner, bool packed) const {
        Way way{.packed = packed, .piece = packed ? scheme_.packed_piece : scheme_.plain_piece};
        const Index k = std::clamp<Index>(panels_.k(), 1, way.piece);
        Ranges ahead = region(packed, nullptr, 0, {0, k});
        Gemv tile = scheme_.tile;
        const int lanes = planner.target().lanes;
        if (!packed && scheme_.plain == Plain::by_columns) {
            const Index column_bytes = bytes_for(panels_.k(), tile.type);
            way.tiling = {
                planner, scheme_,
                Dots{.rows = scheme_.dots_rows,
                     .columns = lanes,
                     .src = tile.src,
                     .type = tile.type,
                     .bytes = tile.integers ? std::optional(tile.integers->atom) : std::nullopt,
                     .tail = static_cast<int>(panels_.k() / (tile.integers ? 4 : 1) % lanes),
                     .columns_ahead = k < panels_.k() ? 0 : Dots::best_ahead(column_bytes)}};
            return way;
        }

        if (!packed && scheme_.plain == Plain::by_pieces && scheme_.strides.k == 1 &&
            scheme_.strides.n != 1 && panels_.atom().lane_bytes() == 4 &&
            k >= lanes * panels_.atom().k) {
            way.square = Index{lanes} * panels_.atom().k;
            way.shares = scheme_.streams > 1 ? 2 : 4;
            way.transposing =
                Lookahead::covering(take_share(ahead, way.shares),
                                    k / way.square * panels_.width() / lanes, scheme_.streams);
            way.transpose = {planner, panels_,
                             [&](int columns) { return TransposeLanes{columns, way.transposing}; }};
        }

        Gemv unpack = scheme_.unpack.value_or(tile);
        if (!packed && scheme_.plain == Plain::by_rows) {
            (scheme_.unpack ? unpack : tile).depth = 1;
            if (!scheme_.unpack) tile.lead = 0;
            if (scheme_.fetches_next_panel) tile.lead = std::exchange(ahead, {}).width;
        }
        for (Gemv* spec : {&tile, &unpack}) spec->tail = static_cast<int>(panels_.k() % spec->turn);
        if (scheme_.unpack) {
            way.unpack = {planner, panels_, [&](int columns) {
                              unpack.columns = columns;
                              return unpack;
                          }};
        }
        way.fetches_rows = scheme_.unpack && way.square == 0 && src_stride_ > 0 &&
                           src_stride_ <= bytes_of(f32) &&
                           scheme_.rows.extent > GemvScheme::few_rows &&
                           panels_.bytes() <= planner.caches().l2 / 4;
        if (way.fetches_rows) {
            const Index rows = std::min(scheme_.limits.rows, scheme_.rows.extent);
            ahead = {nullptr, k * src_stride_, scheme_.rows.strides[Products::src],
                     ceil_div(rows, scheme_.limits.panels)};
        }
        way.tiling = {planner, scheme_, tile, ahead, k};
        return way;
    }

    GemvScheme scheme_;
    const Panels& panels_;
    Index bits_;  // Of a weight.
    Scratch scratch_;
    MatrixPacker packer_;
    Index src_stride_;
    Way packed_;
    Way plain_;
    KernelRef<ReadRows::Arguments> measure_;
    KernelRef<ReadRows::Arguments> copy_;
    PanelKernels<FinishTotals> finish_;
    std::vector<Index> column_strides_;  // By view.
};

std::unique_ptr<Routine> build(const MatmulProblem& problem, Planner& planner) {
    return std::make_unique<GemvRoutine>(planner, problem);
}

}  // namespace

MatmulStrategy gemv_matmul() { return {"gemv", GemvScheme::offer, build}; }

}  // namespace lanewise::cpu
