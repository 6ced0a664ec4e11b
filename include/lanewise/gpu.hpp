#pragma once

#include <cstddef>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "lanewise/convolution.hpp"
#include "lanewise/elementwise.hpp"
#include "lanewise/gpu_device.hpp"
#include "lanewise/matmul.hpp"
#include "lanewise/pooling.hpp"
#include "lanewise/reorder.hpp"
#include "lanewise/softmax.hpp"

/// The same operators on GPUs. docs/gpu.md says what they refuse there.
namespace lanewise::gpu {

/// The memory of one run. The members mean what those of lanewise::Arguments do, and the same rules
/// hold. Weights are always plain.
struct LANEWISE_API Arguments {
    Memory src{};
    std::vector<Memory> sources{};
    Memory other{};
    Memory query{};
    Memory key{};
    Memory value{};
    Memory mask{};
    Memory weights{};
    Memory bias{};
    Memory dst{};
    Memory forward_dst{};
    Memory dst_gradient{};
    Memory src_gradient{};
    Memory weights_gradient{};
    Memory bias_gradient{};
    Memory mean{};
    Memory variance{};
    Memory indices{};
    Memory src_scales{};
    Memory src_zero_points{};
    Memory weights_scales{};
    Memory weights_zero_points{};
    Memory dst_scales{};
    Memory dst_zero_points{};
    std::vector<Memory> operands{};

    /// Scratch memory of any alignment, at least Plan::workspace_size() bytes, which runs on
    /// different queues must not share. Without it, a run that needs some borrows it from the
    /// driver.
    Memory workspace{};

    /// The member of that name, for programs that go by Plan::parameters(). `set` appends to a
    /// list, and `get` gives null past a list's end.
    void set(Role role, Memory memory);
    [[nodiscard]] Memory get(Role role, std::size_t number = 0) const;
};

/// Choices that `plan` otherwise makes by itself.
struct PlanOptions {
    /// The bytes, a power of two, to which the memory of most runs will be aligned. 0 means what
    /// the device's widest messages need, which any fresh allocation has.
    ///
    /// Less aligned memory works too. The first run on it compiles narrower kernels, which may sum
    /// in another order. A plan for 1 never needs to.
    std::size_t alignment = 0;
};

/// One of a plan's kernels, for inspection. The texts may change between versions.
struct KernelListing {
    std::string name;
    std::string ir;       ///< What one lane does.
    std::string source;   ///< OpenCL C or CUDA.
    std::string options;  ///< For its compiler.
};

/// An operator with its kernels compiled for a device; made by `plan`.
///
/// A plan is an immutable value. Copies are cheap, and any number of threads may use one at once.
/// It may be destroyed while its work is still enqueued.
class LANEWISE_API Plan {
public:
    class State;  ///< The library's own, like the constructor that takes it.

    /// An empty plan, to be assigned later. Its other members throw Error.
    Plan() = default;
    explicit Plan(std::shared_ptr<const State> state);

    /// Whether it is not empty.
    explicit operator bool() const { return state_ != nullptr; }

    /// As in lanewise::Plan.
    [[nodiscard]] const Tensor& dst() const;
    [[nodiscard]] const std::vector<lanewise::Parameter>& parameters() const;
    [[nodiscard]] const Tensor& tensor(Role role, int number = 0) const;

    /// The one that it was made for. A run's queue and memory must belong to it.
    [[nodiscard]] const Device& device() const;

    /// Enqueues the kernels, and does not wait for them. Throws before it enqueues anything if the
    /// arguments are wrong, or if a tensor does not fit its memory.
    void run(const Queue& queue, const Arguments& arguments) const;

    /// In bytes; often 0. A run on less aligned memory may borrow more.
    [[nodiscard]] std::size_t workspace_size() const;

    /// One line, with the tiles.
    [[nodiscard]] std::string_view strategy() const;

    /// For people to read: the problem, the strategy, and for each access of each kernel its
    /// messages, its register layout and why no wider message was taken.
    [[nodiscard]] std::string explain() const;

    /// Those for PlanOptions::alignment, in the order in which they run.
    [[nodiscard]] std::vector<KernelListing> kernels() const;

private:
    [[nodiscard]] const State& state() const;

    std::shared_ptr<const State> state_;
};

/// Each checks the operator, generates its kernels, and compiles those that the device has not seen
/// lately.
LANEWISE_API Plan plan(const Matmul& matmul, const Device& device, const PlanOptions& options = {});
LANEWISE_API Plan plan(const Convolution& convolution, const Device& device,
                       const PlanOptions& options = {});
LANEWISE_API Plan plan(const SrcGradient<Convolution>& gradient, const Device& device,
                       const PlanOptions& options = {});
LANEWISE_API Plan plan(const WeightsGradient<Convolution>& gradient, const Device& device,
                       const PlanOptions& options = {});
LANEWISE_API Plan plan(const TransposedConvolution& convolution, const Device& device,
                       const PlanOptions& options = {});
LANEWISE_API Plan plan(const SrcGradient<TransposedConvolution>& gradient, const Device& device,
                       const PlanOptions& options = {});
LANEWISE_API Plan plan(const WeightsGradient<TransposedConvolution>& gradient, const Device& device,
                       const PlanOptions& options = {});
LANEWISE_API Plan plan(const Softmax& softmax, const Device& device,
                       const PlanOptions& options = {});
LANEWISE_API Plan plan(const SrcGradient<Softmax>& gradient, const Device& device,
                       const PlanOptions& options = {});
LANEWISE_API Plan plan(const Pooling& pooling, const Device& device,
                       const PlanOptions& options = {});
LANEWISE_API Plan plan(const SrcGradient<Pooling>& gradient, const Device& device,
                       const PlanOptions& options = {});
LANEWISE_API Plan plan(const Elementwise& elementwise, const Device& device,
                       const PlanOptions& options = {});
LANEWISE_API Plan plan(const Reorder& reorder, const Device& device,
                       const PlanOptions& options = {});

}  // namespace lanewise::gpu
