#include "core/text.hpp"
#include "cpu/pooling/pass.hpp"

// Vectors along the channels, and each window taken whole.
namespace lanewise::cpu {
namespace {

// Small problems get short tasks, so that threads can share them.
constexpr double shortest_task = 5'000;
constexpr double longest_task = 20'000;

class Sliding final : public Routine {
public:
    using Problem = ops::PoolingProblem;

    [[gnu::cold]] Sliding(const Problem& problem, Box box, const Planner& planner)
        : vector_(planner.target().lanes),
          cycles_(pooling::streaming_cycles(problem, box, planner)),
          channels_(box.take_by_dst()),
          pass_(planner.target(), {problem, box.take_by_dst(), channels_}) {
        const pooling::Geometry& all = pass_.geometry();
        tiles_ = {box, {all.planes, all.outputs(0), all.outputs(1), all.outputs(2), channels_}};
        const double work = pass_.cycles() * real(all.planes.count * box.elements());
        const double task_cycles = std::clamp(work / 8, shortest_task, longest_task);
        cycles_ += work;

        const auto outputs = static_cast<Index>(task_cycles / pass_.cycles() *
                                                static_cast<double>(all.window.outputs()));
        const Index columns = how_many(outputs, 1, all.outputs(2).count, vector_);
        const Index rows = how_many(outputs, columns, all.outputs(1).count);
        sizes_ = {how_many(outputs, rows * columns, all.planes.count), 1, rows, columns,
                  channels_.count};
    }

    [[nodiscard]] Offer offer() const { return {.cycles = cycles_}; }
    void fetch_kernels(Planner& planner) { pass_.fetch_kernel(planner); }

    void run(const Buffers& buffers, const Team& team) const override {
        // No sum crosses channels, so they can be divided to suit the threads.
        const int workers = team.workers_for(cycles_);
        Tiles<5>::Sizes sizes = sizes_;
        if (tiles_.count(sizes) < 2 * Index{workers - 1}) {
            sizes.back() = round_up(ceil_div(channels_.count, workers), vector_);
        }
        tiles_.for_each(buffers, team, workers, sizes, [&](const auto& tile) {
            const auto& [planes, depth, rows, columns, channels] = tile.part;
            pass_(tile.src, tile.dst, {planes.size(), depth.begin, rows, columns, channels.size()});
        });
    }

    [[nodiscard]] std::string describe() const override {
        return text("vectors along channels, tasks of {}", join(sizes_, "x"));
    }

private:
    Index vector_;
    double cycles_;
    Sweep channels_;
    pooling::Pass pass_;
    Tiles<5> tiles_;
    Tiles<5>::Sizes sizes_{};
};

}  // namespace

Strategy<ops::PoolingProblem> sliding_pooling() { return pooling::strategy<Sliding>("sliding"); }

}  // namespace lanewise::cpu
