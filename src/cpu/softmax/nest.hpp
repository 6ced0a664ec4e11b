#pragma once

#include <optional>
#include <vector>

#include "core/loop_nest.hpp"
#include "ops/softmax.hpp"

namespace lanewise::cpu::softmax {

// The numbers of a problem's tensors. Without a forward_dst, `forward` is src again.
enum Operand : std::uint8_t { src, forward, dst, first_operand };

inline constexpr int most_tensors = first_operand + max_operands;

std::vector<const Tensor*> tensors_of(const ops::SoftmaxProblem& problem);

// Some of a problem's rows, as loops through all of its tensors. Strides are in bytes.
struct Nest {
    std::vector<Index> origin;
    LoopNest outer;
    LoopNest::Loop planes;
    LoopNest::Loop rows;  // Those that are nearest to each other in dst.
    LoopNest::Loop elements;

    [[nodiscard]] Index all_rows() const {
        return outer.iterations() * planes.extent * rows.extent;
    }
};

// Nests that hold each row once: one, unless a size ends inside a block. There is no answer if the
// axis is blocked, or another dimension in more than one way.
std::optional<std::vector<Nest>> nests_of(const ops::SoftmaxProblem& problem);

}  // namespace lanewise::cpu::softmax
