#include "core/text.hpp"
#include "cpu/reorder/block_copy.hpp"
#include "cpu/softmax/shared.hpp"

// Copies a tile of rows to scratch memory and back, so that short rows can be turned to lie across
// the vectors, and so that any strides will do.
namespace lanewise::cpu {
namespace {

constexpr Index tile_elements = 2048;
constexpr double call_cycles = 100;

// A tile in scratch memory, and the way there and back.
struct Tile {
    Tile(const Planner& planner, bool along, Sweep all_rows, Sweep row) {
        const jit::Target& target = planner.target();
        const Index count = how_many(tile_elements, row.count, all_rows.count,
                                     along && row.count > tile_elements ? 1 : target.lanes);
        // Whole vectors for each stream, and an odd number of them, which spreads over the cache.
        const Index vectors = ceil_div(along ? row.count : count, target.lanes) | 1;
        const Index pitch = vectors * target.vector_bytes();
        const Index row_stride = along ? pitch : f32_bytes;
        const Index element_stride = along ? f32_bytes : pitch;
        rows = {count, row_stride, row_stride};
        elements = {row.count, element_stride, element_stride};
        bytes = pitch * (along ? count : row.count);

        // The last tile has the tails, and the others whole vectors.
        const auto copy = [&](Sweep first, Sweep second) {
            return BlockCopy(target, {f32, f32}, first, second);
        };
        in = copy({all_rows.count, all_rows.src, row_stride}, {row.count, row.src, element_stride});
        out =
            copy({all_rows.count, row_stride, all_rows.dst}, {row.count, element_stride, row.dst});
        pace = softmax::pace(planner, along, all_rows.count, row.count);
        pace.cycles += in.cycles() + out.cycles();
    }

    Sweep rows;
    Sweep elements;
    Index bytes = 0;
    BlockCopy in;
    BlockCopy out;
    softmax::Pace pace;
};

Tile best_tile(const Planner& planner, Sweep rows, Sweep row) {
    const Tile along(planner, true, rows, row);
    if (row.count > tile_elements) return along;
    const Tile across(planner, false, rows, row);
    return across.pace.cycles < along.pace.cycles ? across : along;
}

class Tiled final : public Routine {
public:
    using Problem = ops::SoftmaxProblem;

    Tiled(const Problem& problem, Box box, const Planner& planner)
        : rows_(box.take_by_dst()),
          tile_(best_tile(planner, rows_, softmax::elements_of(problem))),
          tiles_(box, {rows_}),
          cycles_((tile_.pace.cycles + call_cycles) * static_cast<double>(box.elements())),
          log_(problem.log) {}

    [[nodiscard]] Offer offer() const { return {.cycles = cycles_}; }

    void fetch_kernels(Planner& planner) {
        tile_.in.fetch_kernel(planner);
        kernel_ = planner.kernel(SoftmaxKernel{tile_.pace.form, log_});
        tile_.out.fetch_kernel(planner);
    }

    void run(const Buffers& buffers, const Team& team) const override {
        const int workers = team.workers_for(cycles_);
        tiles_.for_each(buffers, team, workers, {tile_.rows.count}, [&](const auto& at) {
            const Index rows = at.part[0].size();
            tile_.in(at.src, at.scratch, rows, tile_.elements.count);
            kernel_({{at.scratch, at.scratch, {}, tile_.rows.first(rows), tile_.elements}});
            tile_.out(at.scratch, at.dst, rows, tile_.elements.count);
        });
    }

    [[nodiscard]] std::string describe() const override {
        return text("vectors {} rows, in tiles of {} rows",
                    tile_.pace.form.along ? "along" : "across", tile_.rows.count);
    }

    [[nodiscard]] Workspace workspace() const override { return {.per_worker = tile_.bytes}; }

private:
    Sweep rows_;
    Tile tile_;
    Tiles<1> tiles_;
    double cycles_;
    bool log_;
    KernelRef<SoftmaxKernel::Arguments> kernel_;
};

}  // namespace

Strategy<ops::SoftmaxProblem> tiled_softmax() { return boxwise<Tiled, softmax::boxes_of>("tiled"); }

}  // namespace lanewise::cpu
