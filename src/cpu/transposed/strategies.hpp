#pragma once

#include "cpu/convolution/strategies.hpp"

namespace lanewise::cpu {

using TransposedStrategy = Strategy<ops::TransposedProblem>;

// Runs `forward` on each of the Phases that it takes, and the direct strategy on the others.
Offer offer_in_phases(const ops::TransposedProblem& problem, const Planner& planner,
                      const ConvolutionStrategy& forward);
std::unique_ptr<Routine> build_in_phases(const ops::TransposedProblem& problem, Planner& planner,
                                         const ConvolutionStrategy& forward);

// One for each forward strategy, under its name, for any layouts.
std::span<const TransposedStrategy> transposed_strategies();

}  // namespace lanewise::cpu
