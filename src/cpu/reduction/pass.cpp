#include "cpu/reduction/pass.hpp"

#include <cmath>
#include <cstdlib>
#include <functional>
#include <utility>

#include "core/loop_nest.hpp"
#include "cpu/kernels/reduction.hpp"

namespace lanewise::cpu::passes {
namespace {

using Lanes = PassKernel::Lanes;

// One loop, with a stride in bytes for each tensor. The results come first.
using Axis = LoopNest::Loop;

constexpr Index most_parts = 64;
constexpr Index least_part_points = 16'384;
constexpr Index least_part_terms = 64;  // So that merging the parts costs little.
constexpr Index prefetch_bytes = 2048;
constexpr Index prefetch_rows = 8;  // For a tile that goes down a strip of the columns.
constexpr double cycles_per_point = 0.4;

// Points that nested loops walk with constant strides.
struct Box {
    Dims offsets;
    std::vector<Axis> axes{};
    bool continues = false;  // Whether an earlier box has folded into the same results.
};

bool is_folded(const Axis& axis) { return axis.strides.front() == 0 && axis.extent != 1; }

// Adds a dimension to a box. There is a box for each block size that its size leaves some of.
void extend(const Box& box, std::span<const Operand> tensors, int dim, Index size,
            std::vector<Box>& boxes) {
    const auto offsets_at = [&](Index index) {
        Dims offsets;
        for (const Operand& each : tensors)
            offsets.push_back(offset_along(each.tensor, dim, index));
        return offsets;
    };
    const Dims blocks = *common_blocks(tensors, dim, size);
    Index start = 0;
    for (std::size_t top = blocks.size(); top-- > 0;) {
        const Index count = (size - start) / blocks[top];
        if (count == 0) continue;
        Box& next = boxes.emplace_back(box);
        const Dims offsets = offsets_at(start);
        std::ranges::transform(next.offsets, offsets, next.offsets.begin(), std::plus{});
        next.continues |= start > 0 && offsets.front() == 0;
        next.axes.push_back({count, offsets_at(blocks[top])});
        for (std::size_t i = top; i-- > 0;) {
            next.axes.push_back({blocks[i + 1] / blocks[i], offsets_at(blocks[i])});
        }
        start += count * blocks[top];
    }
}

// Merged, and in the order of one tensor's memory.
std::vector<Axis> nested(std::vector<Axis> axes, int tensors, int lead) {
    std::ranges::stable_sort(axes, std::greater{}, [&](const Axis& axis) {
        return axis.strides[lead] == 0 ? index_limit : std::abs(axis.strides[lead]);
    });
    LoopNest nest(tensors);
    for (const Axis& axis : axes) nest.push(axis.extent, axis.strides);
    return {nest.loops().begin(), nest.loops().end()};
}

template <class Test>
Index points_in(std::span<const Axis> axes, const Test& counts) {
    Index points = 1;
    for (const Axis& axis : axes) points *= counts(axis) ? axis.extent : 1;
    return points;
}

Lanes lanes_of(Index stride, DataType type) {
    return stride == 0                ? Lanes::repeated
           : stride == bytes_of(type) ? Lanes::adjacent
                                      : Lanes::strided;
}

// Takes out the axis with the least cost, or the innermost of several. It may have to make one up.
template <class Cost>
Axis take(std::vector<Axis>& axes, std::size_t tensors, const Cost& cost) {
    const auto best = std::ranges::min_element(axes.rbegin(), axes.rend(), {}, cost);
    if (best == axes.rend() || cost(*best) == HUGE_VAL) return {1, Dims(tensors)};
    Axis axis = std::move(*best);
    axes.erase(best.base() - 1);
    return axis;
}

// About the operations for each point, with vectors along an axis.
double column_cost(const PassKernel& kernel, const Axis& axis, Index terms, int lanes) {
    if (axis.extent == 0) return HUGE_VAL;
    const double share = 1.0 / static_cast<double>(std::max<Index>(terms, 1));
    double vector = 0;
    for (int t = 0; t < std::ssize(kernel.tensors); ++t) {
        const bool strided = lanes_of(axis.strides[t], kernel.tensors[t].type) == Lanes::strided;
        vector += (strided ? 8 + 2 * static_cast<double>(std::min<Index>(axis.extent, lanes)) : 1) *
                  (t < kernel.results ? share : 1);
    }
    const double used =
        static_cast<double>(axis.extent) / static_cast<double>(ceil_div(axis.extent, lanes));
    return vector / used + (is_folded(axis) ? 6 * share * kernel.results : 0);
}

// Chooses the columns, the rows and the tile, and puts the axes in the order of the kernel's loops.
void arrange(PassKernel& kernel, std::vector<Axis>& axes, int lanes) {
    const std::size_t tensors = kernel.tensors.size();
    const Index terms = points_in(axes, is_folded);
    Axis columns = take(axes, tensors,
                        [&](const Axis& axis) { return column_cost(kernel, axis, terms, lanes); });
    const bool along = is_folded(columns);
    const bool across = kernel.fold != Fold::none && !along;
    Axis rows = take(axes, tensors,
                     [&](const Axis& axis) { return is_folded(axis) == across ? 0 : HUGE_VAL; });

    // Enough vectors to hide the latency of a sum. Short rows share the work on their lanes.
    const int room =
        kernel.fold != Fold::none && kernel.results == 1 && kernel.steps.empty() ? 8 : 4;
    int vectors = static_cast<int>(std::min<Index>(ceil_div(columns.extent, lanes), room));
    kernel.rows = along ? 1 : room / vectors;
    if (along && rows.extent >= 4 && columns.extent < Index{8} * lanes &&
        terms < Index{32} * lanes) {
        kernel.rows = 4;
        vectors = 1;
    }
    if (kernel.rows > rows.extent) kernel.rows = 1;
    const bool one_tile = columns.extent <= Index{vectors} * lanes;
    kernel.columns = one_tile ? 0 : vectors * lanes;
    kernel.tail = static_cast<int>(one_tile ? columns.extent : columns.extent % kernel.columns);

    const Index turns = points_in(axes, is_folded) *
                        (along ? ceil_div(columns.extent, Index{vectors} * lanes)
                               : rows.extent / kernel.rows + rows.extent % kernel.rows);
    kernel.blocked = kernel.fold == Fold::sum && turns > sum_block;

    const auto folded = std::ranges::stable_partition(axes, std::not_fn(is_folded));
    const auto kept = static_cast<int>(folded.begin() - axes.begin());
    const bool rows_inside = !along && (across || one_tile);
    axes.insert(axes.begin() + kept, rows_inside ? columns : rows);
    axes.push_back(rows_inside ? rows : columns);
    kernel.loops = static_cast<int>(axes.size());
    kernel.kept_loops = kernel.fold == Fold::none ? kernel.loops : kept + 1;
    kernel.row_loop = rows_inside ? kernel.loops - 1 : kept;
    kernel.column_loop = rows_inside ? kept : kernel.loops - 1;

    for (std::size_t t = 0; t < tensors; ++t) {
        PassKernel::Access& access = kernel.tensors[t];
        access.lanes = lanes_of(columns.strides[t], access.type);
        access.prefetched &= access.lanes == Lanes::adjacent;
        access.streamed &= access.lanes == Lanes::adjacent && access.type == f32 &&
                           columns.extent * f32_bytes % cache_line == 0 &&
                           columns.extent % lanes == 0;
        for (int loop = 0; loop < kernel.loops; ++loop) {
            if (axes[loop].strides[t] != 0) access.moves |= std::uint64_t{1} << loop;
            access.streamed &=
                loop == kernel.column_loop || axes[loop].strides[t] % cache_line == 0;
        }
        // Rows that follow each other without a gap need no registers for their offsets.
        const Index width = access.lanes == Lanes::repeated ? 1 : one_tile ? kernel.tail : 0;
        if (rows.strides[t] == width * bytes_of(access.type)) access.row_stride = rows.strides[t];
    }
}

// How one loop is cut into tasks. It depends on the problem alone.
struct Cut {
    int loop = 0;
    Index size = 0;
    Index parts = 1;
};

// Prefers the loop with the longest stride, so that a task's memory lies together.
Cut cut_of(const PassKernel& kernel, std::span<const Axis> axes) {
    const Index points = points_in(axes, [](const Axis&) { return true; });
    const Index terms = points_in(axes, is_folded);
    const Index wanted = std::min(points / least_part_points, most_parts);
    Cut best{.size = axes.front().extent};
    std::pair<Index, Index> best_merit{1, index_limit};
    for (int loop = 0; loop < kernel.loops; ++loop) {
        const Axis& axis = axes[loop];
        const Index granule = loop == kernel.row_loop      ? kernel.rows
                              : loop == kernel.column_loop ? kernel.columns
                                                           : 1;
        const Index parts = is_folded(axis) ? std::min(wanted, terms / least_part_terms) : wanted;
        if (granule == 0 || parts < 2) continue;
        const Index size = round_up(ceil_div(axis.extent, parts), granule);
        const Cut cut{loop, size, ceil_div(axis.extent, size)};
        const std::pair merit{std::min(cut.parts, ceil_div(wanted, 4) + 1),
                              std::abs(axis.strides[kernel.results])};
        if (merit <= best_merit) continue;
        best = cut;
        best_merit = merit;
    }
    return best;
}

}  // namespace

Index offset_along(const Tensor& tensor, int dim, Index index) {
    if (tensor.elements() == 0) return 0;
    const auto pieces = tensor.layout.pieces(dim);
    Index offset = 0;
    for (std::size_t i = pieces.size(); i-- > 0; index /= pieces[i].extent) {
        offset += index % pieces[i].extent * pieces[i].stride;
    }
    return offset * bytes_of(tensor.type);
}

std::optional<Dims> common_blocks(std::span<const Operand> tensors, int dim, Index size) {
    Dims blocks{1};
    for (const Operand& each : tensors) {
        const auto pieces = each.tensor.layout.pieces(dim);
        Index block = 1;
        for (std::size_t i = pieces.size(); i-- > 1;) {
            block *= pieces[i].extent;
            const auto place = std::ranges::lower_bound(blocks, block);
            if (block < size && (place == blocks.end() || *place != block))
                blocks.insert(place, block);
        }
    }
    const auto clash = [](Index inner, Index outer) { return outer % inner != 0; };
    if (std::ranges::adjacent_find(blocks, clash) != blocks.end()) return std::nullopt;
    return blocks;
}

// The calls of one kernel that cover a box.
class Pass::Nest {
public:
    // Where a tensor's first part begins, and how far apart the parts are.
    struct Source {
        Slot slot{};
        Index offset = 0;
        Index step = 0;
    };

