#include "network.hpp"

#include <cmath>
#include <span>
#include <utility>

namespace resnet50 {
namespace {

using Kind = Layer::Kind;

constexpr double batch_norm_epsilon = 1e-5;

// At inference a batch normalisation scales and shifts each channel, which the convolution's
// weights and bias can do as well.
void fold_batch_norm(Layer& layer, const Parameters& parameters, const std::string& name) {
    const Shape shape{layer.dst.channels};
    const std::vector<float> gamma = parameters(name + ".weight", shape);
    const std::vector<float> beta = parameters(name + ".bias", shape);
    const std::vector<float> mean = parameters(name + ".running_mean", shape);
    const std::vector<float> variance = parameters(name + ".running_var", shape);

    const std::size_t filter_size = layer.weights.size() / gamma.size();
    for (std::size_t c = 0; c < gamma.size(); ++c) {
        const double scale = gamma[c] / std::sqrt(variance[c] + batch_norm_epsilon);
        for (float& weight : std::span(layer.weights).subspan(c * filter_size, filter_size)) {
            weight = static_cast<float>(weight * scale);
        }
        layer.bias.push_back(static_cast<float>(beta[c] - mean[c] * scale));
    }
}

// Goes round all buffers but the input's.
int spare_after(int buffer) { return buffer % (buffer_count - 1) + 1; }

// The result of sliding a window over x. It goes into the next buffer.
Activation slide(Activation x, Window window, std::int64_t channels) {
    return {.buffer = spare_after(x.buffer),
            .channels = channels,
            .side = (x.side + 2 * window.padding - window.size) / window.stride + 1};
}

// Appends layers to a network. Each step returns its result, for the next to read.
class Builder {
public:
    explicit Builder(const Parameters& parameters) : parameters_(parameters) {}

    Activation stem(Activation x) {
        x = convolution_relu("conv1", "bn1", x, {.size = 7, .stride = 2, .padding = 3}, 64);
        return pool("maxpool", Kind::max_pool, x, {.size = 3, .stride = 2, .padding = 1});
    }

    // Narrows x to `width` channels, filters it, widens it fourfold and adds x. The sum overwrites
    // x, or else its projection where the shape changes.
    Activation bottleneck(const std::string& name, Activation x, std::int64_t width,
                          std::int64_t stride) {
        const Window filter{.size = 3, .stride = stride, .padding = 1};
        Activation branch = convolution_relu(name + "conv1", name + "bn1", x, {}, width);
        branch = convolution_relu(name + "conv2", name + "bn2", branch, filter, width);

        if (x.channels != 4 * width) {
            // This takes the buffer of conv1's result, which has been read by now.
            const Window point{.stride = stride};
            x = convolution({.name = name + "downsample.0",
                             .src = x,
                             .dst = slide(x, point, 4 * width),
                             .window = point},
                            name + "downsample.1");
        }
        return convolution(
            {.name = name + "conv3", .src = branch, .dst = x, .residual = true, .relu = true},
            name + "bn3");
    }

    void head(Activation x) {
        x = pool("global_pool", Kind::average_pool, x, {.size = x.side});
        x = append({.name = "fc",
                    .kind = Kind::linear,
                    .src = x,
                    .dst = slide(x, {}, class_count),
                    .weights = parameters_("fc.weight", {class_count, x.channels}),
                    .bias = parameters_("fc.bias", {class_count})});
        append(
            {.name = "softmax", .kind = Kind::softmax, .src = x, .dst = slide(x, {}, x.channels)});
    }

    Network finish() { return std::move(network_); }

private:
    Activation append(Layer layer) { return network_.emplace_back(std::move(layer)).dst; }

    Activation convolution(Layer layer, const std::string& batch_norm) {
        layer.weights = parameters_(layer.name + ".weight", layer.weights_shape());
        fold_batch_norm(layer, parameters_, batch_norm);
        return append(std::move(layer));
    }

    Activation convolution_relu(const std::string& name, const std::string& batch_norm,
                                Activation x, Window window, std::int64_t channels) {
        const Activation dst = slide(x, window, channels);
        return convolution({.name = name, .src = x, .dst = dst, .window = window, .relu = true},
                           batch_norm);
    }

    Activation pool(const std::string& name, Kind kind, Activation x, Window window) {
        const Activation dst = slide(x, window, x.channels);
        return append({.name = name, .kind = kind, .src = x, .dst = dst, .window = window});
    }

    const Parameters& parameters_;
    Network network_;
};

}  // namespace

Shape Layer::weights_shape() const {
    if (kind == Kind::linear) return {dst.channels, src.channels};
    return {dst.channels, src.channels, window.size, window.size};
}

std::string Layer::description() const {
    std::string filter = std::to_string(window.size) + "x" + std::to_string(window.size);
    if (window.stride > 1) filter += "/" + std::to_string(window.stride);
    switch (kind) {
        case Kind::convolution: return "convolution " + filter;
        case Kind::max_pool: return "max pool " + filter;
        case Kind::average_pool: return "average pool " + filter;
        case Kind::linear: return "matmul";
        case Kind::softmax: break;
    }
    return "softmax";
}

Network describe_network(const Parameters& parameters, std::int64_t side) {
    Builder builder(parameters);
    Activation x = builder.stem({.buffer = 0, .channels = 3, .side = side});

    // Each stage after the first halves the image and doubles the channels.
    for (int stage = 0; const int blocks : {3, 4, 6, 3}) {
        for (int block = 0; block < blocks; ++block) {
            const std::string name =
                "layer" + std::to_string(stage + 1) + "." + std::to_string(block) + ".";
            x = builder.bottleneck(name, x, 64 << stage, stage > 0 && block == 0 ? 2 : 1);
        }
        ++stage;
    }
    builder.head(x);
    return builder.finish();
}

}  // namespace resnet50
