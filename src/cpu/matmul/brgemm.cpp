#include "cpu/gemm/products.hpp"
#include "cpu/matmul/matrices.hpp"
#include "cpu/matmul/strategies.hpp"

// Matmul as outer products in register tiles, for any number of rows.
namespace lanewise::cpu {
namespace {

using ops::MatmulProblem;

Panels panels_of(const MatmulProblem& problem, const jit::Target& target) {
    const bool rounds = problem.src.type == bf16 && rounds_to_bf16(problem, target);
    return {target, *target.atom(problem.src.type, rounds ? bf16 : problem.weights->type),
            problem.k, problem.n};
}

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
    const DataType sum = panels.atom().sum;
    std::vector<Index> column_strides;
    for (const Tensor* view : epilogue_tensors(problem))
        column_strides.push_back(stride_of(*view, problem.column_dim()));
    return {planner,
            {panels, Chunks::of(problem.k, sum), EpilogueSpec(sum, problem, problem.column_dim()),
             false, zero_points_of(problem)},
            product_loops(problem, panels, {nullptr, problem.extra(Role::weights_zero_points)}),
            std::move(column_strides)};
}

Offer offer(const MatmulProblem& problem, const Planner& planner) {
    if (problem.is_weight_only()) return decline("the weights must be unpacked");
    if (needs_gemv(problem, planner))
        return decline("independent rows must get the same strategy, however few");
    const Products products = products_of(problem, planner);
    const Panels& panels = products.shape.panels;
    const double packing = static_cast<double>(products.loops.iterations()) *
                           PanelPacker::cycles(planner.target(), panels);
    return {.cycles = products.cycles() + (problem.constant_weights ? 0 : packing),
            .weights_format = weights_format(problem, panels)};
}

std::unique_ptr<Routine> build(const MatmulProblem& problem, Planner& planner) {
    auto packer = std::make_unique<const MatrixPacker>(planner, problem,
                                                       panels_of(problem, planner.target()));
    const PanelPacker* chunk_packer = &packer->chunk_packer();
    return make_routine(planner, products_of(problem, planner), std::move(packer), chunk_packer);
}

}  // namespace

// The answer must not depend on the rows, since it decides the format of the weights.
bool rounds_to_bf16(const MatmulProblem& problem, const jit::Target& target) {
    return rounds_to_bf16(target, problem.math, problem.src.type, problem.weights->type, problem.n);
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
