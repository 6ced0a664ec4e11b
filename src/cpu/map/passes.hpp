#pragma once

#include <memory>
#include <optional>

#include "cpu/boxes.hpp"
#include "cpu/kernels/map.hpp"
#include "cpu/planner.hpp"
#include "cpu/routine.hpp"

namespace lanewise::cpu {

// A tensor, or a view of one, and where a run finds it. The layout's offset is not used.
struct Term {
    Tensor tensor;
    std::optional<Role> role{};  // Without one it lies in the workspace.
    int number = 0;              // Among the sources, or among Buffers::operands.
    Index offset = 0;            // The bytes from there to its element (0, 0, ...).
};

// Builds a routine out of maps and copies, which run one after the other. They take any layouts and
// types. Only `map` may write padding, as zeros. All the tensors of one have the same shape, and
// some elements.
class Passes {
public:
    explicit Passes(Planner& planner);
    Passes(const Passes&) = delete;
    Passes& operator=(const Passes&) = delete;
    ~Passes();

    // Room in the workspace for a tensor without gaps.
    Term temporary(const Tensor& tensor);

    // A temporary without blocks that holds the same elements.
    Term unblocked(const Term& term);

    void map(const Formula& formula, const Term& dst, std::vector<Term> inputs);

    // For a formula with sums, which are dense and broadcast to dst. It overwrites them.
    void map_and_sum(const Formula& formula, const Term& dst, std::vector<Term> inputs,
                     const Term& sums);

    // Pairs of dst and src, all in one pass.
    void copy(const std::vector<std::pair<Term, Term>>& pairs);

    void fill_with_zeros(const Term& dst);
    void zero_padding(const Term& dst);

    std::unique_ptr<Routine> finish() &&;

private:
    struct Part;
    class Schedule;

    std::vector<Region> regions_of(std::vector<Term>& terms);
    void add_parts(std::vector<Part>& parts, const Formula& formula, const std::vector<Term>& terms,
                   const std::vector<Region>& regions, Index slot_size = 0, bool may_pad = false);

    Planner& planner_;
    std::unique_ptr<Schedule> schedule_;
    bool has_padded_ =
        false;  // Whether a map has written all padding of dst. No temporary has any.
};

}  // namespace lanewise::cpu
