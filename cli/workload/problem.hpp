#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "lanewise/lanewise.hpp"

namespace lanewise::cli {

using Operator = std::variant<Convolution, Matmul, Pooling, Softmax, Reorder>;

// What is computed of an operator.
enum class Direction : std::uint8_t { forward, src_gradient, weights_gradient };

// One line of a workload. Where a member takes `dst`, that is the plan's.
//
// For a gradient `op` is the forward convolution, with its dst given in full.
struct Problem {
    std::string text;   // In normal spelling.
    std::string place;  // Such as "pool.txt:3"; empty on the command line.
    Operator op;
    Direction direction = Direction::forward;
    std::int64_t count = 1;  // How often a network runs it.

    // What the library refuses is thrown with `place` in front.
    [[nodiscard]] Plan plan(const PlanOptions& options = {}) const;

    // What a run reads, if it does.
    [[nodiscard]] std::optional<Tensor> src() const;
    [[nodiscard]] std::optional<Tensor> weights() const;
    [[nodiscard]] std::optional<Tensor> dst_gradient() const;

    // What it writes beside dst.
    [[nodiscard]] std::optional<Tensor> bias_gradient() const;

    [[nodiscard]] DataType type() const;  // That of the operator's src.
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
