#pragma once

#include <any>
#include <cstdint>
#include <functional>
#include <string>
#include <vector>

#include "lanewise/plan.hpp"

namespace lanewise::cli {

// What is computed of an operator: dir=fwd, bwd or bwd_w.
enum class Direction : std::uint8_t { forward, src_gradient, weights_gradient };

// Inputs of this role are drawn from [low, high), in place of their type's usual range.
struct Range {
    Role role{};
    double low = 0;
    double high = 1;
};

using Planner = std::function<Plan(const PlanOptions&)>;

template <class Operator>
Planner planner_of(const Operator& op) {
    return [op](const PlanOptions& options) { return plan(op, options); };
}

// One line of a workload.
struct Problem {
    template <class Operator>
    static Problem of(const Operator& op) {
        Problem problem{.op = op, .planner = planner_of(op)};
        if constexpr (requires { op.epilogue; }) {
            for (const Step& step : op.epilogue) {
                problem.reads_dst |= step.kind == Step::Kind::add_dst;
            }
        }
        return problem;
    }

    // Null if the operator is of another type.
    template <class Operator>
    [[nodiscard]] const Operator* as() const {
        return std::any_cast<Operator>(&op);
    }

    // What the library refuses is thrown with `place` in front.
    [[nodiscard]] Plan plan(const PlanOptions& options = {}) const;

    // The parameters of its plan, and then those that only the forward run takes, as inputs. That
    // run's dst is Role::forward_dst.
    [[nodiscard]] std::vector<Parameter> parameters(const Plan& plan) const;

    std::any op{};  // The struct that is planned, such as SrcGradient<Convolution>.
    Planner planner{};

    // What the operator's family may set.
    Planner forward{};  // Runs once beforehand, to leave what a gradient reads.
    std::vector<Range> ranges{};
    bool packs_weights = false;  // Beforehand, outside the timing.
    bool reads_dst = false;
    bool cold = false;  // Whether each run is to find its tensors in no cache.

    // Twice the multiply-adds of the definition, whatever the strategy does. Without it the rate
    // counts bytes.
    std::function<double(const Plan&)> operations{};

    // How far a peer's results may lie from ours beside their rounding, over the largest magnitude.
    // Lanewise promises half of it against float64. With 0 they must be equal.
    double tolerance = 4e-5;

    // What the reader of the line sets.
    std::string name{};   // The line's first word.
    std::string text{};   // In normal spelling.
    std::string place{};  // Such as "pool.txt:3"; empty on the command line.
    Direction direction = Direction::forward;
    std::int64_t count = 1;  // How often a network runs it.
};

// Null if there is none.
const Parameter* find(const std::vector<Parameter>& parameters, Role role, int number = 0);

// The size of all their tensors.
double bytes_of(const std::vector<Parameter>& parameters);

}  // namespace lanewise::cli
