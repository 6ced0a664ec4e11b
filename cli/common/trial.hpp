#pragma once

#include <list>
#include <vector>

#include "common/buffer.hpp"
#include "common/timing.hpp"
#include "workload/problem.hpp"

namespace lanewise::cli {

// The memory of Problem::parameters: seeded inputs, prepared as the problem says, and room for the
// results.
class Tensors {
public:
    // Throws if they cannot fit this machine's memory.
    static void check(const Problem& problem, const Plan& plan);

    Tensors(const Problem& problem, const Plan& plan);

    // The same contents, in memory of its own.
    [[nodiscard]] Tensors copy() const;

    [[nodiscard]] const std::vector<Parameter>& parameters() const { return parameters_; }

    // Throws if there is none.
    [[nodiscard]] const Buffer& buffer(Role role, int number = 0) const;

    // The pointers for a run of the problem's plan, or of its forward one. They hold while this
    // lives.
    [[nodiscard]] Arguments arguments(const Plan& plan) const;

    // Fills the results with NaN or -1, but a dst that is read with the same seeded elements.
    void reset_results() const;

private:
    Tensors() = default;

    std::vector<Parameter> parameters_;
    std::vector<Buffer> buffers_;
    std::vector<const void*> sources_;
    bool reads_dst_ = false;
};

// A problem that is ready to be timed: planned, with its tensors filled and its weights packed.
class Trial {
public:
    Trial(const Problem& problem, const PlanOptions& options, int threads);
    Trial(const Problem& problem, const Trial& original);  // On a copy of its tensors.
    Trial(const Trial&) = delete;
    Trial& operator=(const Trial&) = delete;
    ~Trial() = default;

    [[nodiscard]] const Plan& plan() const { return plan_; }
    [[nodiscard]] const Tensors& tensors() const { return tensors_; }

    void run() const { plan_.run(arguments_); }

private:
    void prepare(const Problem& problem);

    Plan plan_;
    OpenMpExecutor executor_;
    Tensors tensors_;
    Packed packed_;
    Buffer workspace_;
    Arguments arguments_;
};

// The copies with which a cold problem's trial takes turns, so that each has left the caches when
// its turn comes again. None if the problem is not cold.
std::list<Trial> cold_copies(const Problem& problem, const Trial& trial);

// Runs `first`, then at each call the next of the others, round and round.
template <class Runner>
Work in_turn(const Runner& first, const std::list<Runner>& others) {
    if (others.empty()) return [&first] { first.run(); };
    return [&first, &others, next = others.end()]() mutable {
        (next == others.end() ? first : *next).run();
        next = next == others.end() ? others.begin() : std::next(next);
    };
}

}  // namespace lanewise::cli
