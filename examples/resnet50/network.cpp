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

// Appends layers to a network. Each step returns its result, for the next to read.
class Builder {
public:
    explicit Builder(const Parameters& parameters) : parameters_(parameters) {}

    Activation stem(Activation input) {
        Layer& conv1 = convolution("conv1", "bn1", input, 64, {7, 2, 3}, 1);
        conv1.relu = true;
        return append("maxpool", Kind::max_pool, conv1.dst, 64, {3, 2, 1}, 2).dst;
    }

    // Narrows x to `width` channels, filters it, widens it fourfold and adds x. The sum overwrites
    // x, or else its projection where the shape changes.
    Activation bottleneck(const std::string& name, Activation x, std::int64_t width,
                          std::int64_t stride) {
        const int first = spare_after(x.buffer);
        const int second = spare_after(first);

        Layer& narrow = convolution(name + "conv1", name + "bn1", x, width, {}, first);
        narrow.relu = true;
        Layer& filter =
            convolution(name + "conv2", name + "bn2", narrow.dst, width, {3, stride, 1}, second);
        filter.relu = true;
        const Activation branch = filter.dst;

        if (x.channels != 4 * width) {
            const std::string projection = name + "downsample.";
            x = convolution(projection + "0", projection + "1", x, 4 * width, {1, stride}, first)
                    .dst;
        }
        Layer& widen = convolution(name + "conv3", name + "bn3", branch, 4 * width, {}, x.buffer);
        widen.residual = true;
        widen.relu = true;
        return widen.dst;
    }

    void head(Activation x) {
        x = append("global_pool", Kind::average_pool, x, x.channels, {x.side},
                   spare_after(x.buffer))
                .dst;
        Layer& fc = append("fc", Kind::linear, x, class_count, {}, spare_after(x.buffer));
        fc.weights = parameters_("fc.weight", fc.weights_shape());
        fc.bias = parameters_("fc.bias", {class_count});
        append("softmax", Kind::softmax, fc.dst, class_count, {}, spare_after(fc.dst.buffer));
    }

    Network finish() { return std::move(network_); }

private:
    // Goes round all buffers but the input's.
    static int spare_after(int buffer) { return buffer % (buffer_count - 1) + 1; }

    // The reference lasts until the next layer is appended.
    Layer& append(const std::string& name, Kind kind, Activation src, std::int64_t channels,
                  Window window, int buffer) {
        const std::int64_t side = (src.side + 2 * window.padding - window.size) / window.stride + 1;
        return network_.emplace_back(Layer{.name = name,
                                           .kind = kind,
                                           .src = src,
                                           .dst = {buffer, channels, side},
                                           .window = window});
    }

    Layer& convolution(const std::string& name, const std::string& batch_norm, Activation src,
                       std::int64_t channels, Window window, int buffer) {
        Layer& layer = append(name, Kind::convolution, src, channels, window, buffer);
        layer.weights = parameters_(name + ".weight", layer.weights_shape());
        fold_batch_norm(layer, parameters_, batch_norm);
        return layer;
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
