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
    const bool rounds = problem.src.type == bf16 && rounds_to_bf16(problem, target);
    return {target, *target.atom(problem.src.type, rounds ? bf16 : problem.weights->type),
            problem.k, problem.n};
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
                stride_of(*problem.weights, problem.has_n() ? problem.weights->rank() - 1 : -1),
                problem.weights->type) {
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

ZeroPoints zero_points_of(const MatmulProblem& problem) {
    ZeroPoints points{.channels = problem.k, .period = problem.k};
    if (const Tensor* a = problem.extra(Role::src_zero_points))
        points.a = {a->type, stride_of(*a, a->rank() - 1)};
    if (const Tensor* b = problem.extra(Role::weights_zero_points)) {
        points.b = {b->type, stride_of(*b, problem.has_n() ? b->rank() - 1 : -1)};
    }
    return points;
}

Products products_of(const MatmulProblem& problem, const Planner& planner) {
    const Panels panels = panels_of(problem, planner.target());
    const std::vector<const Tensor*> views = epilogue_tensors(problem);
    const auto batch_rank = static_cast<int>(problem.batch.size());
    const auto own_batch = weights_batch(problem);

    // The loops are dst's batch and M. The dimensions of src and the weights align at the end.
    LoopNest loops(Products::first_view + static_cast<int>(views.size()) + 2);
    const Tensor* weights_points = problem.extra(Role::weights_zero_points);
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
        strides.insert(
            strides.end(),
            {0, weights_points != nullptr ? stride_of(*weights_points, weights_dim) : 0});
        loops.push(problem.dst.size(dim), strides);
    }

    const DataType sum = panels.atom().sum;
    std::vector<Index> column_strides;
    for (const Tensor* view : views)
        column_strides.push_back(stride_of(*view, problem.column_dim()));
    return {planner,
            {panels, Chunks::of(problem.k, sum), EpilogueSpec(sum, problem, problem.column_dim()),
             false, zero_points_of(problem)},
            std::move(loops),
            std::move(column_strides)};
}

Offer offer(const MatmulProblem& problem, const Planner& planner) {
    if (problem.is_weight_only()) return decline("the weights must be unpacked");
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

// The answer must not depend on the rows, since it decides the format of the weights.
bool rounds_to_bf16(const MatmulProblem& problem, const jit::Target& target) {
    constexpr Index columns_worth_rounding = 32;
    const auto may_round = [](DataType type) { return type == f32 || type == bf16; };
    return problem.math == MathMode::allow_bf16 && may_round(problem.src.type) &&
           may_round(problem.weights->type) && problem.n >= columns_worth_rounding &&
           multiplies_natively(target, bf16);
}

// A conversion in the kernel would be repeated for every panel.
DataType brgemm_src_type(const MatmulProblem& problem, const jit::Target& target) {
    const DataType src = problem.src.type;
    if (!is_float(src) || problem.is_weight_only()) return src;
    if (rounds_to_bf16(problem, target)) return bf16;
    const jit::DotAtom& atom = *target.atom(src, problem.weights->type);
    return atom.k == 1 && atom.a_operations > 0 && problem.n > 2 * Index{target.lanes} ? f32 : src;
}

MatmulStrategy brgemm_matmul() { return {"brgemm", offer, build}; }

}  // namespace lanewise::cpu
