#include "cpu/reduction/slabs.hpp"

#include <cstdlib>
#include <numeric>
#include <utility>

#include "core/text.hpp"
#include "cpu/jit/float_mode.hpp"

namespace lanewise::cpu::passes {
namespace {

// Large slabs spread the cost of the passes over their tables. But they must stay in L2, and a
// small problem must still have a few for the threads.
constexpr Index least_slab_elements = 8192;
constexpr Index l2_bytes_per_element = 32;
constexpr Index few_slabs = 8;
constexpr Index most_cells = 2048;  // Keeps the tables small.

// Hardware prefetchers follow a run of memory to the end of its page.
constexpr Index least_run_bytes = 4096;

// Each dimension in which the last slab may be smaller doubles the passes to plan.
constexpr int most_blocked_cuts = 2;

Index inner_stride(const Tensor& tensor, int dim) {
    const auto pieces = tensor.layout.pieces(dim);
    return pieces.empty() ? 0 : pieces.back().stride;
}

// The bytes that each index of a dimension takes up. A broadcast counts as the outermost.
Index pitch_of(const Tensor& tensor, int dim) {
    const auto pieces = tensor.layout.pieces(dim);
    if (pieces.empty() || pieces.front().stride == 0) return index_limit;
    const Index block = tensor.layout.padded_size(dim) / pieces.front().extent;
    return ceil_div(std::abs(pieces.front().stride) * bytes_of(tensor.type), block);
}

}  // namespace

Offer offer_for(std::span<const Operand> tensors, const Planner& planner) {
    const Tensor& src = tensors.front().tensor;
    int columns = -1;
    for (int dim = 0; dim < src.rank(); ++dim) {
        if (!common_blocks(tensors, dim, src.size(dim))) {
            return decline("its loops cannot follow the blocks of all tensors");
        }
        if (inner_stride(src, dim) == 1) columns = dim;
    }
    constexpr double gather_cycles = 3;
    double cycles = 0;
    for (const auto& [slot, tensor, prefetched, streamed] : tensors) {
        const Index stride = columns < 0 ? 2 : inner_stride(tensor, columns);
        const auto [begin, end] = tensor.layout.reach();
        const double each =
            static_cast<double>(bytes_of(tensor.type)) / planner.target().core.l3_bandwidth;
        cycles += static_cast<double>(std::min(tensor.elements(), end - begin)) *
                  (stride == 0 || stride == 1 ? each : each + gather_cycles);
    }
    // The arithmetic, which narrow types do not shorten.
    return {.cycles = cycles + 2.0 * static_cast<double>(src.elements()) / planner.target().lanes};
}

void add_operands(std::vector<Operand>& tensors, const ops::Problem& problem) {
    for (int number = 0; const Step& step : problem.epilogue) {
        if (has_operand(step.kind)) tensors.push_back({Slot::operands + number++, step.operand});
    }
}

void unblock_results(ops::Problem& problem) {
    problem.dst.layout = ops::nested_like(problem.dst.layout);
    for (Step& step : problem.epilogue) {
        if (!step.operand.layout.is_strided()) step.operand.layout = problem.dst.layout;
    }
}

SlabRoutine::SlabRoutine(const ops::ReducingProblem& problem, std::vector<Operand> tensors,
                         Index least_elements, Index group, const Planner& planner)
    : shape_(problem.src.shape()), tile_(shape_), cycles_(offer_for(tensors, planner).cycles) {
    const Tensor& src = problem.src;
    const Index l2 = planner.caches().l2;
    const Index dst_bytes = problem.dst.elements() * bytes_of(problem.dst.type);
    cold_ = src.elements() * bytes_of(src.type) + dst_bytes > l2;
    streams_ = planner.streams(2 * real(dst_bytes));
    const Index usual = std::max(std::min(src.elements() / few_slabs, l2 / l2_bytes_per_element),
                                 least_slab_elements);
    const Index elements =
        std::max(least_elements,
                 problem.terms() < usual / most_cells ? problem.terms() * most_cells : usual);
    std::vector<int> kept;
    for (int dim = 0; dim < src.rank(); ++dim) {
        if (!problem.reduced[dim]) kept.push_back(dim);
    }
    std::ranges::sort(kept, {}, [&](int dim) { return std::pair(pitch_of(src, dim), -dim); });

    // It starts with the least slab that keeps blocks and groups whole, and grows it from inside.
    Index size = std::max<Index>(problem.terms(), 1);
    for (int blocked = 0; const int dim : kept) {
        const Index block =
            std::lcm(common_blocks(tensors, dim, shape_[dim])->back(), dim == 1 ? group : 1);
        if (block == 1 || ++blocked <= most_blocked_cuts) tile_[dim] = std::min(block, shape_[dim]);
        tile_[dim] = std::max<Index>(tile_[dim], 1);
        size *= tile_[dim];
    }
    for (const int dim : kept) {
        if (tile_[dim] >= shape_[dim]) continue;
        size /= tile_[dim];
        const Index wanted =
            std::max(elements / size, ceil_div(least_run_bytes, pitch_of(src, dim)));
        const Index vector = std::lcm<Index>(tile_[dim], planner.target().lanes);
        const Index even = ceil_div(shape_[dim], ceil_div(shape_[dim], wanted));
        tile_[dim] =
            std::min(round_up(even, even >= 4 * vector ? vector : tile_[dim]), shape_[dim]);
        size *= tile_[dim];
        if (tile_[dim] < shape_[dim]) break;
    }

    for (const int dim : kept) {
        const Index count = ceil_div(shape_[dim], tile_[dim]);
        if (count != 1) cuts_.push_back({dim, count, shape_[dim] % tile_[dim] != 0});
        count_ *= count;
    }
    Dims strides;
    for (int dim = 0; dim < src.rank(); ++dim) strides.push_back(inner_stride(src, dim));
    cells_ = ops::nested_like(Layout::strided(problem.collapsed(tile_), strides));
    table_bytes_ = round_up(cells_.elements() * bytes_of(f32), cache_line);
    for (Operand& tensor : tensors) add_tensor(std::move(tensor));
}

std::string SlabRoutine::describe() const {
    return text("{} slabs of {}", count_, tuple_text(tile_));
}

Workspace SlabRoutine::workspace() const {
    const Index bytes = std::ssize(tables_) * table_bytes_ + parts_bytes_;
    return {.shared = reserved_ + bytes, .per_worker = count_ > 1 ? bytes : 0};
}

std::vector<Dims> SlabRoutine::shapes() const {
    if (count_ == 0) return {};
    std::vector<Dims> shapes{tile_};
    for (const Cut& cut : cuts_) {
        for (std::size_t i = 0, before = shapes.size(); cut.ragged && i < before; ++i) {
            Dims last = shapes[i];
            last[cut.dim] = shape_[cut.dim] % tile_[cut.dim];
            shapes.push_back(std::move(last));
        }
    }
    return shapes;
}

const Operand* SlabRoutine::find(Slot slot) const {
    const auto found = std::ranges::find(tensors_, slot, &Operand::slot);
    return found == tensors_.end() ? nullptr : &*found;
}

void SlabRoutine::add_tensor(Operand tensor) {
    for (Cut& cut : cuts_)
        cut.strides.push_back(offset_along(tensor.tensor, cut.dim, tile_[cut.dim]));
    tensors_.push_back(std::move(tensor));
}

Operand SlabRoutine::table(Slot slot, DataType type) {
    if (std::ranges::count(tables_, slot) == 0) tables_.push_back(slot);
    return {slot, {type, cells_}};
}

Pass SlabRoutine::make_pass(Pass::Spec spec, Planner& planner) {
    // What a fold reads and what a map writes is new to the cache.
    for (Operand& each : spec.fold == Fold::none ? spec.results : spec.inputs) {
        each.prefetched = cold_ && (each.slot == Slot::src || each.slot == Slot::dst ||
                                    each.slot == Slot::dst_gradient);
    }
    Operand& result = spec.results.front();
    result.streamed = streams_ && spec.fold == Fold::none && result.slot == Slot::dst;
    Pass pass(spec, planner);
    parts_bytes_ = std::max(parts_bytes_, pass.parts_bytes());
    return pass;
}

void SlabRoutine::place_tables(Places& places, std::byte* memory) const {
    for (const Slot slot : tables_) places[slot] = std::exchange(memory, memory + table_bytes_);
    places[Slot::parts] = memory;
}

Places SlabRoutine::places_of(const Buffers& buffers, const Team& team) const {
    Places places{};
    places[Slot::src] = const_cast<std::byte*>(buffers.src);
    places[Slot::dst] = buffers.dst;
    for (int number = 0; const std::byte* operand : buffers.operands) {
        places[Slot::operands + number++] = const_cast<std::byte*>(operand);
    }
    place_tables(places, team.shared() + reserved_);
    return places;
}

void SlabRoutine::run_slabs(const Places& origin, const Team& team) const {
    const auto run_one = [&](Index slab, std::byte* tables, const Team* helpers) {
        Places places;
        for (const Operand& each : tensors_) places[each.slot] = origin[each.slot];
        place_tables(places, tables);
        std::size_t shape = 0;
        std::size_t shapes = 1;
        for (const Cut& cut : cuts_) {
            const Index position = slab < cut.count ? slab : slab % cut.count;
            slab = slab < cut.count ? 0 : slab / cut.count;
            for (std::size_t t = 0; t < tensors_.size(); ++t) {
                places[tensors_[t].slot] += position * cut.strides[t];
            }
            if (!cut.ragged) continue;
            if (position + 1 == cut.count) shape += shapes;
            shapes *= 2;
        }
        run_slab(shape, places, helpers);
    };
    if (count_ == 0) return;

    // Sharing a slab wakes the threads for each pass, and dealing them may leave some idle.
    const int workers = team.workers_for(cycles_);
    const double dealt =
        static_cast<double>(count_) / static_cast<double>(ceil_div(count_, workers));
    const double shared = 0.8 * team.workers_for(cycles_ / static_cast<double>(3 * count_));
    if (count_ > 1 && dealt >= shared) {
        team.for_each(count_, workers,
                      [&](Index slab, std::byte* scratch) { run_one(slab, scratch, nullptr); });
        return;
    }
    const jit::StandardFloatMode mode;
    for (Index slab = 0; slab < count_; ++slab) run_one(slab, team.shared() + reserved_, &team);
}

}  // namespace lanewise::cpu::passes
