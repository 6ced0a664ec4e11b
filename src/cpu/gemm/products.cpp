#include "cpu/gemm/products.hpp"

#include "core/text.hpp"
#include "cpu/gemm/transposed_rows.hpp"

namespace lanewise::cpu {
namespace {

using Offsets = std::array<Index, Products::first_view + std::tuple_size_v<Views> + 2>;

// With small weights: enough rows to hide the cost of a call, or of packing, and few enough to
// prefetch.
Index preferred_rows(const GemmShape& shape, const Caches& caches) {
    constexpr Index block_bytes = Index{24} * 1024;
    constexpr Index most_rows = 1024;
    const Panels& panels = shape.panels;
    const Index row_bytes = (panels.k() + panels.n()) * bytes_of(panels.atom().a);
    if (shape.packs_weights) return Products::rows_for_packing(panels, caches);

    // Short sums make short calls.
    const Index room = caches.l2 / (shape.wide.panels > 1 ? 2 : 8);
    const Index fewest_rows = std::clamp<Index>(room / row_bytes, shape.copied_a ? 48 : 24, 96);
    return std::clamp(block_bytes / row_bytes, fewest_rows, most_rows);
}

// A narrow tile loads about as much as it multiplies, and has no time to wait for L2. So short rows
// are fetched into L1, and for one vector a chunk of the weights must stay there while they pass.
GemmShape fitted_to_l1(GemmShape shape, const LoopNest::Loop& rows, const Planner& planner) {
    const Panels& panels = shape.panels;
    const jit::DotAtom& atom = panels.atom();
    const Index vectors = ceil_div(panels.n(), planner.target().lanes);
    if (vectors > 2 || atom.sum != f32) return shape;
    const Index fitting =
        std::min(planner.caches().l1 * 3 / 8 / panels.row_bytes(0) * atom.k, Chunks::longest);
    if (vectors == 1) shape.chunks = Chunks(panels.k(), fitting);
    shape.streams_a = planner.target().prefetch_streams && panels.k() <= fitting &&
                      shape.a_step == 0 && rows.extent > Brgemm::max_rows &&
                      rows.strides[Products::src] == panels.k() * bytes_of(atom.a);
    return shape;
}

GemmShape fitted(GemmShape shape, const LoopNest::Loop& rows, const Planner& planner) {
    shape.widen_tiles(planner.target(), rows.extent);
    return fitted_to_l1(std::move(shape), rows, planner);
}

class ProductsRoutine final : public Routine {
public:
    ProductsRoutine(Planner& planner, Products products, std::unique_ptr<const Packer> packer,
                    const PanelPacker* chunk_packer)
        : products_(std::move(products)),
          gemm_(planner, products_.shape, limits().rows, limits().panel_step),
          element_bytes_(bytes_of(gemm_.panels().atom().a)),
          packer_(std::move(packer)),
          chunk_packer_(chunk_packer),
          gemm_bytes_(round_up(gemm_.scratch_bytes(chunk_packer != nullptr), cache_line)) {
        if (products_.shape.copied_a) transposer_.emplace(planner, products_.shape);
    }

    void run(const Buffers& buffers, const Team& team) const override {
        const int workers = team.workers_for(products_.cycles());
        const TaskGrid grid(products_.loops.iterations(), products_.rows.extent,
                            gemm_.panels().count(), limits(), workers);
        team.for_each(grid.count(), workers, [&](Index task, std::byte* scratch) {
            compute(buffers, grid[task], scratch);
        });
    }

    [[nodiscard]] std::string describe() const override {
        return text("{} products of {} rows in blocks of {}, {}", products_.loops.iterations(),
                    products_.rows.extent, limits().rows, gemm_.describe());
    }

    [[nodiscard]] Workspace workspace() const override {
        const Index copy = transposer_ ? limits().rows * transposer_->row_bytes() : 0;
        return {.per_worker = cache_line + gemm_bytes_ + copy};
    }

    [[nodiscard]] const Packer* packer() const override { return packer_.get(); }
    [[nodiscard]] bool reads_plain_weights() const override { return chunk_packer_ != nullptr; }

private:
    [[nodiscard]] const TaskGrid::Limits& limits() const { return products_.blocking.limits; }

