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

// The step along K of plain weights that are better read in place than packed; else 0. Packing pays
// for many rows, and the sooner the larger the matrix is, unless that is a panel already.
Index weights_step(const MatmulProblem& problem, const Planner& planner, const Panels& panels,
                   Index rows) {
    constexpr Index few_rows = 32;
    const MatrixStrides strides(problem, *problem.weights);
    if (problem.constant_weights || panels.atom().dot != jit::Dot::f32 || panels.atom().k != 1 ||
        panels.atom().b != problem.weights->type || (strides.n != 1 && problem.n > 1) ||
        strides.k < problem.n) {
        return 0;
    }
    const Index step = strides.k * bytes_of(problem.weights->type);
    const bool has_tail = problem.n % planner.target().lanes != 0;
    if (!has_tail && step == panels.row_bytes(0)) return step;

    // A part of a vector is slow to load on some targets.
    const double times_in_cache = real(planner.caches().l2 / 2) / (real(step) * real(problem.k));
    const double most_rows = few_rows * (has_tail ? 1 : times_in_cache);
    return times_in_cache >= 1 && real(rows) <= most_rows ? step : 0;
}

Products products_of(const MatmulProblem& problem, const Planner& planner) {
    const Panels panels = panels_of(problem, planner.target());
    const DataType sum = panels.atom().sum;
    std::vector<Index> column_strides;
    for (const Tensor* view : epilogue_tensors(problem))
        column_strides.push_back(stride_of(*view, problem.column_dim()));
    Products products(
        planner,
        {panels, Chunks::of(problem.k, sum), EpilogueSpec(sum, problem, problem.column_dim()),
         false, zero_points_of(problem)},
        product_loops(problem, panels, {nullptr, problem.extra(Role::weights_zero_points)}),
        std::move(column_strides));
    if (reads_transposed_src(problem, planner.target()))
        products.shape.a_step = stride_of(problem.src, problem.src.rank() - 1);
    products.shape.weights_step = weights_step(problem, planner, panels, products.rows.extent);

    const MatrixStrides strides(problem, *problem.weights);
    const Index element = bytes_of(problem.weights->type);
    if (!problem.constant_weights && !products.blocking.weights_fit &&
        products.shape.weights_step == 0 && std::min(strides.k, strides.n) == 1) {
        products.shape.far_weights = {strides.k * element, strides.n * element};
    }
    return products;
}

Offer offer(const MatmulProblem& problem, const Planner& planner) {
    if (problem.is_weight_only()) return decline("the weights must be unpacked");
    if (needs_gemv(problem, planner))
        return decline("independent rows must get the same strategy, however few");
    const Products products = products_of(problem, planner);
    const Panels& panels = products.shape.panels;

    // Chunks are packed inside the cache, and nothing hides the wait for a large matrix.
    constexpr double packing_bandwidth = 8;
    const double bandwidth = panels.bytes() <= planner.caches().l2 ? packing_bandwidth
                             : panels.bytes() <= planner.caches().l3 / 4
                                 ? planner.target().core.l3_bandwidth
                                 : planner.target().core.memory_bandwidth / 2;
    const double packing = real(products.loops.iterations()) * real(panels.bytes()) / bandwidth;
    const bool packs = !problem.constant_weights && products.shape.weights_step == 0;
    return {.cycles = products.cycles() + (packs ? packing : 0),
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

// Each panel walks across the rows of src anew, so a few panels pay for a copy. Still fewer do if
// the copy stays in the cache, or if the rows evict each other from it.
bool reads_transposed_src(const MatmulProblem& problem, const jit::Target& target) {
    constexpr Index cached_elements = 1 << 18;
    constexpr Index colliding_stride = 2048;
    const Layout& src = problem.src.layout;
    if (!is_float(problem.src.type) || problem.is_weight_only() || !problem.has_m() ||
        problem.src.type != brgemm_src_type(problem, target) || !src.is_strided() ||
        src.size(-2) == 1 || src.stride(-2) != 1 || src.stride(-1) <= 1) {
        return false;
    }
    const Panels panels = panels_of(problem, target);
    const bool collides = stride_of(problem.src, src.rank() - 1) % colliding_stride == 0;
    const Index most_panels = (src.elements() > cached_elements ? 4 : 2) / (collides ? 4 : 1);
    return panels.atom().k == 1 && !panels.atom().by_lane && panels.count() <= most_panels;
}

MatmulStrategy brgemm_matmul() { return {"brgemm", offer, build}; }

}  // namespace lanewise::cpu
