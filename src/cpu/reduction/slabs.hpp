#pragma once

#include "cpu/boxwise.hpp"
#include "cpu/reduction/pass.hpp"
#include "ops/reduction.hpp"

namespace lanewise::cpu::passes {

// Whether one nest of loops can follow the tensors, and about how long it takes to go through them.
// They have the rank of the first, which is src.
Offer offer_for(std::span<const Operand> tensors, const Planner& planner);

// Appends the operands of a problem's epilogue.
void add_operands(std::vector<Operand>& tensors, const ops::Problem& problem);

// Gives dst and the operands layouts without blocks, for staging.
void unblock_results(ops::Problem& problem);

// Builds a routine that leaves the padding of dst to others.
template <class Inner, class Problem>
std::unique_ptr<Routine> build_padded(const Problem& problem, Planner& planner) {
    std::vector<std::unique_ptr<Routine>> routines;
    routines.push_back(std::make_unique<Inner>(problem, planner));
    return in_sequence(std::move(routines), problem.dst, planner);
}

// Cuts a problem into slabs, which hold whole cells: all the elements that go into some results.
// A slab goes through its passes while it is in the cache, and they talk through small tables.
//
// Slabs are dealt to the threads. A few large ones take turns, and share each pass instead.
class SlabRoutine : public Routine {
public:
    [[nodiscard]] std::string describe() const override;
    [[nodiscard]] Workspace workspace() const override;

protected:
    // `tensors` begin with src. A slab holds whole groups along dimension 1, and about
    // `least_elements` elements or more.
    SlabRoutine(const ops::ReducingProblem& problem, std::vector<Operand> tensors,
                Index least_elements, Index group, const Planner& planner);

    // The shape of the first slab, which is the largest.
    [[nodiscard]] const Dims& tile() const { return tile_; }

    // The shapes that slabs have. None if there are no cells.
    [[nodiscard]] std::vector<Dims> shapes() const;

    // A tensor that each slab has its part of, or null.
    [[nodiscard]] const Operand* find(Slot slot) const;
    void add_tensor(Operand tensor);

    // Gives a slot room for 4 bytes for each cell of a slab, nested as they are in src.
    Operand table(Slot slot, DataType type = f32);
    [[nodiscard]] Index table_bytes() const { return table_bytes_; }

    Pass make_pass(Pass::Spec spec, Planner& planner);

    // Keeps so many bytes at the start of the shared workspace.
    void reserve(Index bytes) { reserved_ = round_up(bytes, cache_line); }

    // The places of the problem's tensors, and those of the tables in the shared workspace.
    [[nodiscard]] Places places_of(const Buffers& buffers, const Team& team) const;

    void run_slabs(const Places& origin, const Team& team) const;

    // `shape` counts through shapes(). The team is null if the slab is to stay on this thread.
    virtual void run_slab(std::size_t shape, const Places& places, const Team* team) const = 0;

private:
    // A dimension along which there are several slabs.
    struct Cut {
        int dim = 0;
        Index count = 0;
        bool ragged = false;  // Whether the last slab is smaller.
        Dims strides{};       // For each tensor.
    };

    void place_tables(Places& places, std::byte* memory) const;

    Dims shape_;
    Dims tile_;
    Layout cells_;
    Index table_bytes_ = 0;
    Index count_ = 1;
    double cycles_;
    bool cold_ = false;  // Whether the tensors are too large for L2.
    bool streams_ = false;
    std::vector<Cut> cuts_;  // The innermost first.
    std::vector<Operand> tensors_;
    std::vector<Slot> tables_;
    Index parts_bytes_ = 0;
    Index reserved_ = 0;
};

}  // namespace lanewise::cpu::passes
