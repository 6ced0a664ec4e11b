#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <cstring>

#include "resnet50/classifier.hpp"
#include "resnet50/seeded.hpp"

namespace resnet50 {
namespace {

// Gamma 3, beta 1, mean 2 and a deviation of 1 / 2: the normalisation is 6 x - 11.
std::vector<float> constant_parameters(const std::string& name, const Shape& shape) {
    float value = 1;
    if (shape.size() == 1 && name.ends_with("weight")) value = 3;
    if (name.ends_with("mean")) value = 2;
    if (name.ends_with("var")) value = 0.25f - 1e-5f;
    return std::vector(elements_of(shape), value);
}

TEST(HeavyNetwork, IsResNet50WithItsNormalisationsFolded) {
    const Network network = describe_network(constant_parameters, 224);
    std::int64_t multiplications = 0;
    for (const Layer& layer : network) {
        multiplications += std::ssize(layer.weights) * layer.dst.side * layer.dst.side;
        EXPECT_NE(layer.dst.buffer, layer.src.buffer) << layer.name;
        if (layer.kind != Layer::Kind::convolution) continue;
        EXPECT_FLOAT_EQ(layer.weights.back(), 6) << layer.name;
        EXPECT_FLOAT_EQ(layer.bias.back(), -11) << layer.name;
    }
    EXPECT_EQ(std::ranges::count(network, Layer::Kind::convolution, &Layer::kind), 53);
    EXPECT_EQ(std::ranges::count(network, true, &Layer::residual), 16);
    EXPECT_EQ(multiplications, 4'089'184'256);
}

TEST(HeavyNetwork, OverwritesNothingThatIsStillNeeded) {
    std::array<std::string, buffer_count> writers{"input"};
    std::string previous = "input";
    std::string block_input;
    std::string shortcut;
    for (const Layer& layer : describe_network(constant_parameters, 32)) {
        if (layer.name.ends_with(".conv1")) shortcut = block_input = previous;
        if (layer.name.ends_with(".downsample.0")) {
            EXPECT_EQ(writers.at(layer.src.buffer), block_input) << layer.name;
            shortcut = layer.name;
        } else {
            EXPECT_EQ(writers.at(layer.src.buffer), previous) << layer.name;
            previous = layer.name;
        }
        if (layer.residual) {
            EXPECT_EQ(writers.at(layer.dst.buffer), shortcut) << layer.name;
        }
        writers.at(layer.dst.buffer) = layer.name;
    }
    EXPECT_EQ(writers.front(), "input");
}

TEST(HeavyNetwork, GivesTheSameBitsOnOneAndTwoThreadsAndInEachPass) {
    const Network network = describe_network(seeded_parameters, 96);
    Classifier one(network, 1);
    Classifier two(network, 2);
    for (Classifier* classifier : {&one, &two}) {
        std::ranges::copy(seeded_input(96 * 96 * 3), classifier->input().begin());
        classifier->run();
    }
    two.run();
    EXPECT_EQ(std::memcmp(one.logits().data(), two.logits().data(), one.logits().size_bytes()), 0);

    const auto [lowest, highest] = std::ranges::minmax(one.logits());
    EXPECT_GT(highest - lowest, 1);
    double sum = 0;
    for (const float logit : one.logits()) sum += std::exp(double{logit} - highest);
    for (std::size_t i = 0; i < class_count; ++i) {
        EXPECT_NEAR(one.probabilities()[i], std::exp(double{one.logits()[i]} - highest) / sum,
                    1e-6);
    }
}

}  // namespace
}  // namespace resnet50
