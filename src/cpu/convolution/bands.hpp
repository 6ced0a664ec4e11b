#pragma once

#include "cpu/convolution/strategies.hpp"

// Runs a strategy that stages whole tensors on one band of the problem at a time: a few images, or
// a few lines of one. The staged copies then stay in the cache, and do not grow with the problem.
namespace lanewise::cpu {

Offer offer_in_bands(const ops::ConvolutionProblem& problem, const Planner& planner,
                     const ConvolutionStrategy& whole);

std::unique_ptr<Routine> build_in_bands(const ops::ConvolutionProblem& problem, Planner& planner,
                                        const ConvolutionStrategy& whole);

template <ConvolutionStrategy (*whole)()>
ConvolutionStrategy in_bands() {
    return {whole().name,
            [](const ops::ConvolutionProblem& problem, const Planner& planner) {
                return offer_in_bands(problem, planner, whole());
            },
            [](const ops::ConvolutionProblem& problem, Planner& planner) {
                return build_in_bands(problem, planner, whole());
            }};
}

}  // namespace lanewise::cpu
