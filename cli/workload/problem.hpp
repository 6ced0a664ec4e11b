#pragma once

#include <cstdint>
#include <string>
#include <variant>
#include <vector>

#include "lanewise/lanewise.hpp"

namespace lanewise::cli {

using Operator = std::variant<Convolution, Matmul, Pooling, Softmax, Reorder>;

// One line of a workload. Where a member takes `dst`, that is the plan's.
struct Problem {
    std::string text;   // In normal spelling.
    std::string place;  // Such as "pool.txt:3"; empty on the command line.
    Operator op;
    std::int64_t count = 1;  // How often a network runs it.

    // What the library refuses is thrown with `place` in front.
    [[nodiscard]] Plan plan(const PlanOptions& options = {}) const;

    [[nodiscard]] const Tensor& src() const;
    [[nodiscard]] const Tensor* weights() const;  // Null if it has none.
    [[nodiscard]] bool has_constant_weights() const;
    [[nodiscard]] Epilogue epilogue() const;

    // The tensors that the epilogue reads, in order.
    [[nodiscard]] std::vector<Tensor> operands(const Tensor& dst) const;

    // Twice the multiply-adds of the definition, whatever the strategy does; 0 if it has none.
    [[nodiscard]] double operations(const Tensor& dst) const;

    // The size of all its tensors.
    [[nodiscard]] double bytes(const Tensor& dst) const;
};

}  // namespace lanewise::cli
