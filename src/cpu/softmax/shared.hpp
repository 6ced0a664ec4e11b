#pragma once

#include "cpu/boxwise.hpp"
#include "cpu/kernels/softmax.hpp"
#include "cpu/softmax/strategies.hpp"
#include "cpu/tiles.hpp"

// What the strategies of softmax have in common.
namespace lanewise::cpu::softmax {

// Boxes of rows. There are none if the axis is blocked.
std::optional<std::vector<Box>> boxes_of(const ops::SoftmaxProblem& problem);

// The elements of one row, in a problem that has boxes.
Sweep elements_of(const ops::SoftmaxProblem& problem);

// The best form for so many rows, and the cycles that it takes for them.
struct Pace {
    RowForm form;
    double cycles = 0;
};

Pace pace(const Planner& planner, bool along, Index rows, Index length);

}  // namespace lanewise::cpu::softmax
