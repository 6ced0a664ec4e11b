#include "core/text.hpp"
#include "cpu/pooling/pass.hpp"

// Vectors along the channels. A band of rows is pooled along depth and height into scratch memory,
// and from there along the width, so that a window costs the sum of its sides, not their product.
namespace lanewise::cpu {
namespace {

using pooling::Geometry;
using pooling::Pass;

// What the scratch memory holds: planes of rows of all of src's columns, channels last.
struct Band {
    Band(const Geometry& all, const Planner& planner)
        : columns(std::max<Index>(all.window.axes[2].input, 1)) {
        const Index budget = 2 * planner.caches().l1 / f32_bytes;
        channels =
            how_many(budget / 4, columns, all.lanes.count, Index{4} * planner.target().lanes);
        rows = how_many(budget, columns * channels, all.outputs(1).count);
        planes = how_many(budget, rows * columns * channels, all.planes.count);
        strides = {0, columns * channels * f32_bytes, channels * f32_bytes};
        plane_stride = rows * strides[1];
    }

    [[nodiscard]] Geometry downwards(Geometry all) const {
        all.pass_through(2, all.window.axes[2].input);
        all.dst = strides;
        all.planes.dst = plane_stride;
        all.lanes.dst = f32_bytes;
        return all;
    }

    [[nodiscard]] Geometry sideways(Geometry all) const {
        for (const int axis : {0, 1}) all.pass_through(axis, all.outputs(axis).count);
        all.src = strides;
        all.planes.src = plane_stride;
        all.lanes.src = f32_bytes;
        return all;
    }

    Index columns;
    Index channels;
    Index rows;
    Index planes;
    std::array<Index, 3> strides{};
    Index plane_stride;
};

class Separable final : public Routine {
public:
    using Problem = ops::PoolingProblem;

    Separable(const Problem& problem, Box box, const Planner& planner)
        : cycles_(pooling::streaming_cycles(problem, box, planner)),
          channels_(box.take_by_dst()),
          all_(problem, box.take_by_dst(), channels_),
          band_(all_, planner),
          down_(planner.target(), band_.downwards(all_)),
          side_(planner.target(), band_.sideways(all_)),
          tiles_(box, {all_.planes, channels_, all_.outputs(0), all_.outputs(1)}) {
        cycles_ += (down_.cycles() + side_.cycles()) *
                   static_cast<double>(all_.planes.count * box.elements());
    }

    [[nodiscard]] Offer offer() const {
        const Index width = all_.window.axes[2].taps;
        if (width == 1 || width == all_.window.taps()) return decline("the window has one side");
        if (all_.window.axes[2].input == 0) return decline("src is empty");
        return {.cycles = cycles_};
    }

    void fetch_kernels(Planner& planner) {
        down_.fetch_kernel(planner);
        side_.fetch_kernel(planner);
    }

    void run(const Buffers& buffers, const Team& team) const override {
        const Tiles<4>::Sizes sizes{band_.planes, band_.channels, 1, band_.rows};
        tiles_.for_each(buffers, team, team.workers_for(cycles_), sizes, [&](const auto& tile) {
            const auto& [planes, channels, depth, rows] = tile.part;
            down_(tile.src, tile.scratch,
                  {planes.size(), depth.begin, rows, {0, band_.columns}, channels.size()});
            side_(
                tile.scratch, tile.dst,
                {planes.size(), 0, {0, rows.size()}, {0, all_.outputs(2).count}, channels.size()});
        });
    }

    [[nodiscard]] std::string describe() const override {
        return text("vectors along channels, bands of {} rows of {} channels",
                    band_.planes * band_.rows, band_.channels);
    }

    [[nodiscard]] Workspace workspace() const override {
        return {.per_worker = band_.planes * band_.plane_stride};
    }

private:
    double cycles_;
    Sweep channels_;
    Geometry all_;
    Band band_;
    Pass down_;
    Pass side_;
    Tiles<4> tiles_;
};

}  // namespace

Strategy<ops::PoolingProblem> separable_pooling() {
    return boxwise<Separable, pooling::boxes_of>("separable");
}

}  // namespace lanewise::cpu
