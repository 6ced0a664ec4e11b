#pragma once

#include <optional>

#include "cpu/gemm/gemm.hpp"
#include "cpu/routine.hpp"
#include "cpu/transposed/phases.hpp"

namespace lanewise::cpu {

// Writes the positions of dst that belong to no phase: zeros, passed through the epilogue. The
// channels of dst must be adjacent.
class Gaps {
public:
    Gaps(const ops::TransposedProblem& problem, const Phases& phases, Planner& planner);

    // 0 if there are no gaps.
    static double cycles(const ops::TransposedProblem& problem, const Phases& phases,
                         const Planner& planner);

    [[nodiscard]] Index scratch_bytes() const {
        return empty_sums_ ? empty_sums_->scratch_bytes(false) : 0;
    }

    void fill(const Buffers& buffers, const Team& team) const;

private:
    // Positions along the width, `step` apart.
    struct Pixels {
        Index image;
        std::array<Index, 3> first;
        Index step;
        Index count;
    };

    [[nodiscard]] bool is_reached(int axis, Index position) const;
    void write(const Buffers& buffers, const Pixels& pixels, std::byte* scratch) const;

    const ops::TransposedProblem& problem_;
    const Phases& phases_;
    double cycles_;
    std::vector<ops::ImageStrides> views_;
    std::optional<Gemm> empty_sums_;  // If there is an epilogue.
};

}  // namespace lanewise::cpu