    void compute(const Buffers& buffers, const TaskGrid::Task& task, std::byte* scratch) const {
        const std::vector<Index>& row_strides = products_.rows.strides;
        Offsets offsets;
        products_.loops.locate(task.product, offsets);
        const auto first_row = [&](std::size_t tensor) {
            return offsets[tensor] + task.rows.begin * row_strides[tensor];
        };

        Views views;
        for (int view = 0; view < gemm_.epilogue().views(); ++view) {
            views[view] = {.data = buffers.view(view) + first_row(Products::first_view + view),
                           .column_stride = products_.column_strides[view],
                           .row_stride = row_strides[Products::first_view + view],
                           .line_stride = 0};
        }
        const std::byte* a = buffers.src + first_row(Products::src);
        const Index a_stride = row_strides[Products::src];

        Gemm::Block block{.panels = task.panels, .views = views.data()};
        const ZeroPoints& points = products_.shape.zero_points;
        const Index* more = &offsets[Products::first_view + gemm_.epilogue().views()];
        if (points.a) block.a_zero_points = buffers[Role::src_zero_points] + more[0];
        if (points.b) block.b_zero_points = buffers[Role::weights_zero_points] + more[1];
        if (buffers.weights_packed) {
            block.weights = buffers.weights + offsets[Products::packed_weights];
        } else {
            block.weights = buffers.weights + offsets[Products::plain_weights];
            block.packer = chunk_packer_;
        }
        if (products_.blocking.weights_fit)
            block.resident = reinterpret_cast<const std::byte**>(scratch);

        const Index rows = task.rows.size();
        block.next_rows = next_rows(task, a, block);
        scratch += cache_line;
        if (transposer_) {
            const TransposedRows copied(*transposer_, a, rows, scratch + gemm_bytes_);
            return gemm_.multiply(copied, block, scratch);
        }
        const Index a_step = products_.shape.a_step != 0 ? products_.shape.a_step : element_bytes_;
        gemm_.multiply(StridedRows(a, a_stride, rows, a_step), block, scratch);
    }

    // What follows the largest of a task's src, dst and, if each product has its own, plain
    // weights.
    [[nodiscard]] Span next_rows(const TaskGrid::Task& task, const std::byte* a,
                                 const Gemm::Block& block) const {
        const Index rows = task.rows.size();
        const Index k = gemm_.panels().k();
        const Index n = gemm_.panels().n();
        const View& dst = block.views[0];
        if (products_.shape.streams_a) {
            const Index lead = std::max(stream_lead, limits().row_step * k * element_bytes_);
            return {a + lead, rows * k * element_bytes_};
        }

        // Past the last, memory may be unmapped, and each prefetch would walk the page tables.
        if (task.rows.end == products_.rows.extent &&
            task.product + 1 == products_.loops.iterations())
            return {};
        if (block.packer != nullptr && rows < std::min(k, n) && !products_.loops.loops().empty()) {
            const Index stride = products_.loops.loops().back().strides[Products::plain_weights];
            if (products_.blocking.weights_fit)
                return following_rows(block.weights, stride, 1, gemm_.panels().bytes());
        }
        if (k * element_bytes_ < n * dst.column_stride)
            return following_rows(dst.data, dst.row_stride, rows, n * dst.column_stride);
        if (const Index step = products_.shape.a_step)
            return transposer_ ? Span{} : following_rows(a, step, k, rows * element_bytes_);
        return following_rows(a, products_.rows.strides[Products::src], rows, k * element_bytes_);
    }

    Products products_;
    Gemm gemm_;
    Index element_bytes_;
    std::unique_ptr<const Packer> packer_;
    const PanelPacker* chunk_packer_;
    Index gemm_bytes_;
    std::optional<ChunkTransposer> transposer_;
};

}  // namespace

Products::Products(const Planner& planner, GemmShape gemm_shape, LoopNest all_loops,
                   std::vector<Index> view_column_strides)
    : loops(std::move(all_loops)),
      rows(take_rows(loops)),
      shape(fitted(std::move(gemm_shape), rows, planner)),
      column_strides(std::move(view_column_strides)),
      blocking(planner, shape, rows.extent, shape.panels.k() * bytes_of(shape.panels.atom().a),
               preferred_rows(shape, planner.caches())) {}

Index Products::rows_for_packing(const Panels& panels, const Caches& caches) {
    const Index row_bytes = (panels.k() + panels.n()) * bytes_of(panels.atom().a);
    return std::clamp<Index>(caches.l2 / 4 / row_bytes, 96, 512);
}

LoopNest::Loop Products::take_rows(LoopNest& loops) {
    const auto all = loops.loops();
    if (all.empty() ||
        (all.back().strides[packed_weights] == 0 && all.back().strides[plain_weights] == 0)) {
        return loops.pop();
    }
    return {1, std::vector<Index>(all.back().strides.size())};
}

double Products::cycles() const {
    return static_cast<double>(loops.iterations()) *
           overlapped(blocking.compute_cycles, blocking.memory_cycles);
}

std::unique_ptr<Routine> make_routine(Planner& planner, Products products,
                                      std::unique_ptr<const Packer> packer,
                                      const PanelPacker* chunk_packer) {
    return std::make_unique<ProductsRoutine>(planner, std::move(products), std::move(packer),
                                             chunk_packer);
}

}  // namespace lanewise::cpu
