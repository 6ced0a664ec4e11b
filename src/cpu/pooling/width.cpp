#include <utility>

#include "core/text.hpp"
#include "cpu/pooling/pass.hpp"

// Vectors along the width. A band of rows is pooled along depth and height into scratch rows that
// have the padding written out, and from there along the width, where no output is then special.
namespace lanewise::cpu {
namespace {

using pooling::Geometry;
using pooling::Pass;

// A worker's scratch memory: a line that says whether it is ready, a scale for each column of dst,
// and planes of rows. The gap between two rows is the padding of both.
struct Band {
    Band(const Geometry& all, const Planner& planner) : axis(all.window.axes[2]) {
        const Index lanes = planner.target().lanes;
        const Index overhang = axis.input_at(axis.output - 1, axis.taps - 1) + 1 - axis.input;
        const Index gap = std::max({axis.padding, overhang, Index{1}});
        mostly_padding = gap > 4 * (axis.input + axis.output + lanes);
        pitch = round_up(axis.input + gap, lanes) * f32_bytes;
        const Index budget =
            2 * planner.caches().l1;  // Setting a band up costs as much as L1 saves.
        rows = how_many(budget, pitch, all.outputs(1).count);
        planes = how_many(budget, rows * pitch, all.planes.count);
        padding_at = cache_line + axis.output * f32_bytes;
        rows_at = round_up(padding_at + gap * f32_bytes, cache_line);
        bytes = rows_at + planes * rows * pitch + 2 * planner.target().vector_bytes();
    }

    [[nodiscard]] Geometry downwards(Geometry all) const {
        all.pass_through(2, 1);
        all.lanes = {axis.input, all.src[2], f32_bytes};
        all.dst_type = f32;
        all.dst = {0, pitch, f32_bytes};
        all.planes.dst = rows * pitch;
        return all;
    }

    [[nodiscard]] Geometry sideways(Geometry all) const {
        all = all.after(downwards(all));
        all.window.axes[2] = {.input = index_limit, .taps = axis.taps, .dilation = axis.dilation};
        all.lanes = {axis.output, axis.stride * f32_bytes, all.dst[2]};
        return all;
    }

    ops::WindowAxis axis;
    bool mostly_padding;
    Index rows;
    Index planes;
    Index pitch;  // In bytes, like the rest.
    Index padding_at;
    Index rows_at;
    Index bytes;
};

class Width final : public Routine {
public:
    using Problem = ops::PoolingProblem;

    [[gnu::cold]] Width(const Problem& problem, Box box, const Planner& planner)
        : cycles_(pooling::streaming_cycles(problem, box, planner)),
          all_(problem, box.take_by_dst(), {}),
          band_(all_, planner),
          down_(planner.target(), band_.downwards(all_)),
          side_(planner.target(), band_.sideways(all_), true),
          tiles_(box, {all_.planes, all_.outputs(0), all_.outputs(1)}) {
        cycles_ += (down_.cycles() + side_.cycles()) *
                   static_cast<double>(all_.planes.count * box.elements());
    }

    [[nodiscard]] Offer offer() const {
        if (band_.mostly_padding) return decline("the rows are mostly padding");
        return {.cycles = cycles_};
    }

    void fetch_kernels(Planner& planner) {
        down_.fetch_kernel(planner);
        side_.fetch_kernel(planner);
    }

    void run(const Buffers& buffers, const Team& team) const override {
        const Tiles<3>::Sizes sizes{band_.planes, 1, band_.rows};
        tiles_.for_each(buffers, team, team.workers_for(cycles_), sizes, [&](const auto& tile) {
            const auto& [planes, depth, rows] = tile.part;
            auto* scales = reinterpret_cast<float*>(tile.scratch + cache_line);
            if (std::exchange(*tile.scratch, std::byte{1}) == std::byte{0})
                prepare(tile.scratch, scales);
            std::byte* inside = tile.scratch + band_.rows_at;
            down_(tile.src, inside, {planes.size(), depth.begin, rows, {0, 1}, band_.axis.input});
            side_(inside - band_.axis.padding * f32_bytes, tile.dst,
                  {planes.size(), 0, {0, rows.size()}, {0, 1}, band_.axis.output}, scales);
        });
    }

    [[nodiscard]] std::string describe() const override {
        return text("vectors along the width, bands of {} rows", band_.planes * band_.rows);
    }

    [[nodiscard]] Workspace workspace() const override { return {.per_worker = band_.bytes}; }

private:
    void prepare(std::byte* scratch, float* scales) const {
        std::fill(reinterpret_cast<float*>(scratch + band_.padding_at),
                  reinterpret_cast<float*>(scratch + band_.bytes),
                  identity_of(pooling::reduction_of(all_.kind)));
        for (Index column = 0; column < band_.axis.output;) {
            const pooling::Run run(band_.axis, all_.kind, {column, band_.axis.output});
            std::fill_n(scales + column, run.outputs.size(), 1 / static_cast<float>(run.divisor));
            column = run.outputs.end;
        }
    }

    double cycles_;
    Geometry all_;
    Band band_;
    Pass down_;
    Pass side_;
    Tiles<3> tiles_;
};

}  // namespace

Strategy<ops::PoolingProblem> width_pooling() { return pooling::strategy<Width>("width"); }

}  // namespace lanewise::cpu
