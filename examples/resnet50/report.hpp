#pragma once

#include <span>
#include <string>

#include "classifier.hpp"

namespace resnet50 {

// The five likeliest classes: by name, or by number if there are no labels.
void print_top_five(std::span<const float> probabilities, std::span<const std::string> labels);

// Planning, packing, and one pass split by kind of layer and strategy, the slowest first.
void print_times(const Network& network, const Classifier& classifier, const PassTimes& pass);

}  // namespace resnet50
