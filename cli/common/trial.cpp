#include "common/trial.hpp"

#include <unistd.h>

#include "common/fail.hpp"

namespace lanewise::cli {
namespace {

Tensors make_tensors(const Problem& problem, const Plan& plan) {
    Trial::check(problem, plan);
    const Tensor& dst = plan.dst();
    std::uint64_t seed = 0;
    Tensors tensors;
    tensors.src = Buffer::random(problem.src(), ++seed);
    if (problem.weights() != nullptr) tensors.weights = Buffer::random(*problem.weights(), ++seed);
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
    if (problem.has_constant_weights()) {
        packed_ = plan_.pack(tensors_.weights.data(), &executor_);
        arguments_.weights = packed_;
        workspace_ = Buffer(plan_.workspace_size(threads, packed_));
    } else {
        arguments_.weights = tensors_.weights.data();
        workspace_ = Buffer(plan_.workspace_size(threads));
    }
    arguments_.src = tensors_.src.data();
    arguments_.dst = tensors_.dst.data();
    for (const Buffer& operand : tensors_.operands) arguments_.operands.push_back(operand.data());
    arguments_.executor = &executor_;
    arguments_.workspace = workspace_.bytes();
}

}  // namespace lanewise::cli
