#include "cpu/map/passes.hpp"

#include "core/fail.hpp"
#include "cpu/fair_share.hpp"
#include "cpu/map/region_map.hpp"
#include "cpu/reorder/box_copy.hpp"

namespace lanewise::cpu {
namespace {

const Formula zeros{.value = Formula::Value::sum};

// A Term without its tensor.
struct Location {
    Location(const Term& term) : role(term.role), number(term.number), offset(term.offset) {}

    [[nodiscard]] std::byte* find(const Buffers& buffers, const Team& team) const {
        if (!role) return team.shared() + offset;
        const void* origin = role == Role::sources    ? buffers.sources[number]
                             : role == Role::operands ? buffers.operands[number]
                                                      : buffers[*role];
        return static_cast<std::byte*>(const_cast<void*>(origin)) + offset;
    }

    std::optional<Role> role;
    int number;
    Index offset;
};

// What a BoxCopy does of a formula, if it can.
std::optional<Conversion> as_conversion(const Formula& formula, std::span<const DataType> types) {
    if (std::ranges::any_of(types, is_int4)) return std::nullopt;
    if (types.size() == 1) return Conversion{std::nullopt, types[0]};
    if (!formula.is_copy() || (types[0] == s64) != (types[1] == s64)) return std::nullopt;
    return Conversion{types[1], types[0]};
}

// If all of dst's padding lies behind the rows of the region, in blocks that one vector covers: the
// length of a block. Else 0.
int padded_block(const Tensor& dst, const Region& region, Index lanes) {
    const Layout& layout = dst.layout;
    const std::vector<Region> padding = cover_padding(layout);
    if (padding.size() != 1 || region.loops.empty() || is_int4(dst.type) || dst.type == s64)
        return 0;
    for (int dim = 0; dim < layout.rank(); ++dim) {
        const auto pieces = layout.pieces(dim);
        if (pieces.empty() || pieces.size() > 2 || pieces.back().stride != 1) continue;
        const Index block = pieces.back().extent;
        const Index tail = layout.size(dim) % block;
        const LoopNest::Loop& row = region.loops.back();
        Index elements = 1;
        for (const LoopNest::Loop& loop : region.loops) elements *= loop.extent;
        if (block <= lanes && layout.padded_size(dim) == layout.size(dim) + block - tail &&
            row.extent == tail && row.strides[0] == 1 &&
            region.starts[0] + tail == padding.front().starts[0] &&
            elements == layout.elements() / layout.size(dim) * tail) {
            return static_cast<int>(block);
        }
    }
    return 0;
}

}  // namespace

// One region's work: a copy or a map.
struct Passes::Part {
    [[nodiscard]] Index tasks() const { return copy ? copy->tasks() : map->tasks(); }

    void run_task(Index task, const Buffers& buffers, const Team& team, std::byte* scratch) const {
        std::array<std::byte*, max_map_tensors> origins;
        for (std::size_t i = 0; i < locations.size(); ++i)
            origins[i] = locations[i].find(buffers, team);
        if (copy) return copy->run_task(task, origins[locations.size() - 1], origins[0]);
        map->run_task(task, origins, scratch);
    }

    std::vector<Location> locations;
    bool shares_bytes = false;  // With other parts, as elements of 4 bits may.
    std::unique_ptr<BoxCopy> copy{};
    std::unique_ptr<RegionMap> map{};
    double cycles = 0;
};

class Passes::Schedule final : public Routine {
public:
    // The parts are independent, but for the bytes that they share. With `joins` they are
    // independent of the last pass too.
    void append(std::vector<Part> parts, bool joins = false) {
        for (Part& part : parts) {
            const bool starts = &part == parts.data() && (!joins || passes_.empty());
            if (starts || part.shares_bytes) passes_.emplace_back();
            Pass& pass = passes_.back();
            pass.most_tasks = std::max(pass.most_tasks, part.tasks());
            pass.tasks += part.tasks();
            pass.cycles += part.cycles;
            if (part.map)
                workspace_.per_worker = std::max(workspace_.per_worker, part.map->scratch_bytes());
            pass.parts.push_back(std::move(part));
        }
    }

    Index reserve(const Tensor& tensor) {
        const Index offset = round_up(workspace_.shared, cache_line);
        const auto end = checked_multiply_add(tensor.elements(), bytes_for(1, tensor.type), offset);
        if (!end) reject("workspace", "a copy of {} overflows it", tensor.to_string());
        workspace_.shared = *end;
        return offset;
    }

    // The parts advance together, band by band: those of a concat fill the same rows of dst. The
    // bands are few enough that most tasks have work.
    void run(const Buffers& buffers, const Team& team) const override {
        for (const Pass& pass : passes_) {
            const Index count = std::ssize(pass.parts);
            const Index bands = std::min(pass.most_tasks, 8 * pass.tasks / count);
            const auto run_band = [&](Index task, std::byte* scratch) {
                if (count == 1) return pass.parts.front().run_task(task, buffers, team, scratch);
                const Part& part = pass.parts[task % count];
                const Interval own = fair_share(part.tasks(), bands, task / count);
                for (Index i = own.begin; i < own.end; ++i)
                    part.run_task(i, buffers, team, scratch);
            };
            team.for_each(bands * count, team.workers_for(pass.cycles), run_band);
        }
    }

