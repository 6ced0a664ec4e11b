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
    void fetch_kernels(Planner& planner);

    void run(const Buffers& buffers, const Team& team) const override;
    [[nodiscard]] std::string describe() const override;

    // The same work in independent parts, for those who deal it to the threads themselves.
    [[nodiscard]] Index tasks() const {
        return tiles_.count((streaming_ ? *streaming_ : cached_).sizes);
    }
    void run_task(Index task, const std::byte* src, std::byte* dst) const;

private:
    struct Way {
        BlockCopy copy;
        Tiles<3>::Sizes sizes{};
        Tiles<3>::Sizes across{};
        bool looks_ahead = false;
    };

    struct Shape;

    [[nodiscard]] bool rows_start_lines(const Shape& shape, const Box& outer) const;

    // These give a tile its rows and columns.
    void choose_tile(const Shape& shape, const jit::Target& target);
    void try_streaming(const Shape& shape, const Box& outer, const jit::Target& target);
    void look_ahead(const Shape& shape, const jit::Target& target);

    void copy_tile(const Way& way, Index task, const std::byte* src, std::byte* dst) const;

    Sweep planes_;
    Tiles<3> tiles_;  // Of planes, rows and columns.
    Way cached_;
    std::optional<Way> streaming_;  // For a dst that starts a cache line.
    std::optional<std::array<Sweep, 2>>
        long_rows_;  // The rows and columns, if they need no kernel.
    double cycles_ = 0;
};

}  // namespace lanewise::cpu
