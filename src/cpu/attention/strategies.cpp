#include "cpu/attention/strategies.hpp"

#include <utility>

#include "core/text.hpp"
#include "cpu/attention/panel.hpp"
#include "cpu/staged.hpp"

// Both strategies are the same loops. With many queries, vectors lie across them, and keys and
// values are read an element at a time. With few, vectors lie along the keys' and values' rows.
namespace lanewise::cpu::attention {
namespace {

using Problem = ops::AttentionProblem;

class Fused final : public Routine {
public:
    Fused(const Problem& problem, bool across, Planner& planner);

    void run(const Buffers& buffers, const Team& team) const override;

    [[nodiscard]] std::string describe() const override {
        return text("panels of {} queries in bundles of {}, blocks of {} keys in {} splits",
                    division_.queries(0).count(), division_.bundle_size(), division_.block(),
                    division_.splits());
    }

    [[nodiscard]] Workspace workspace() const override {
        const Index parts = division_.splits() > 1 ? bundles_ * division_.splits() : 0;
        return {parts * bundle_bytes_, scratch_bytes_};
    }

private:
    class Bundle;

    Geometry geometry_;
    Division division_;
    double cycles_;
    Index bundles_;                  // Of all heads.
    std::vector<PanelSteps> forms_;  // One or two; the last is the wider.
    BlockSource keys_;
    BlockSource values_;

    // The totals of a panel, and of a bundle.
    Index totals_bytes_ = 0;
    Index bundle_bytes_ = 0;

    // What lies where in a worker's scratch.
    Index scores_at_ = 0;
    Index mask_at_ = 0;
    Index keys_at_ = 0;
    Index values_at_ = 0;
    Index packed_at_ = 0;
    Index totals_at_ = 0;
    Index part_at_ = 0;
    Index scratch_bytes_ = 0;
};

// One bundle of panels in the hands of a worker. Its totals are those of its panels, in order.
class Fused::Bundle {
public:
    Bundle(const Fused& routine, const Buffers& buffers, Index number, std::byte* scratch,
           Errands& errands);

    // Gives the totals of some keys.
    void attend(Interval keys, std::byte* totals) const;

    void merge(std::byte* totals, const std::byte* part) const {
        for (const Entry& each : entries()) each.steps->merge(totals + each.at, part + each.at);
    }

    void finish(std::byte* totals) const {
        for (const Entry& each : entries()) each.steps->finish(each.panel, totals + each.at);
    }

private:
    struct Entry {
        Panel panel;
        const PanelSteps* steps = nullptr;
        Index at = 0;  // Where its totals are among the bundle's.
    };

    [[nodiscard]] std::span<const Entry> entries() const { return {entries_.data(), count_}; }

    void prefetch(Operand operand, const std::byte* rows, Index columns, Index height) const;
    void prefetch_block(Index first_key, Index height) const;
    void sum_blocks(Interval keys, std::byte* totals, bool careful) const;
    void sum_span(Interval keys, std::byte* totals) const;

