#pragma once

// What ResNet-50 computes, and where it keeps its activations. Nothing here depends on Lanewise.

#include <cstdint>
#include <string>
#include <vector>

#include "parameters.hpp"

namespace resnet50 {

inline constexpr std::int64_t class_count = 1000;

// All activations take turns in a few buffers, so that they stay in cache. Buffer 0 holds the input
// and is never written, so a pass can be repeated.
inline constexpr int buffer_count = 4;

// A square image of many channels, in one of the buffers.
struct Activation {
    int buffer = 0;
    std::int64_t channels = 0;
    std::int64_t side = 1;

    [[nodiscard]] Shape shape() const { return {1, channels, side, side}; }
    [[nodiscard]] std::int64_t elements() const { return elements_of(shape()); }
};

struct Window {
    std::int64_t size = 1;
    std::int64_t stride = 1;
    std::int64_t padding = 0;
};

struct Layer {
    enum class Kind { convolution, max_pool, average_pool, linear, softmax };

    std::string name;  // PyTorch's, such as "layer2.0.conv1".
    Kind kind = Kind::convolution;
    Activation src{};
    Activation dst{};
    Window window{};

    // Of convolutions and the linear layer. The weights are row-major, output channels first.
    std::vector<float> weights{};
    std::vector<float> bias{};

    bool residual = false;  // After the bias, add what dst already holds.
    bool relu = false;      // Last of all.

    [[nodiscard]] Shape weights_shape() const;

    // Such as "convolution 3x3/2".
    [[nodiscard]] std::string description() const;
};

// The last layer is the softmax: its src holds the logits, and its dst the probabilities.
using Network = std::vector<Layer>;

// ResNet-50 v1.5 for one RGB image of side x side pixels, with each batch normalisation folded into
// the convolution before it.
Network describe_network(const Parameters& parameters, std::int64_t side);

}  // namespace resnet50
