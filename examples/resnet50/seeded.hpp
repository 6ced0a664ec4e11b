#pragma once

// Made-up data, for timing and tests. It is the same in every process and on every machine.

#include "parameters.hpp"

namespace resnet50 {

// Weights that keep the activations near 1 from layer to layer, as trained ones do.
std::vector<float> seeded_parameters(const std::string& name, const Shape& shape);

// Noise in the range of a normalised photo.
std::vector<float> seeded_input(std::int64_t elements);

}  // namespace resnet50
