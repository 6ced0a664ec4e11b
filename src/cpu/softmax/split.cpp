#include "core/text.hpp"
#include "cpu/softmax/shared.hpp"

// Shares a few long rows among threads. The chunks depend on the length alone.
namespace lanewise::cpu {
namespace {

constexpr Index shortest_chunk = 8192;
constexpr Index most_rows = 8;

class Split final : public Routine {
public:
    using Problem = ops::SoftmaxProblem;
    using Stage = SoftmaxKernel::Stage;

    Split(const Problem& problem, Box box, const Planner& planner)
        : all_rows_(box.elements()),
          elements_(softmax::elements_of(problem)),
          rows_(box.take_by_dst()),
          tiles_(box, {rows_, elements_}),
          chunk_(round_up(ceil_div(elements_.count, ChunkStatistics::capacity), shortest_chunk)),
          pace_(softmax::pace(planner, true, all_rows_, elements_.count)),
          log_(problem.log) {}

    // It does the work of `direct`, and wins by coming first.
    [[nodiscard]] Offer offer() const {
        if (!elements_.adjacent()) return decline("the elements of a row are not adjacent");
        if (elements_.count < 2 * shortest_chunk) return decline("the rows are short");
        if (all_rows_ > most_rows || all_rows_ > rows_.count) {
            return decline("there are many rows, or no one stride between them");
        }
        return {.cycles = pace_.cycles};
    }

    void fetch_kernels(Planner& planner) {
        const RowForm form = RowForm::along_rows(planner.target(), elements_.count, 1);
        measure_ = planner.kernel(SoftmaxKernel{form, log_, Stage::measure});
        finish_ = planner.kernel(SoftmaxKernel{form, log_, Stage::finish});
    }

    void run(const Buffers& buffers, const Team& team) const override {
        auto* statistics = reinterpret_cast<ChunkStatistics*>(team.shared());
        for (ChunkStatistics& row : std::span(statistics, rows_.count)) {
            row.maxima.fill(identity_of(Reduction::maximum));
            row.sums.fill(0);
        }
        // The threads are woken twice.
        const int workers = team.workers_for(pace_.cycles / 2);
        // A kernel prefetches the row after its own.
        const Sweep next_chunk{1, chunk_ * elements_.src, chunk_ * elements_.dst};
        for (const auto& kernel : {measure_, finish_}) {
            tiles_.for_each(buffers, team, workers, {1, chunk_}, [&](const auto& tile) {
                const auto& [row, part] = tile.part;
                kernel({{tile.src, tile.dst, {}, next_chunk, elements_.first(part.size())},
                        statistics + row.begin,
                        part.begin / chunk_});
            });
        }
    }

    [[nodiscard]] std::string describe() const override {
        return text("{} chunks of {} a row", ceil_div(elements_.count, chunk_), chunk_);
    }

    [[nodiscard]] Workspace workspace() const override {
        return {.shared = rows_.count * Index{sizeof(ChunkStatistics)}};
    }

private:
    Index all_rows_;
    Sweep elements_;
    Sweep rows_;
    Tiles<2> tiles_;
    Index chunk_;
    softmax::Pace pace_;
    bool log_;
    KernelRef<SoftmaxKernel::Arguments> measure_;
    KernelRef<SoftmaxKernel::Arguments> finish_;
};

}  // namespace

Strategy<ops::SoftmaxProblem> split_softmax() { return boxwise<Split, softmax::boxes_of>("split"); }

}  // namespace lanewise::cpu
