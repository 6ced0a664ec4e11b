#include "common/trial.hpp"

#include <unistd.h>

#include "common/fail.hpp"

namespace lanewise::cli {
namespace {

Tensors make_tensors(const Problem& problem, const Plan& plan) {
    Trial::check(problem, plan);
    const Tensor& dst = plan.dst();
    std::uint64_t seed = 0;
    const auto random = [&](const std::optional<Tensor>& tensor) {
        return tensor ? Buffer::random(*tensor, ++seed) : Buffer();
    };
    Tensors tensors;
    tensors.src = random(problem.src());
    tensors.weights = random(problem.weights());
    tensors.dst_gradient = random(problem.dst_gradient());
    tensors.bias_gradient = random(problem.bias_gradient());
    for (const Tensor& operand : problem.operands(dst)) {
        tensors.operands.push_back(Buffer::random(operand, ++seed));
    }
    tensors.dst = Buffer(dst.bytes());
    return tensors;
}

}  // namespace

// Linux grants more memory than it has, and kills the process that then touches it.
void Trial::check(const Problem& problem, const Plan& plan) {
    const double bytes = problem.bytes(plan.dst());
    const auto memory = static_cast<double>(sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE));
    if (bytes > memory) {
        fail("the tensors of '{}' take {:.1f} GB, but this machine has {:.1f} GB", problem.text,
             bytes / 1e9, memory / 1e9);
    }
}

Trial::Trial(const Problem& problem, const PlanOptions& options, int threads)
    : plan_(problem.plan(options)), executor_(threads), tensors_(make_tensors(problem, plan_)) {
    if (problem.weights() && problem.has_constant_weights()) {
        packed_ = plan_.pack(tensors_.weights.data(), &executor_);
        arguments_.weights = packed_;
        workspace_ = Buffer(plan_.workspace_size(threads, packed_));
    } else {
        arguments_.weights = tensors_.weights.data();
        workspace_ = Buffer(plan_.workspace_size(threads));
    }
    arguments_.src = tensors_.src.data();
    arguments_.dst_gradient = tensors_.dst_gradient.data();
    arguments_.dst = arguments_.src_gradient = arguments_.weights_gradient = tensors_.dst.data();
    arguments_.bias_gradient = tensors_.bias_gradient.data();
    for (const Buffer& operand : tensors_.operands) arguments_.operands.push_back(operand.data());
    arguments_.executor = &executor_;
    arguments_.workspace = workspace_.bytes();
}

}  // namespace lanewise::cli