    // Appends a box's nest to a pass. If that cuts a fold, a second nest merges the parts.
    static void append(Pass& pass, PassKernel kernel, std::vector<Source> sources,
                       std::vector<Axis> axes, std::array<float, 2> parameters, Planner& planner) {
        const int lanes = planner.target().lanes;
        arrange(kernel, axes, lanes);
        const Cut cut = cut_of(kernel, axes);
        for (std::size_t t = 0; t < sources.size(); ++t) {
            sources[t].step = axes[cut.loop].strides[t] * cut.size;
        }
        if (cut.parts == 1 || !is_folded(axes[cut.loop])) {
            pass.nests_.emplace_back(kernel, std::move(sources), axes, cut, parameters, planner);
            return;
        }

        // Each part has results of its own, laid out like the real ones.
        PassKernel merge{.results = kernel.results, .fold = kernel.fold};
        merge.continues = std::exchange(kernel.continues, false);
        std::vector<Source> merged(sources.begin(), sources.begin() + kernel.results);
        Axis parts{cut.parts, Dims(kernel.results)};
        Index used = 0;
        for (int t = 0; t < kernel.results; ++t) {
            Index bytes = bytes_of(kernel.tensors[t].type);
            for (const Axis& axis : axes) bytes += (axis.extent - 1) * axis.strides[t];
            sources[t] = {Slot::parts, used, round_up(bytes, cache_line)};
            merged.push_back(sources[t]);
            parts.strides.push_back(sources[t].step);
            used += cut.parts * sources[t].step;
        }
        pass.parts_bytes_ = std::max(pass.parts_bytes_, used);
        pass.nests_.emplace_back(kernel, std::move(sources), axes, cut, parameters, planner);

        for (int t = 0; t < 2 * kernel.results; ++t) {
            merge.tensors.push_back({merged[t].slot, kernel.tensors[t % kernel.results].type});
        }
        std::erase_if(axes, is_folded);
        for (Axis& axis : axes) {
            axis.strides.resize(merge.tensors.size());
            std::copy_n(axis.strides.begin(), merge.results, axis.strides.begin() + merge.results);
        }
        axes.push_back(parts);
        axes = nested(std::move(axes), 2 * merge.results, merge.results);
        arrange(merge, axes, lanes);
        pass.nests_.emplace_back(merge, std::move(merged), axes, Cut{.size = axes.front().extent},
                                 parameters, planner);
    }

