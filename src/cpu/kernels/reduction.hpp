#pragma once

#include "cpu/kernels/walk.hpp"

namespace lanewise::cpu {

enum class Reduction : std::uint8_t {
    sum,
    maximum,        // NaN if any term is.
    quick_maximum,  // Cheaper, but any value if a term is NaN.
};

// So many terms can be added in sequence within 4e-6 of the sum of their magnitudes.
inline constexpr Index sum_block = 64;

const char* name_of(Reduction reduction);
float identity_of(Reduction reduction);
jit::Vec combine(jit::Builder& b, Reduction reduction, jit::Vec first, jit::Vec second);

// Kahan's compensation: what `after`, the rounded sum of `before` and `block`, has lost of the
// block. It starts the next one. It is 0 where the sum is no longer finite.
jit::Vec lost_in_sum(jit::Builder& b, jit::Vec before, jit::Vec block, jit::Vec after);

// Several reductions of vectors, lane by lane, in progress at once.
class Accumulators {
public:
    using Body = std::function<void(Pointers, int step)>;

    // `blocked` is for sums of more than sum_block terms. Their error then does not grow with their
    // length: each block joins the total by Kahan's compensated addition.
    Accumulators(jit::Builder& b, Reduction reduction, int count, bool blocked);

    // Like walk, with a body that adds at most one term to each accumulator. Terms must be added
    // nowhere else.
    void collect(Pointers start, const Walk& along, const std::vector<int>& steps,
                 const Body& body) const;

    void add(int index, jit::Vec term) const;
    void add_product(int index, jit::Vec x, jit::Vec y) const;  // For sums.
    [[nodiscard]] jit::Vec result(int index) const;

private:
    void end_block() const;

    jit::Builder& b_;
    Reduction reduction_;
    std::vector<jit::VecVariable> running_;
    std::vector<jit::VecVariable> totals_;  // Empty unless the sums are blocked.
};

}  // namespace lanewise::cpu
