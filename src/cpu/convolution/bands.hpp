#pragma once

#include "cpu/convolution/strategies.hpp"

// Runs a strategy that stages whole tensors on one band of the problem at a time: a few images, or
// a few lines of one. The staged copies then stay in the cache, and do not grow with the problem.
namespace lanewise::cpu {

// These are for a ConvolutionProblem or a TransposedProblem.
template <class Problem>
Offer offer_in_bands(const Problem& problem, const Planner& planner,
                     const Strategy<Problem>& whole);

template <class Problem>
std::unique_ptr<Routine> build_in_bands(const Problem& problem, Planner& planner,
                                        const Strategy<Problem>& whole);

template <auto whole>
decltype(whole()) in_bands() {
    return {whole().name,
            [](const auto& problem, const Planner& planner) {
                return offer_in_bands(problem, planner, whole());
            },
            [](const auto& problem, Planner& planner) {
                return build_in_bands(problem, planner, whole());
            }};
}

}  // namespace lanewise::cpu