    const Fused& routine_;
    std::byte* scratch_;
    Errands& errands_;
    Origins head_;
    std::array<Entry, Division::largest_bundle> entries_;
    std::size_t count_ = 0;
};

Fused::Bundle::Bundle(const Fused& routine, const Buffers& buffers, Index number,
                      std::byte* scratch, Errands& errands)
    : routine_(routine),
      scratch_(scratch),
      errands_(errands),
      head_{buffers.src, buffers[Role::key], buffers[Role::value], buffers[Role::mask],
            buffers.dst} {
    const Division& division = routine.division_;
    std::array<Index, operand_count> offsets{};
    routine.geometry_.heads.locate(number / division.bundles(), offsets);
    for (int i = 0; i < operand_count; ++i) head_[i] += offsets[i];

    const PanelSteps& wider = routine.forms_.back();
    const Interval bundle = division.bundle(number % division.bundles());
    for (Index i = 0; i < bundle.size(); ++i) {
        Panel panel{division.queries(bundle.begin + i),
                    head_,
                    scratch + routine.packed_at_ + i * wider.packed_bytes(),
                    scratch + routine.scores_at_,
                    scratch + routine.mask_at_,
                    &errands};
        for (const Operand each : {query, mask, dst}) {
            const Strides& strides = routine.geometry_.strides[each];
            panel.origins[each] += panel.queries.members.begin * strides.member +
                                   panel.queries.rows.begin * strides.row;
        }
        const bool is_wider = division.form(panel.queries).streams == wider.form().streams;
        entries_[count_++] = {panel, is_wider ? &wider : &routine.forms_.front(),
                              i * routine.totals_bytes_};
    }
}

// Panels that lie along do their own prefetching, a few rows ahead.
void Fused::Bundle::prefetch(Operand operand, const std::byte* rows, Index columns,
                             Index height) const {
    const Strides& strides = routine_.geometry_.strides[operand];
    if (routine_.forms_.back().form().across && strides.row != 0 &&
        strides.column == bytes_of(routine_.geometry_.types[operand])) {
        errands_.push(rows, strides.row, columns * strides.column, height);
    }
}

void Fused::Bundle::prefetch_block(Index first_key, Index height) const {
    const Geometry& geometry = routine_.geometry_;
    for (const Entry& each : entries()) {
        prefetch(mask, each.panel.origins[mask] + first_key * geometry.strides[mask].column, height,
                 height);
    }
    prefetch(value, head_[value] + first_key * geometry.strides[value].row, geometry.width, height);
    if (geometry.has_solid_keys()) return;  // The product fetches those.
    prefetch(key, head_[key] + first_key * geometry.strides[key].row, geometry.depth, height);
}

void Fused::Bundle::sum_blocks(Interval keys, std::byte* totals, bool careful) const {
    for (const Entry& each : entries()) each.steps->clear(totals + each.at);
    if (keys.empty()) return;

    // The blocks are about equal, since a short one costs nearly as much in the totals.
    const Index blocks = ceil_div(keys.size(), routine_.division_.block());
    const Index size = round_up(ceil_div(keys.size(), blocks), routine_.forms_.back().form().lanes);
    for (Index begin = keys.begin; begin < keys.end; begin += size) {
        const Interval block{begin, std::min(begin + size, keys.end)};
        if (block.end < keys.end) prefetch_block(block.end, size);
        KeyRows key_rows;
        KeyRows value_rows;
        for (const auto& [panel, steps, at] : entries()) {
            const Interval seen = steps->open(panel, block);
            if (seen.empty()) continue;
            if (key_rows.count == 0) {
                key_rows = routine_.keys_.fetch(head_[key], block, scratch_ + routine_.keys_at_);
                value_rows =
                    routine_.values_.fetch(head_[value], block, scratch_ + routine_.values_at_);
            }
            key_rows.count = value_rows.count = seen.size();
            steps->add(panel, begin, key_rows, value_rows, totals + at, careful);
        }
    }
}

// What a hidden value spoils shows in the totals, and so care is taken only where it is needed.
void Fused::Bundle::sum_span(Interval keys, std::byte* totals) const {
    sum_blocks(keys, totals, false);
    const auto spoilt = [&](const Entry& each) {
        return each.steps->may_be_spoilt(totals + each.at);
    };
    if (std::ranges::any_of(entries(), spoilt)) sum_blocks(keys, totals, true);
}

void Fused::Bundle::attend(Interval keys, std::byte* totals) const {
    const Geometry& geometry = routine_.geometry_;
    const Index height = routine_.division_.block();
    const Index last_row = entries().back().panel.queries.rows.end - 1;
    const Index rows = last_row + 1 - entries().front().panel.queries.rows.begin;
    for (const Entry& each : entries()) {
        // The next bundle's queries mostly follow these.
        const Origins& origins = each.panel.origins;
        prefetch(query, origins[query] + rows * geometry.strides[query].row, geometry.depth,
                 height);
        prefetch(dst, origins[dst], geometry.width, height);
        each.steps->pack_queries(each.panel);
    }
    keys = intersect(keys, {0, geometry.seen_by(last_row)});
    const Index span = routine_.division_.span();
    sum_span(intersect(keys, {0, keys.begin + span}), totals);
    for (Index begin = keys.begin + span; begin < keys.end; begin += span) {
        sum_span(intersect(keys, {begin, begin + span}), scratch_ + routine_.part_at_);
        merge(totals, scratch_ + routine_.part_at_);
    }
}

Fused::Fused(const Problem& problem, bool across, Planner& planner)
    : geometry_(problem),
      division_(geometry_, across, planner.target()),
      cycles_(division_.cycles()),
      bundles_(geometry_.heads.iterations() * division_.bundles()),
      keys_(planner, geometry_, division_, key),
      values_(planner, geometry_, division_, value) {
    forms_.emplace_back(planner, geometry_, division_, division_.queries(division_.panels() - 1));
    if (division_.form(division_.queries(0)).streams != forms_.back().form().streams) {
        forms_.emplace_back(planner, geometry_, division_, division_.queries(0));
    }
    const PanelSteps& wider = forms_.back();
    totals_bytes_ = wider.form().totals_bytes();
    bundle_bytes_ = round_up(division_.bundle_size() * totals_bytes_, cache_line);

    const auto reserve = [&](Index bytes) {
        return std::exchange(scratch_bytes_, scratch_bytes_ + round_up(bytes, cache_line));
    };
    scores_at_ = reserve(wider.scores_bytes());
    mask_at_ = reserve(wider.mask_bytes());
    keys_at_ = reserve(keys_.copy_bytes());
    values_at_ = reserve(values_.copy_bytes());
    packed_at_ = reserve(division_.bundle_size() * wider.packed_bytes());
    totals_at_ = reserve(bundle_bytes_);
    part_at_ = reserve(bundle_bytes_);
}

void Fused::run(const Buffers& buffers, const Team& team) const {
    const Index splits = division_.splits();
    const auto part = [&](Index task) { return team.shared() + task * bundle_bytes_; };
    team.for_each(bundles_ * splits, team.workers_for(cycles_),
                  [&](Index task, std::byte* scratch) {
                      Errands errands;
                      const Bundle bundle(*this, buffers, task / splits, scratch, errands);
                      std::byte* totals = splits > 1 ? part(task) : scratch + totals_at_;
                      bundle.attend(division_.split(task % splits), totals);
                      if (splits == 1) bundle.finish(totals);
                  });
    if (splits == 1) return;
    const int workers = team.workers_for(static_cast<double>(workspace().shared) / 8);
    team.for_each(bundles_, workers, [&](Index number, std::byte* scratch) {
        Errands none;
        const Bundle bundle(*this, buffers, number, scratch, none);
        std::byte* totals = part(number * splits);
        for (Index i = 1; i < splits; ++i) bundle.merge(totals, part(number * splits + i));
        bundle.finish(totals);
    });
}

bool is_strided(const Problem& problem) {
    const auto strided = [](const ops::Extra& extra) { return extra.tensor.layout.is_strided(); };
    return problem.src.layout.is_strided() && problem.dst.layout.is_strided() &&
           std::ranges::all_of(problem.extras, strided);
}

Problem without_blocks(Problem problem) {
    const auto simplify = [](Tensor& tensor) {
        if (!tensor.layout.is_strided()) tensor.layout = Layout::dense(tensor.shape());
    };
    simplify(problem.src);
    simplify(problem.dst);
    for (ops::Extra& extra : problem.extras) simplify(extra.tensor);
    return problem;
}

template <bool across>
Strategy<Problem> on_strided() {
    const auto offer = [](const Problem& problem, const Planner& planner) {
        return Offer{.cycles = Division(Geometry(problem), across, planner.target()).cycles()};
    };
    const auto build = [](const Problem& problem, Planner& planner) -> std::unique_ptr<Routine> {
        return std::make_unique<Fused>(problem, across, planner);
    };
    return {across ? "many_queries" : "few_queries", offer, build};
}

template <bool across>
Strategy<Problem> on_any() {
    return either<Problem, is_strided, on_strided<across>,
                  staged<Problem, without_blocks, on_strided<across>>>();
}

}  // namespace
}  // namespace lanewise::cpu::attention

namespace lanewise::cpu {

std::span<const Strategy<ops::AttentionProblem>> attention_strategies() {
    static const std::array strategies{attention::on_any<true>(), attention::on_any<false>()};
    return strategies;
}

}  // namespace lanewise::cpu