    Nest(const PassKernel& kernel, std::vector<Source> sources, std::span<const Axis> axes, Cut cut,
         std::array<float, 2> parameters, Planner& planner)
        : kernel_(planner.kernel(kernel)),
          sources_(std::move(sources)),
          parts_(cut.parts),
          cycles_(cycles_per_point *
                  static_cast<double>(points_in(axes, [](const Axis&) { return true; }))),
          parameters_(parameters) {
        if (kernel.tensors.front().streamed) {
            PassKernel cached = kernel;
            cached.tensors.front().streamed = false;
            streaming_ = std::exchange(kernel_, planner.kernel(cached));
        }
        for (const Axis& axis : axes) {
            loops_.push_back(axis.extent);
            loops_.insert(loops_.end(), axis.strides.begin(), axis.strides.end());
        }
        loops_.push_back(0);
        const bool strips = kernel.row_loop > kernel.column_loop && kernel.columns > 0;
        for (const Index stride : axes[kernel.row_loop].strides) {
            loops_.push_back(strips ? prefetch_rows * stride : prefetch_bytes);
        }
        last_loops_ = loops_;
        const std::size_t extent = cut.loop * (sources_.size() + 1);
        loops_[extent] = cut.size;
        last_loops_[extent] -= (cut.parts - 1) * cut.size;
    }