    [[nodiscard]] std::string describe() const override {
        constexpr std::size_t most = 4;
        std::string line;
        for (const Pass& pass : std::span(passes_).first(std::min(passes_.size(), most))) {
            const Part& first = pass.parts.front();
            line +=
                text("{}{} in {}", line.empty() ? "" : "; then ", first.copy ? "a copy" : "a map",
                     first.copy ? first.copy->describe() : first.map->describe());
            if (pass.parts.size() > 1) line += text(", and {} more", pass.parts.size() - 1);
        }
        return passes_.size() > most ? text("{}; {} passes in all", line, passes_.size()) : line;
    }

    [[nodiscard]] Workspace workspace() const override { return workspace_; }

private:
    struct Pass {
        std::vector<Part> parts;
        Index tasks = 0;
        Index most_tasks = 0;  // Of one part.
        double cycles = 0;
    };

    std::vector<Pass> passes_;
    Workspace workspace_;
};

Passes::Passes(Planner& planner) : planner_(planner), schedule_(std::make_unique<Schedule>()) {}

Passes::~Passes() = default;

std::unique_ptr<Routine> Passes::finish() && { return std::move(schedule_); }

Term Passes::temporary(const Tensor& tensor) {
    return {.tensor = tensor, .offset = schedule_->reserve(tensor)};
}

Term Passes::unblocked(const Term& term) {
    const DataType type = is_int4(term.tensor.type) ? s8 : term.tensor.type;
    Term plain = temporary({type, ops::nested_like(term.tensor.layout)});
    map({}, plain, {term});
    return plain;
}

// Blocks that do not divide each other, such as 3 and 8, meet in a tensor that has none.
std::vector<Region> Passes::regions_of(std::vector<Term>& terms) {
    std::vector<const Layout*> layouts;
    layouts.reserve(terms.size());
    for (const Term& term : terms) layouts.push_back(&term.tensor.layout);
    if (std::optional<std::vector<Region>> regions = cover(layouts)) return std::move(*regions);
    for (std::size_t i = 1; i < terms.size(); ++i) {
        if (!cover(std::span(layouts).first(i + 1))) terms[i] = unblocked(terms[i]);
    }
    return *cover(layouts);
}

void Passes::add_parts(std::vector<Part>& parts, const Formula& formula,
                       const std::vector<Term>& terms, const std::vector<Region>& regions,
                       Index slot_size, bool may_pad) {
    std::vector<DataType> types;
    types.reserve(terms.size());
    for (const Term& term : terms) types.push_back(term.tensor.type);
    const std::optional<Conversion> conversion = as_conversion(formula, types);
    for (const Region& whole : regions) {
        for (Region& region : by_halves(whole, types)) {
            Part& part = parts.emplace_back(Part{{terms.begin(), terms.end()}, is_int4(types[0])});
            if (conversion) {
                const Box box =
                    Box::of(region, bytes_of(types[0]), conversion->from ? bytes_of(types[1]) : 0);
                part.copy = std::make_unique<BoxCopy>(*conversion, box, planner_);
                part.copy->fetch_kernels(planner_);

                // The offer is for a copy within a larger routine, whose tensors are near.
                const auto bytes = static_cast<double>(box.elements() * bytes_of(types[0]));
                part.cycles =
                    part.copy->offer().cycles + bytes / planner_.target().core.l3_bandwidth;
            } else {
                const int block =
                    may_pad ? padded_block(terms[0].tensor, region, planner_.target().lanes) : 0;
                has_padded_ |= block > 0;
                part.map = std::make_unique<RegionMap>(formula, types, std::move(region), slot_size,
                                                       block, planner_);
                part.cycles = part.map->cycles();
            }
        }
    }
}

void Passes::map(const Formula& formula, const Term& dst, std::vector<Term> inputs) {
    inputs.insert(inputs.begin(), dst);
    std::vector<Part> parts;
    add_parts(parts, formula, inputs, regions_of(inputs), 0, true);
    schedule_->append(std::move(parts));
}

// The slots are summed in the same way, until one is left. So the order of the additions depends on
// the tiles alone.
void Passes::map_and_sum(const Formula& formula, const Term& dst, std::vector<Term> inputs,
                         const Term& sums) {
    const Index size = sums.tensor.elements();
    inputs.insert(inputs.begin(), dst);
    inputs.push_back({{f32, sums.tensor.layout.broadcast_to(dst.tensor.shape())}});
    std::vector<Part> parts;
    add_parts(parts, formula, inputs, regions_of(inputs), size);

    Index slots = 0;
    for (const Part& part : parts) slots += part.map->slots();
    const Term room = slots == 1 ? sums : temporary(Tensor::dense(f32, {slots, size}));
    for (Location next = room; Part & part : parts) {
        part.locations.back() = next;
        next.offset += part.map->slots() * size * f32_bytes;
    }
    fill_with_zeros(room);
    schedule_->append(std::move(parts));
    if (slots == 1) return;
    Term row = sums;
    row.tensor = Tensor::dense(f32, {size});
    map_and_sum({.sums = true}, room, {room}, row);
}

void Passes::copy(const std::vector<std::pair<Term, Term>>& pairs) {
    std::vector<Part> parts;
    for (const auto& [dst, src] : pairs) {
        std::vector terms{dst, src};
        add_parts(parts, {}, terms, regions_of(terms));
    }
    schedule_->append(std::move(parts));
}

void Passes::fill_with_zeros(const Term& dst) { map(zeros, dst, {}); }

// It goes along with the elements beside it, whose cache lines it shares.
void Passes::zero_padding(const Term& dst) {
    if (has_padded_) return;
    std::vector<Part> parts;
    add_parts(parts, zeros, {dst}, cover_padding(dst.tensor.layout));
    schedule_->append(std::move(parts), true);
}

}  // namespace lanewise::cpu
