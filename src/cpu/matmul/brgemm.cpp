#include "core/text.hpp"
#include "cpu/gemm/products.hpp"
#include "cpu/matmul/strategies.hpp"

// Matmul as outer products in register tiles, for any number of rows.
namespace lanewise::cpu {
namespace {

using ops::MatmulProblem;

// In bytes; 0 for a dimension below 0, which the tensor lacks.
Index stride_of(const Tensor& tensor, int dim) {
    return dim < 0 ? 0 : tensor.layout.stride(dim) * bytes_of(tensor.type);
}

Panels panels_of(const MatmulProblem& problem, const jit::Target& target) {
    return {target, *target.atom(problem.src.type, problem.weights->type), problem.k, problem.n};
}

// The weights' own batch, which may be smaller than the product's.
std::span<const Index> weights_batch(const MatmulProblem& problem) {
    return std::span(problem.weights->shape()).first(std::max(problem.weights->rank() - 2, 0));
}

class MatrixPacker final : public Packer {
public:
    MatrixPacker(Planner& planner, const MatmulProblem& problem)
        : panels_(panels_of(problem, planner.target())),
          chunks_(problem.k),
          cycles_(PanelPacker::cycles(planner.target(), panels_)),
          pack_(planner, panels_,
                stride_of(*problem.weights, std::max(problem.weights->rank() - 2, 0)),
                stride_of(*problem.weights, problem.has_n() ? problem.weights->rank() - 1 : -1)) {
        const auto batch = weights_batch(problem);
        for (int dim = 0; dim < std::ssize(batch); ++dim) {
            matrices_.push(batch[dim], {stride_of(*problem.weights, dim)});
        }
    }

    [[nodiscard]] const PanelPacker& chunk_packer() const { return pack_; }

    [[nodiscard]] Index packed_bytes() const override {
        return matrices_.iterations() * panels_.bytes();
    }

    void pack(const std::byte* plain, std::byte* packed, const Team& team) const override {
        const Index parts = chunks_.count() * panels_.count();
        const int workers = team.workers_for(static_cast<double>(matrices_.iterations()) * cycles_);
        team.for_each(matrices_.iterations() * parts, workers, [&](Index task, std::byte*) {
            const Index matrix = task / parts;
            const Index panel = task % panels_.count();
            const Interval rows = chunks_[task % parts / panels_.count()];
            Index offset = 0;
            matrices_.locate(matrix, {&offset, 1});
            pack_(plain + offset, panel, rows,
                  packed + matrix * panels_.bytes() + panels_.offset(panel, rows.begin));
        });
    }

private:
    Panels panels_;
    Chunks chunks_;
    double cycles_;
    PanelPacker pack_;
    LoopNest matrices_{1};
};

Products products_of(const MatmulProblem& problem, const Planner& planner) {
    const Panels panels = panels_of(problem, planner.target());
    const std::vector<const Tensor*> views = epilogue_tensors(problem);
    const auto batch_rank = static_cast<int>(problem.batch.size());
    const auto own_batch = weights_batch(problem);

    // The loops are dst's batch and M. The dimensions of src and the weights align at the end.
    LoopNest loops(Products::first_view + static_cast<int>(views.size()));
    for (int dim = 0; dim < batch_rank + (problem.has_m() ? 1 : 0); ++dim) {
        const int src_dim = dim - batch_rank + problem.src.rank() - 2;
        const int weights_dim =
            dim < batch_rank ? dim - batch_rank + problem.weights->rank() - 2 : -1;
        Index packed_stride = 0;
        if (weights_dim >= 0 && own_batch[weights_dim] > 1) {
            packed_stride = panels.bytes();
            for (const Index size : own_batch.subspan(weights_dim + 1)) packed_stride *= size;
        }
        std::vector<Index> strides{stride_of(problem.src, src_dim), packed_stride,
                                   stride_of(*problem.weights, weights_dim)};
        for (const Tensor* view : views) strides.push_back(stride_of(*view, dim));
        loops.push(problem.dst.size(dim), strides);
    }

    std::vector<Index> column_strides;
    for (const Tensor* view : views)
        column_strides.push_back(stride_of(*view, problem.column_dim()));
    return {
        planner,
        {panels, Chunks(problem.k), EpilogueSpec(panels.atom().sum, problem, problem.column_dim())},
        std::move(loops),
        std::move(column_strides)};
}

Offer offer(const MatmulProblem& problem, const Planner& planner) {
    if (problem.is_weight_only()) return decline("the weights must be unpacked");
    if (planner.target().atom(problem.src.type, problem.weights->type) == nullptr) {
        return decline("the target has no dot atom for these types");
    }
    if (problem.extra(Role::src_zero_points) != nullptr ||
        problem.extra(Role::weights_zero_points) != nullptr) {
        return decline("it takes no zero points");
    }
    const Products products = products_of(problem, planner);
    const Panels& panels = products.shape.panels;
    const double packing = static_cast<double>(products.loops.iterations()) *
                           PanelPacker::cycles(planner.target(), panels);
    const auto batch = weights_batch(problem);
    return {.cycles = products.cycles() + (problem.constant_weights ? 0 : packing),
            .weights_format = text("matrices {} of {}", tuple_text(batch), panels.name())};
}

std::unique_ptr<Routine> build(const MatmulProblem& problem, Planner& planner) {
    auto packer = std::make_unique<const MatrixPacker>(planner, problem);
    const PanelPacker* chunk_packer = &packer->chunk_packer();
    return make_routine(planner, products_of(problem, planner), std::move(packer), chunk_packer);
}

}  // namespace

MatmulStrategy brgemm_matmul() { return {"brgemm", offer, build}; }

}  // namespace lanewise::cpu
