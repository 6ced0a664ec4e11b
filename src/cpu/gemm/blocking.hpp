#pragma once

#include "cpu/gemm/gemm.hpp"

namespace lanewise::cpu {

// A run's work as tasks: each product, cut into blocks of rows and ranges of panels. The cut
// follows the number of threads, and changes no bit: it never reorders a sum.
class TaskGrid {
public:
    struct Task {
        Index product = 0;
        Interval rows;
        Interval panels;
    };

    // The largest task, and the steps in which it may shrink.
    struct Limits {
        Index rows = 0;
        Index row_step = 1;
        Index panels = 0;
        Index panel_step = 1;

        // More than one leaves fast workers something to take from slow ones.
        Index tasks_per_worker = 6;

        // If so, workers that split the panels would mainly share the cache lines of dst.
        bool is_tall = false;
    };

    TaskGrid(Index products, Index rows, Index panels, Limits limits, int workers);

    [[nodiscard]] Index count() const { return products_ * row_blocks_ * panel_blocks_; }

    // Panels vary fastest, so neighbouring tasks share their rows.
    Task operator[](Index task) const;

private:
    Index products_;
    Index rows_;
    Index panels_;
    Limits limits_;
    Index row_blocks_;
    Index panel_blocks_;
};

// Blocks of a product that fit the L2 cache, and what the product then costs.
struct Blocking {
    // `row_bytes` is what one more row adds to the part of A that a block reads. A block of small
    // weights has `preferred_rows`.
    Blocking(const Planner& planner, const GemmShape& shape, Index rows, Index row_bytes,
             Index preferred_rows);

    TaskGrid::Limits limits;
    bool weights_fit = false;  // Whether all weights stay in L2 from one block to the next.
    double compute_cycles = 0;
    double memory_cycles = 0;
};

// Arithmetic hides most of the traffic, but not all.
inline double overlapped(double compute_cycles, double memory_cycles) {
    return std::max(compute_cycles, memory_cycles) + 0.2 * std::min(compute_cycles, memory_cycles);
}

}  // namespace lanewise::cpu
