#pragma once

#include <array>
#include <cstdint>
#include <vector>

#include "photo.hpp"

namespace resnet50 {

// How a model wants its photos. The defaults are the usual ones for ImageNet.
struct Preprocessing {
    std::int64_t side = 224;
    double crop_fraction = 0.875;  // How much of the photo's shorter side is kept.
    std::array<float, 3> mean{0.485f, 0.456f, 0.406f};
    std::array<float, 3> deviation{0.229f, 0.224f, 0.225f};
};

// The network's input, (side, side, 3): the photo's centre, resized by antialiased bicubic
// interpolation, scaled to [0, 1] and normalised. The geometry is that of timm's evaluation.
std::vector<float> preprocess(const Photo& photo, const Preprocessing& preprocessing);

}  // namespace resnet50
