#pragma once

#include <vector>

#include "lanewise/convolution.hpp"
#include "support/trial.hpp"

namespace lanewise::test {

// The bits of an f32 result.
using Bits = std::vector<std::uint32_t>;

// A plan with seeded inputs, for tests that compare one run with another.
struct Sample {
    // `src` and `bias` are at most `scale` in magnitude.
    Sample(Plan given, bool weighted, float scale = 1);

    // With dst resized to fit.
    [[nodiscard]] Arguments arguments(Bits& dst, Executor* executor = nullptr) const;

    [[nodiscard]] Bits run(Executor* executor = nullptr) const;
    [[nodiscard]] Bits run_serially() const;

    Plan plan;
    std::vector<float> src;
    std::vector<float> weights;  // Empty, like `bias`, unless the operator has weights.
    std::vector<float> bias;
};

// A 3x3 convolution with a bias. At the default size it is worth several threads.
Convolution sample_convolution(Index batch = 1, Index side = 24);

// That convolution, planned for the first of the test targets.
Sample sample(Index side = 24);

// One for each strategy of some problems of every operator, each worth several threads.
std::vector<Sample> samples(const std::string& target, float scale = 1);

}  // namespace lanewise::test
