#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "lanewise/arguments.hpp"
#include "lanewise/error.hpp"
#include "lanewise/packed.hpp"
#include "lanewise/tensor.hpp"

namespace lanewise {

/// Choices that `plan` otherwise makes by itself.
struct PlanOptions {
    /// The instruction set, one of Machine::targets. Empty means the default target. A plan for a
    /// target that this CPU lacks can be explained, but not run.
    std::string target{};

    /// Forces the strategy of this name, one of Plan::candidates(). It is an error if it declines.
    /// For tests and experiments: the names may change between versions.
    std::string strategy{};

    /// Makes the plan read weights that another plan has packed, such as one for another batch or
    /// image size. It is an error if no strategy can.
    WeightsFormat weights_format{};
};

/// What one of an operator's strategies answered when the plan was made.
struct Candidate {
    std::string strategy;  ///< What PlanOptions::strategy takes.
    std::string refusal;   ///< Why it declined; empty if it could have taken the problem.
    double cycles = 0;     ///< Its cost model's estimate for one thread.
};

/// A tensor that a plan's runs take.
struct Parameter {
    Role role = Role::src;  ///< The member of Arguments that points to it.
    int number = 0;         ///< Its place among `sources` or `operands`.
    Tensor tensor{};
    bool written = false;  ///< Whether it is a result.
};

/// One of a plan's generated kernels, for inspection. The texts may change between versions.
struct KernelListing {
    std::string name;                ///< It tells all that the code depends on, but the target.
    std::string ir;                  ///< One operation a line.
    std::vector<std::uint8_t> code;  ///< Its instructions; empty for the interpreter.
};

/// An operator with its strategy chosen and its kernels generated; made by `plan`.
///
/// A plan is an immutable value. Copies are cheap, and any number of threads may use one at once.
class LANEWISE_API Plan {
public:
    struct State;  ///< The library's own, like the constructor that takes it.

    /// An empty plan, to be assigned later. Its other members throw Error.
    Plan() = default;
    explicit Plan(std::shared_ptr<const State> state);

    /// Whether it is not empty.
    explicit operator bool() const { return state_ != nullptr; }

    /// The result: its inferred shape, its type and its layout. It lives as long as the plan.
    [[nodiscard]] const Tensor& dst() const;

    /// Every tensor of a run, the result first. Operands are broadcast to the result's shape.
    [[nodiscard]] const std::vector<Parameter>& parameters() const;

    /// The tensor of one of them, such as Role::indices. Throws if there is none.
    [[nodiscard]] const Tensor& tensor(Role role, int number = 0) const;

    /// Computes the result. Throws before it writes anything if the arguments are wrong.
    void run(const Arguments& arguments) const;

    /// Copies plain weights into the arrangement that the kernels read, so that runs need not.
    /// A null executor means an OpenMpExecutor.
    [[nodiscard]] Packed pack(const void* weights, Executor* executor = nullptr) const;

    /// The same into the caller's memory, which has packed_size() bytes or more and is aligned to 4
    /// bytes; 64 are faster. The bytes may be copied elsewhere within the process.
    void pack_into(const void* weights, std::span<std::byte> memory,
                   Executor* executor = nullptr) const;

    /// Weights that `pack_into` has written for this plan's format. The result owns nothing, so
    /// the memory must stay as it is while the result is in use.
    [[nodiscard]] Packed packed_at(const void* memory) const;

    /// Like the three above, it throws Error unless the operator has weights that can be packed: a
    /// matmul, a convolution of either kind, or the SrcGradient of one.
    [[nodiscard]] std::size_t packed_size() const;

    /// The format that `pack` gives and `run` accepts.
    [[nodiscard]] WeightsFormat weights_format() const;

    /// The bytes of workspace that suffice for any run on at most `threads` threads.
    [[nodiscard]] std::size_t workspace_size(int threads) const;

    /// The same for runs on packed weights, which often need much less.
    [[nodiscard]] std::size_t workspace_size(int threads, const Packed& weights) const;

    /// For people to read: the problem, the target, the strategy with its tiles, the kernels, and
    /// why the other strategies lost.
    [[nodiscard]] std::string explain() const;

    /// The names of those that were chosen. They live as long as the plan.
    [[nodiscard]] std::string_view target() const;
    [[nodiscard]] std::string_view strategy() const;

    /// Every strategy of the operator, the chosen one included.
    [[nodiscard]] std::vector<Candidate> candidates() const;

    /// All that its runs and `pack` may call. It generates them again, and so is slow.
    [[nodiscard]] std::vector<KernelListing> kernels() const;

private:
    [[nodiscard]] const State& state() const;

    std::shared_ptr<const State> state_;
};

}  // namespace lanewise
