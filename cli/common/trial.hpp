#pragma once

#include <vector>

#include "common/buffer.hpp"
#include "workload/problem.hpp"

namespace lanewise::cli {

// The memory of Problem::parameters: seeded inputs, prepared as the problem says, and room for the
// results.
class Tensors {
public:
    // Throws if they cannot fit this machine's memory.
    static void check(const Problem& problem, const Plan& plan);

    Tensors(const Problem& problem, const Plan& plan);

    [[nodiscard]] const std::vector<Parameter>& parameters() const { return parameters_; }

    // Throws if there is none.
    [[nodiscard]] const Buffer& buffer(Role role, int number = 0) const;

    // The pointers for a run of the problem's plan, or of its forward one. They hold while this
    // lives.
    [[nodiscard]] Arguments arguments(const Plan& plan) const;

    // Fills the results with NaN or -1, but a dst that is read with the same seeded elements.
    void reset_results() const;

private:
    std::vector<Parameter> parameters_;
    std::vector<Buffer> buffers_;
    std::vector<const void*> sources_;
    bool reads_dst_;
};

// A problem that is ready to be timed: planned, with its tensors filled and its weights packed.
class Trial {
public:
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
