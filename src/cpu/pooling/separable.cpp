#include "cpu/pooling/separable.hpp"

#include "core/text.hpp"

namespace lanewise::cpu {
namespace pooling {
namespace {

SeparableBands::Size band_size(const Geometry& all, Index channels, const Planner& planner) {
    const Index budget = planner.caches().l1 / f32_bytes;
    const Index columns = std::max<Index>(all.window.axes[2].input, 1);
    const Index rows = how_many(budget, columns * channels, all.outputs(1).count, 2);
    return {how_many(budget, rows * columns * channels, all.planes.count), rows, channels};
}

// The band has all of src's columns, channels last.
Geometry downwards(Geometry all, const SeparableBands::Size& band) {
    const Index columns = all.window.axes[2].input;
    all.pass_through(2, columns);
    all.dst = {0, columns * band.channels * f32_bytes, band.channels * f32_bytes};
    all.planes.dst = band.rows * all.dst[1];
    all.lanes.dst = f32_bytes;
    return all;
}

}  // namespace

SeparableBands::SeparableBands(const Geometry& all, Index channels, const Planner& planner)
    : size_(band_size(all, channels, planner)),
      down_(planner.target(), downwards(all, size_)),
      side_(planner.target(), all.after(down_.geometry())) {}

void SeparableBands::fetch_kernels(Planner& planner) {
    down_.fetch_kernel(planner);
    side_.fetch_kernel(planner);
}

void SeparableBands::operator()(const std::byte* src, std::byte* dst, std::byte* scratch,
                                Pass::Part part) const {
    const Interval columns{0, down_.geometry().outputs(2).count};
    down_(src, scratch, {part.planes, part.depth, part.rows, columns, part.lanes});
    side_(scratch, dst, {part.planes, 0, {0, part.rows.size()}, part.columns, part.lanes});
}

}  // namespace pooling

namespace {

// So few that a band of several rows fits the cache.
Index band_channels(const pooling::Geometry& all, const Planner& planner) {
    const Index column_bytes = std::max<Index>(all.window.axes[2].input, 1) * f32_bytes;
    return how_many(planner.caches().l1 / 4, column_bytes, all.lanes.count,
                    Index{4} * planner.target().lanes);
}

class Separable final : public Routine {
public:
    using Problem = ops::PoolingProblem;

    Separable(const Problem& problem, Box box, const Planner& planner)
        : cycles_(pooling::streaming_cycles(problem, box, planner)),
          channels_(box.take_by_dst()),
          all_(problem, box.take_by_dst(), channels_),
          bands_(all_, band_channels(all_, planner), planner),
          tiles_(box, {all_.planes, channels_, all_.outputs(0), all_.outputs(1)}) {
        cycles_ += bands_.cycles() * static_cast<double>(all_.planes.count * box.elements());
    }

    [[nodiscard]] Offer offer() const {
        const Index width = all_.window.axes[2].taps;
        if (width == 1 || width == all_.window.taps()) return decline("the window has one side");
        return {.cycles = cycles_};
    }

    void fetch_kernels(Planner& planner) { bands_.fetch_kernels(planner); }

    void run(const Buffers& buffers, const Team& team) const override {
        const Tiles<4>::Sizes sizes{bands_.size().planes, bands_.size().channels, 1,
                                    bands_.size().rows};
        tiles_.for_each(buffers, team, team.workers_for(cycles_), sizes, [&](const auto& tile) {
            const auto& [planes, channels, depth, rows] = tile.part;
            bands_(tile.src, tile.dst, tile.scratch,
                   {planes.size(), depth.begin, rows, {0, all_.outputs(2).count}, channels.size()});
        });
    }

    [[nodiscard]] std::string describe() const override {
        const auto [planes, rows, channels] = bands_.size();
        return text("vectors along channels, bands of {} rows of {} channels", planes * rows,
                    channels);
    }

    [[nodiscard]] Workspace workspace() const override {
        return {.per_worker = bands_.scratch_bytes()};
    }

private:
    double cycles_;
    Sweep channels_;
    pooling::Geometry all_;
    pooling::SeparableBands bands_;
    Tiles<4> tiles_;
};

}  // namespace

Strategy<ops::PoolingProblem> separable_pooling() {
    return boxwise<Separable, pooling::boxes_of>("oldsep");
}

}  // namespace lanewise::cpu
