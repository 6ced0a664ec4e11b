#pragma once

#include <vector>

#include "common/buffer.hpp"
#include "workload/problem.hpp"

namespace lanewise::cli {

// The tensors of a problem: seeded inputs, and room for the result.
struct Tensors {
    Buffer src;
    Buffer weights;
    Buffer dst_gradient;
    std::vector<Buffer> operands;
    Buffer dst;  // Or the gradient that takes its place.
    Buffer bias_gradient;
};

// A problem that is ready to be timed: planned, with its tensors filled and its weights packed.
class Trial {
public:
    // Throws if the tensors cannot fit this machine's memory.
    static void check(const Problem& problem, const Plan& plan);

    Trial(const Problem& problem, const PlanOptions& options, int threads);
    Trial(const Trial&) = delete;
    Trial& operator=(const Trial&) = delete;
    ~Trial() = default;

    [[nodiscard]] const Plan& plan() const { return plan_; }
    [[nodiscard]] const Tensors& tensors() const { return tensors_; }

    void run() const { plan_.run(arguments_); }

private:
    Plan plan_;
    OpenMpExecutor executor_;
    Tensors tensors_;
    Packed packed_;
    Buffer workspace_;
    Arguments arguments_;
};

}  // namespace lanewise::cli
