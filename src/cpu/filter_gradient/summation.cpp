#include "cpu/filter_gradient/summation.hpp"

#include <cmath>
#include <cstring>

#include "core/text.hpp"
#include "cpu/gemm/blocking.hpp"

// A worker's scratch holds: a line with a flag, the list to prefetch, the levels of its sums, and
// the strategy's part.
namespace lanewise::cpu {
namespace {

// Stages are added to the first level, runs of them to the second, and runs of those to the third.
constexpr Index levels = 3;

constexpr Index list_entries = 6144;
constexpr Index list_bytes = list_entries * Index{sizeof(void*)};

// Where the elements of a finished sheet lie.
TileCopy::Tile sheet_tile(const Division& d, Index vector_bytes) {
    const Index tap = d.line_bytes * (d.taps_outermost ? d.rows : 1);
    const Index row = d.line_bytes * (d.taps_outermost ? 1 : d.taps());
    const auto [depth, height, width] = d.tap_box;
    const Index inputs = d.inputs_of({0, d.lanes == Lanes::inputs ? 1 : d.most_rows}).size();
    return {.usual = {inputs, d.groups_of({0, 1}).size(), d.outputs_of({0, 1}).size(), depth,
                      height, width},
            .strides = {d.lanes == Lanes::inputs ? f32_bytes : row, f32_bytes,
                        d.lanes == Lanes::outputs ? f32_bytes : vector_bytes, height * width * tap,
                        width * tap, tap}};
}

}  // namespace

// The blocks of the filters, for each split. They follow the number of threads, and change no bit.
class Summation::Tasks {
public:
    Tasks(const Division& d, Index splits, int workers)
        : division_(d),
          tap_boxes_(d.tap_boxes()),
          unit_blocks_(
              std::clamp(workers > 1 ? ceil_div(4 * Index{workers}, splits * tap_boxes_) : 1,
                         ceil_div(d.units, d.most_units), d.units)),
          grid_(splits * tap_boxes_ * unit_blocks_, std::max<Index>(d.rows, 1), d.panels,
                {.rows = d.most_rows,
                 .row_step = d.row_step,
                 .panels = d.most_panels,
                 .tasks_per_worker = 1},
                workers) {}

    [[nodiscard]] Index count() const { return grid_.count(); }

    [[nodiscard]] Index split(Index task) const {
        return grid_[task].product / (tap_boxes_ * unit_blocks_);
    }

    [[nodiscard]] Interval stages(Index task) const {
        return share(division_.stages(), division_.splits, split(task));
    }