    void run(const Places& places, const Team* team) const {
        const auto run_part = [&](Index part, std::byte* /*scratch*/) {
            PassKernel::Arguments arguments;
            for (std::size_t t = 0; const Source& source : sources_) {
                arguments.data[t++] = places[source.slot] + source.offset + part * source.step;
            }
            arguments.loops = (part + 1 < parts_ ? loops_ : last_loops_).data();
            arguments.parameters = parameters_;
            const auto tensors = std::span(arguments.data).first(sources_.size());
            const bool streams = streaming_ && starts_line(tensors[0]) &&
                                 std::ranges::count(tensors, tensors[0]) == 1;
            (streams ? streaming_ : kernel_)(arguments);
        };
        if (team != nullptr && parts_ > 1)
            return team->for_each(parts_, team->workers_for(cycles_), run_part);
        for (Index part = 0; part < parts_; ++part) run_part(part, nullptr);
    }

private:
    KernelRef<PassKernel::Arguments> kernel_;
    KernelRef<PassKernel::Arguments> streaming_;
    std::vector<Source> sources_;
    Index parts_;
    double cycles_;
    std::array<float, 2> parameters_;
    Dims loops_;  // As the kernel takes them.
    Dims last_loops_;
};

Pass::Pass() = default;
Pass::Pass(Pass&&) noexcept = default;
Pass& Pass::operator=(Pass&&) noexcept = default;
Pass::~Pass() = default;

Pass::Pass(const Spec& spec, Planner& planner) {
    if (spec.fold == Fold::none && std::ranges::count(spec.shape, 0) > 0) return;
    std::vector<Operand> tensors = spec.results;
    tensors.insert(tensors.end(), spec.inputs.begin(), spec.inputs.end());
    std::vector<Box> boxes{{Dims(tensors.size())}};
    for (int dim = 0; dim < std::ssize(spec.shape); ++dim) {
        if (spec.shape[dim] == 0) {
            // The inputs seem to move in this empty loop, so that none is loaded in front of it.
            Axis empty{0, Dims(spec.results.size())};
            empty.strides.resize(tensors.size(), 1);
            for (Box& box : boxes) box.axes.push_back(empty);
        }
        if (spec.shape[dim] <= 1) continue;
        for (const Box& box : std::exchange(boxes, {}))
            extend(box, tensors, dim, spec.shape[dim], boxes);
    }

    PassKernel kernel{.formula = spec.formula,
                      .results = static_cast<int>(spec.results.size()),
                      .fold = spec.fold};
    for (const Step& step : spec.steps) kernel.steps.push_back({step.kind, {}, step.parameters});
    for (const Operand& each : tensors) {
        kernel.tensors.push_back({.slot = each.slot,
                                  .type = each.tensor.type,
                                  .prefetched = each.prefetched,
                                  .streamed = each.streamed});
    }
    for (Box& box : boxes) {
        std::vector<Nest::Source> sources;
        for (std::size_t t = 0; t < tensors.size(); ++t) {
            sources.push_back({tensors[t].slot, box.offsets[t]});
        }
        kernel.continues = box.continues;
        Nest::append(*this, kernel, std::move(sources),
                     nested(std::move(box.axes), static_cast<int>(tensors.size()), kernel.results),
                     spec.parameters, planner);
    }
}

void Pass::run(const Places& places, const Team* team) const {
    for (const Nest& nest : nests_) nest.run(places, team);
}

}  // namespace lanewise::cpu::passes
