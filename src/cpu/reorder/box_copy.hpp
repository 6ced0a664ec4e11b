#pragma once

#include "cpu/reorder/block_copy.hpp"
#include "cpu/strategy.hpp"
#include "cpu/tiles.hpp"
#include "ops/reorder.hpp"

namespace lanewise::cpu {

// Copies a box, in tiles that keep the lines of both tensors in the cache until they are used up.
class BoxCopy final : public Routine {
public:
    using Problem = ops::ReorderProblem;

    BoxCopy(Conversion conversion, Box box, const Planner& planner);
    BoxCopy(const Problem& problem, const Box& box, const Planner& planner)
        : BoxCopy({problem.src.type, problem.dst.type}, box, planner) {}

    [[nodiscard]] Offer offer() const { return {.cycles = cycles_}; }
    void fetch_kernels(Planner& planner) { copy_.fetch_kernel(planner); }

    void run(const Buffers& buffers, const Team& team) const override;
    [[nodiscard]] std::string describe() const override;

    // The same work in independent parts, for those who deal it to the threads themselves.
    [[nodiscard]] Index tasks() const { return tiles_.count(sizes_); }
    void run_task(Index task, const std::byte* src, std::byte* dst) const;

private:
    Sweep planes_;
    BlockCopy copy_;
    Tiles<3> tiles_;  // Of planes, rows and columns.
    Tiles<3>::Sizes sizes_{};
    Tiles<3>::Sizes across_{};
    bool looks_ahead_ = false;
    double cycles_ = 0;
};

}  // namespace lanewise::cpu
