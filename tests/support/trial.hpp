#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "lanewise/plan.hpp"
#include "support/expected.hpp"

namespace lanewise::test {

// A tensor that a run reads, with its values.
struct Input {
    Tensor tensor{};
    Array values{};

    // Whether it lies in dst's memory. Its tensor must then be dst's.
    bool in_place = false;

    // Whether a run is given a pointer to it. That of add_dst is not.
    bool passed = true;
};

// Gives the elements that share an address, as those of a broadcast do, the same value.
Input make_input(const Tensor& tensor, const Array& values);

// With the values of Array::random.
Input random_input(Random& random, const Tensor& tensor);

using MakePlan = std::function<Plan(const PlanOptions&)>;

template <class Operator>
MakePlan planner(const Operator& operation) {
    return [operation](const PlanOptions& options) { return plan(operation, options); };
}

// The plan that the library chooses for a target, then one for each other strategy that accepts.
std::vector<Plan> every_plan(const MakePlan& make_plan, const std::string& target);

// What a plan's strategy may multiply Expected::bound by.
double bound_factor(const Plan& plan);

// A problem with its inputs and its right answer.
struct Trial {
    MakePlan plan{};
    Input src{};
    std::optional<Input> weights{};  // Such as can be packed.
    std::vector<Input> operands{};
    Expected expected{};

    // About how many multiply-adds it takes; 0 means ten for each element of src and dst. The
    // interpreter is spared the large ones.
    double work = 0;

    // For gradients. `expected` is that of Plan::dst(), and src is left out if the plan takes none.
    std::optional<Input> dst_gradient{};
    std::optional<Expected> bias_gradient{};

    // The other tensors that the plan reads, such as a mask or scales, and the others that it
    // writes. Role::sources may come many times.
    std::vector<std::pair<Role, Input>> inputs{};
    std::vector<std::pair<Role, Expected>> results{};
};

// Runs a trial on every target, with every strategy that accepts it, on 1, 2 and 5 threads, on
// plain and packed weights, and with and without a workspace. Each plan's result must be right,
// and have the same bits in all of its runs. All memory is guarded and poisoned.
//
// A failure or a crash prints one line, with the problem and the command that repeats it.
void check(const Trial& trial);

// The same, and the trial's reference must have given exactly `answer`.
void check_answer(const Trial& trial, const Array& answer);

// What the problems of a random test must reach between them.
struct Coverage {
    // Whether every strategy must have run, and must have been split over threads.
    bool every_strategy = true;

    // The least share of the problems that were split over threads.
    double split_share = 0.1;
};

// Checks the trials of `count` seeds, as scaled by the settings. A scaled-down test goes on, up to
// `count`, until it has its coverage.
void check_random(int count, const std::function<Trial(Random&)>& make_trial,
                  Coverage coverage = {});

}  // namespace lanewise::test