    [[nodiscard]] FilterBlock block(Index task) const {
        const TaskGrid::Task part = grid_[task];
        return {share(division_.units, unit_blocks_, part.product / tap_boxes_ % unit_blocks_),
                part.product % tap_boxes_, intersect(part.rows, {0, division_.rows}), part.panels};
    }

private:
    const Division& division_;
    Index tap_boxes_;
    Index unit_blocks_;
    TaskGrid grid_;
};

Summation::Summation(Planner& planner, const Division& division, const ImageTile& inputs,
                     const ImageTile& outputs)
    : division_(division),
      kernels_{Kernel(planner, division.kernel(0)),
               Kernel(planner, division.kernel(division.panels - 1))},
      adder_(planner, {.vector_rows = true}),
      ones_(planner.target().lanes, 1.0F),
      inputs_(inputs),
      outputs_(outputs),
      sheet_(sheet_tile(division, planner.target().vector_bytes())),
      filters_(planner, TileCopy::Kind::tile_to_filters, division.problem->dst,
               division.problem->groups, sheet_) {}

const std::byte* Summation::ones() const {
    return reinterpret_cast<const std::byte*>(ones_.data());
}

Index Summation::level_bytes() const {
    const Division& d = division_;
    const Index lines = d.most_units * d.most_panels * (1 + d.most_rows * d.row_lines);
    return round_up(lines * d.line_bytes, cache_line);
}

Index Summation::split_bytes() const {
    const Division& d = division_;
    return d.units * d.tap_boxes() * d.panels * (1 + d.rows * d.taps()) * d.line_bytes;
}

Workspace Summation::workspace() const {
    return {.shared = division_.most_splits > 1 ? division_.most_splits * split_bytes() : 0,
            .per_worker = cache_line + list_bytes + levels * level_bytes() + scratch_bytes()};
}

std::string Summation::describe() const {
    const Division& d = division_;
    return text(
        "blocks of {} groups, {} outputs, {} inputs and {} taps, {} stages of {} pixels in "
        "{} splits, up to {} tasks",
        d.groups_of({0, d.most_units}).size(), d.outputs_of({0, d.most_panels}).size(),
        d.inputs_of({0, d.most_rows}).size(), join(d.tap_box, "x"), d.stages(), join(d.stage, "x"),
        d.splits, real(d.splits) * d.smallest_blocks());
}

// With sheets of zeros.
Summation::Work Summation::start(const Buffers& buffers, const FilterBlock& block,
                                 std::byte* scratch) const {
    std::byte* sheets = scratch + cache_line + list_bytes;
    const Index bytes = (1 + block.rows.size() * division_.row_lines) * division_.line_bytes;
    std::memset(sheets, 0, block.units.size() * block.panels.size() * bytes);
    return {buffers, block, sheets, bytes, sheets + levels * level_bytes(), {}};
}

void Summation::add(std::byte* sums, const std::byte* terms, Index bytes, Sweep each) const {
    const Index vector_bytes = std::ssize(ones_) * f32_bytes;
    OuterProducts::Arguments arguments{.a = terms,
                                       .b = ones(),
                                       .pixels = each.count,
                                       .a_step = each.src,
                                       .sums = sums,
                                       .row_stride = vector_bytes};
    arguments.set_rows(bytes / vector_bytes, adder_.tallest);
    adder_.code(arguments);
}

TileBox Summation::filters_box(const FilterBlock& block) const {
    const auto [depth, height, width] = division_.taps_of(block);
    return {division_.inputs_of(block.rows),
            division_.groups_of(block.units),
            division_.outputs_of(block.panels),
            depth,
            height,
            width};
}

void Summation::list_sources(const Buffers& buffers, const FilterBlock& block, const Stage& pixels,
                             AheadList& ahead) const {
    if (!division_.lists_sources) return;
    inputs_.list(buffers.src, division_.input_box(block, pixels), ahead);
    outputs_.list(buffers.weights, division_.output_box(pixels, block.units, block.panels), ahead);
}

void Summation::sum(Work& work, const Tasks& tasks, Index task) const {
    const Interval stages = tasks.stages(task);
    const Index bytes = work.block.units.size() * work.block.panels.size() * work.sheet_bytes;
    const Index run =
        std::max(division_.longest_run, static_cast<Index>(std::cbrt(real(stages.size()))));
    const auto level = [&](Index number) { return work.sheets + number * level_bytes(); };
    const auto carry = [&](Index from, bool first) {
        if (first) std::memset(level(from + 1), 0, bytes);
        add(level(from + 1), level(from), bytes);
        std::memset(level(from), 0, bytes);
    };

    auto* const list = reinterpret_cast<const std::byte**>(work.sheets - list_bytes);
    Stage next = stages.empty() ? Stage{} : division_.stage_at(stages.begin);
    for (Index done = 0; done < stages.size(); ++done) {
        if (done > 0 && done % run == 0) carry(0, done == run);
        if (done > 0 && done % (run * run) == 0) carry(1, done == run * run);

        // After its last stage a worker writes the filters, and most likely takes the next task.
        AheadList ahead{list, list + list_entries};
        const Stage stage = next;
        if (done + 1 < stages.size()) {
            next = division_.stage_after(stage);
            list_sources(work.buffers, work.block, next, ahead);
        } else {
            if (division_.splits == 1)
                filters_.list(work.buffers.dst, filters_box(work.block), ahead);
            if (division_.lists_sources && task + 1 < tasks.count()) {
                list_sources(work.buffers, tasks.block(task + 1),
                             division_.stage_at(tasks.stages(task + 1).begin), ahead);
            }
        }
        work.arguments.ahead = list;
        work.arguments.ahead_end = ahead.next;
        accumulate(work, stage);
    }
    if (stages.size() > run) add(level(0), level(1), bytes);
    if (stages.size() > run * run) add(level(0), level(2), bytes);

    for (Index sheet = 0; sheet < bytes; sheet += work.sheet_bytes) {
        finish(work.sheets + sheet + division_.line_bytes, work.block.rows.size());
    }
}

// Calls visit(own, partial, bytes) for each run of a task's finished sums, and its place in a
// split.
template <class Visit>
void Summation::for_each_partial(const Work& work, std::byte* split, const Visit& visit) const {
    const Division& d = division_;
    const auto& [units, tap_box, rows, panels] = work.block;
    const Index row_bytes = d.taps() * d.line_bytes;
    for (Index unit = units.begin; unit < units.end; ++unit) {
        for (Index panel = panels.begin; panel < panels.end; ++panel) {
            const Index number = (tap_box * d.units + unit) * d.panels + panel;
            std::byte* partial = split + number * (d.line_bytes + d.rows * row_bytes);
            std::byte* own = work.sheet(unit, panel);
            if (d.sums_bias(work.block)) visit(own, partial, d.line_bytes);
            if (rows.empty()) continue;
            visit(own + d.line_bytes, partial + d.line_bytes + rows.begin * row_bytes,
                  rows.size() * row_bytes);
        }
    }
}

void Summation::write(const Work& work) const {
    const Division& d = division_;
    const auto& [units, tap_box, rows, panels] = work.block;
    auto* const bias = reinterpret_cast<float*>(work.buffers[Role::bias_gradient]);
    const Index rows_at_once = d.lanes == Lanes::inputs ? 1 : d.most_rows;
    const Index row_bytes = d.line_bytes * (d.taps_outermost ? 1 : d.taps());
    for (Index unit = units.begin; unit < units.end; ++unit) {
        for (Index panel = panels.begin; panel < panels.end; ++panel) {
            const std::byte* sheet = work.sheet(unit, panel);
            TileBox box = filters_box({{unit, unit + 1}, tap_box, rows, {panel, panel + 1}});
            for (Index row = rows.begin; row < rows.end; row += rows_at_once) {
                box[outer_loop] = d.inputs_of(intersect(rows, {row, row + rows_at_once}));
                filters_(sheet + d.line_bytes + (row - rows.begin) * row_bytes, work.buffers.dst,
                         box);
            }
            if (!d.sums_bias(work.block)) continue;
            const Interval groups = box[group_loop];
            const Interval outputs = box[channel_loop];
            for (Index group = 0; group < groups.size(); ++group) {
                float* first =
                    bias + (groups.begin + group) * d.problem->group_outputs + outputs.begin;
                for (Index output = 0; output < outputs.size(); ++output) {
                    std::memcpy(first + output,
                                sheet + group * f32_bytes + output * sheet_.strides[channel_loop],
                                sizeof(float));
                }
            }
        }
    }
}

void Summation::run(const Buffers& buffers, const Team& team) const {
    const Index splits = division_.splits;
    const int workers = team.workers_for(division_.cycles);
    const Tasks tasks(division_, splits, workers);
    team.for_each(tasks.count(), workers, [&](Index task, std::byte* scratch) {
        Work work = start(buffers, tasks.block(task), scratch);
        if (std::exchange(*scratch, std::byte{1}) == std::byte{0}) prepare(work.scratch);
        sum(work, tasks, task);
        if (splits == 1) {
            write(work);
        } else {
            for_each_partial(work, team.shared() + tasks.split(task) * split_bytes(),
                             [](const std::byte* own, std::byte* partial, Index bytes) {
                                 std::memcpy(partial, own, bytes);
                             });
        }
    });
    if (splits == 1) return;

    constexpr double bytes_a_cycle = 8;
    const int adders = team.workers_for(real(splits * split_bytes()) / bytes_a_cycle);
    const Tasks blocks(division_, 1, adders);
    team.for_each(blocks.count(), adders, [&](Index task, std::byte* scratch) {
        const Work work = start(buffers, blocks.block(task), scratch);
        for_each_partial(work, team.shared(), [&](std::byte* own, std::byte* partial, Index bytes) {
            add(own, partial, bytes, {splits, split_bytes()});
        });
        write(work);
    });
}

}  // namespace lanewise::cpu
