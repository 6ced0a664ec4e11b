#pragma once

#include "cpu/gemm/blocking.hpp"
#include "cpu/kernels/gemv_ends.hpp"
#include "cpu/matmul/matrices.hpp"
#include "cpu/strategy.hpp"

namespace lanewise::cpu {

// All that the gemv strategy decides before it fetches a kernel.
//
// A task is a block of rows by some panels. It walks K in pieces: it copies that piece of its rows,
// and takes it along each panel, adding to totals that stay in the cache. A piece is a list of
// runs. Their ends, and those of the chunks, fix the order of a sum; the pieces' do not.
struct GemvScheme {
    static constexpr Index few_rows = 16;

    // How a run reads weights that are not packed.
    enum class Plain : std::uint8_t {
        by_rows,     // In place, with vectors along N.
        by_columns,  // In place, with vectors along K: see Dots.
        by_pieces,   // Each piece of a panel is packed inside the cache.
    };

    // The weights' scales or zero points, as far as the epilogue does not see to them.
    struct Part {
        const Tensor* tensor = nullptr;
        Index group = 1;         // Its elements along K.
        Index group_stride = 0;  // In bytes.
        int column_bits = 0;
    };

    static Offer offer(const ops::MatmulProblem& problem, const Planner& planner);

    GemvScheme(const ops::MatmulProblem& problem, const Planner& planner);

    Panels panels;
    MatrixStrides strides;
    Part scales;
    Part zero_points;
    LoopNest loops;  // See product_loops.
    LoopNest::Loop rows;

    Plain plain = Plain::by_pieces;

    // A whole tile. It reads panels, or f32 from `unpack`, which reads panels.
    Gemv tile;
    std::optional<Gemv> unpack;
    int dots_rows = 0;

    // Powers of two.
    Index longest_run = 0;
    Index packed_piece = 0;
    Index plain_piece = 0;

    Chunks chunks{0};
    TaskGrid::Limits limits;
    int streams = 1;  // The most of a Lookahead.

    // Whether plain rows are fetched straight into L1, a panel ahead, in place of a Lookahead.
    bool fetches_next_panel = false;

    double compute_cycles = 0;  // With all operands in the cache.
    double cycles = 0;

private:
    void choose_tile(const ops::MatmulProblem& problem, const Planner& planner);
    void cut_k(const ops::MatmulProblem& problem, const Planner& planner);
    void cut_tasks(const Caches& caches);
    void estimate(const ops::MatmulProblem& problem, const Planner& planner);

    double step_cycles_ = 0;  // For all rows by one vector of columns and one element along K.
};

}  // namespace lanewise::cpu
