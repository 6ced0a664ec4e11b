#include "cpu/gemm/products.hpp"
#include "cpu/matmul/matrices.hpp"
#include "cpu/matmul/strategies.hpp"

// Matmul as outer products in register tiles, for any number of rows.
namespace lanewise::cpu {
namespace {

using ops::MatmulProblem;

constexpr Index page = 4096;

Panels panels_of(const MatmulProblem& problem, const jit::Target& target) {
    const DataType src =
        has_transposed_src(problem) ? brgemm_src_type(problem, target) : problem.src.type;
    const bool rounds = src == bf16 && rounds_to_bf16(problem, target);
    return {target, *target.atom(src, rounds ? bf16 : problem.weights->type), problem.k, problem.n};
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

    // Wide tiles read long runs, which must stay in L2 if there are several.
    const Index height = wide_tile_rows(planner.target(), panels, rows);
    if (height > 0 && (height == rows || (rows <= few_rows && step % (4 * page) != 0))) return step;

    // A large matrix comes from beyond L2 either way. Its rows must not lie pages apart. They serve
    // more tiles if a panel has several whole lines of each, and else must not share cache sets.
    if (real(step) * real(problem.k) > real(planner.caches().l2 / 2)) {
        const bool wide = panels.row_bytes(0) > 2 * cache_line;
        if (step > page || (!wide && step % (page / 2) == 0)) return 0;
        const bool in_lines = wide && step < page && step % cache_line == 0;
        return rows <= (in_lines ? 8 : 2) * few_rows ? step : 0;
    }

    // A part of a vector is slow to load on some targets.
    const double times_in_cache = real(planner.caches().l2 / 2) / (real(step) * real(problem.k));
    const double most_rows = few_rows * (has_tail ? 1 : times_in_cache);
    return real(rows) <= most_rows ? step : 0;
}

// Each panel walks across the rows of a transposed src anew, so a few panels pay for a copy, unless
// they share wide tiles. One does if the rows evict each other from the cache.
bool reads_src_in_place(const MatmulProblem& problem, const jit::Target& target,
                        const Panels& panels, Index step) {
    constexpr Index colliding_stride = 2048;
    const jit::DotAtom& atom = panels.atom();
    return atom.a == problem.src.type && atom.k == 1 && !atom.by_lane &&
           (panels.count() <= 2 || wide_tile_rows(target, panels, problem.m) == problem.m) &&
           step % colliding_stride != 0;
}

// Plain weights that stay in the cache whole are packed once, if over two blocks of rows need them.
// Threads otherwise do better with panels of their own.
bool packs_first(const MatmulProblem& problem, const Planner& planner, const Panels& panels) {
    const double block = real(Products::rows_for_packing(panels, planner.caches()));
    const double matrices =
        real(problem.weights->elements()) / real(std::max<Index>(problem.k, 1) * problem.n);
    const double rows = real(problem.dst.elements()) / real(problem.n);
    return matrices * real(panels.bytes()) <= real(planner.caches().l2 / 3) &&
           rows > 2 * matrices * block && problem.k > 0;
}

Products products_of(const MatmulProblem& problem, const Planner& planner) {
    const Panels panels = panels_of(problem, planner.target());
    const DataType sum = panels.atom().sum;
    std::vector<Index> column_strides;
    for (const Tensor* view : epilogue_tensors(problem))
        column_strides.push_back(stride_of(*view, problem.column_dim()));
    const LoopNest loops =
        product_loops(problem, panels, {nullptr, problem.extra(Role::weights_zero_points)});
    LoopNest outer = loops;

    GemmShape shape{panels, Chunks::of(problem.k, sum),
                    EpilogueSpec(sum, problem, problem.column_dim()), false,
                    zero_points_of(problem)};
    if (has_transposed_src(problem)) {
        shape.a_step = stride_of(problem.src, problem.src.rank() - 1);
        if (!reads_src_in_place(problem, planner.target(), panels, shape.a_step))
            shape.copied_a = problem.src.type;
    }
    const Index rows = Products::take_rows(outer).extent;
    shape.weights_step = weights_step(problem, planner, panels, rows);

    // Rows a page apart share a few sets of the cache, which must keep a chunk for the next tile.
    if (shape.weights_step == page && rows > Brgemm::max_rows && !problem.independent_rows)
        shape.chunks = Chunks(problem.k, Chunks::longest / 3);
    shape.packs_weights = !problem.constant_weights && shape.weights_step == 0 &&
                          !packs_first(problem, planner, panels);
    Products products(planner, std::move(shape), loops, std::move(column_strides));

    const MatrixStrides strides(problem, *problem.weights);
    const Index element = bytes_of(problem.weights->type);
    if (products.shape.packs_weights && !products.blocking.weights_fit &&
        std::min(strides.k, strides.n) == 1) {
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
    Products products = products_of(problem, planner);
    const GemmShape& shape = products.shape;
    auto packer = std::make_unique<const MatrixPacker>(planner, problem, shape.panels);
    const bool reads_plain =
        problem.constant_weights || shape.packs_weights || shape.weights_step != 0;
    const PanelPacker* chunk_packer = reads_plain ? &packer->chunk_packer() : nullptr;
    return make_routine(planner, std::move(products), std::move(packer), chunk_packer);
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

bool has_transposed_src(const MatmulProblem& problem) {
    const Layout& src = problem.src.layout;
    return is_float(problem.src.type) && problem.has_m() && src.is_strided() && src.size(-2) > 1 &&
           src.stride(-2) == 1 && src.stride(-1) > 1;
}

MatmulStrategy brgemm_matmul() { return {"brgemm", offer, build}; }

}  // namespace lanewise::cpu
