#pragma once

#include "cpu/kernels/softmax.hpp"
#include "cpu/reorder/block_copy.hpp"
#include "cpu/softmax/nest.hpp"

namespace lanewise::cpu::softmax {

using Problem = ops::SoftmaxProblem;

enum class Way : std::uint8_t {
    split,   // Shares a few long rows among threads. The chunks depend on the length alone.
    direct,  // Copies nothing.
    tiled,   // Writes to scratch: for any strides, an epilogue, and short rows that are turned.
};

// About how many elements a task has, and how many if they pass through scratch.
inline constexpr Index task_elements = 8192;
inline constexpr Index tile_elements = 2048;

// How a way takes a nest with one direction of vectors, and what that costs.
struct Route {
    Route(const Problem& problem, const Nest& nest, const Planner& planner, Way way, bool along);

    SoftmaxKernel spec;
    bool copies_in = false;
    bool copies_out = false;
    bool keeps_copies = false;  // Of all tasks of a split, from its first stage to its second.

    // The largest task.
    Index planes = 1;
    Index rows = 1;
    Index length = 0;

    // A copy of it in scratch.
    Index row_stride = 0;
    Index element_stride = 0;
    Index bytes = 0;

    std::array<BlockCopy, first_operand> copies;  // By tensor.
    std::optional<RowEpilogueKernel> epilogue;
    double cycles = 0;

private:
    void size_tasks(const Nest& nest, const Planner& planner, Way way, bool along);
    void plan_copies(const Problem& problem, const Nest& nest, const jit::Target& target);
    [[nodiscard]] double kernel_cycles(const Nest& nest, const jit::Target& target) const;
};

}  // namespace lanewise::cpu::softmax
