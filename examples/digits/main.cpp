// Trains a small convolutional network on 8x8 handwritten digits, with Lanewise's operators alone.
// The data are the UCI set by E. Alpaydin and C. Kaynak, as scikit-learn has them in digits.csv.

#include <algorithm>
#include <array>
#include <chrono>
#include <cstdio>
#include <fstream>
#include <sstream>
#include <stdexcept>
#include <string>

#include "network.hpp"

namespace digits {
namespace {

constexpr int pixels = 64;
constexpr int classes = 10;
constexpr int batch = 36;
constexpr int held_out = 10 * batch;
constexpr int epochs = 12;
constexpr float first_rate = 0.02F;

struct Image {
    std::array<float, pixels> values{};
    int label = 0;
};

// Each line has 64 counts from 0 to 16, and the digit.
std::vector<Image> read_images(const std::string& path) {
    std::ifstream file(path);
    if (!file) throw std::runtime_error("cannot read " + path);
    std::vector<Image> images;
    for (std::string line; std::getline(file, line);) {
        std::ranges::replace(line, ',', ' ');
        std::istringstream numbers(line);
        Image& image = images.emplace_back();
        for (float& value : image.values) {
            numbers >> value;
            value /= 16;
        }
        if (!(numbers >> image.label) || image.label < 0 || image.label >= classes) {
            throw std::runtime_error("line " + std::to_string(images.size()) + " of " + path +
                                     " must have 64 pixels and a digit");
        }
    }
    if (images.size() < held_out + batch) throw std::runtime_error(path + " has too few images");
    return images;
}

void train(const std::string& path, unsigned seed) {
    std::mt19937 random(seed);
    std::vector<Image> images = read_images(path);
    std::ranges::shuffle(images, random);
    const std::span<Image> testing = std::span(images).first(held_out);
    const std::span<Image> training = std::span(images).subspan(held_out);

    const auto started = std::chrono::steady_clock::now();
    Network network(random);
    Variable& input = network.variable(lw::Tensor::channels_last(lw::f32, {batch, 1, 8, 8}));
    Variable& targets = network.variable(lw::Tensor::dense(lw::f32, {batch, classes}));
    Variable& first = network.normalize_and_rectify(network.convolution(input, 16), 4);
    Variable& second = network.normalize_and_rectify(network.convolution(first, 32), 4);
    Variable& scores = network.fully_connected(network.max_pooling(second), classes);
    const Variable& loss = network.loss(scores, targets);

    const auto show = [&](std::span<const Image> shown) {
        std::ranges::fill(targets.values, 0);
        for (std::size_t i = 0; i < batch; ++i) {
            std::ranges::copy(shown[i].values, &input.values[i * pixels]);
            targets.values[i * classes + shown[i].label] = 1;
        }
    };

    const std::size_t steps = training.size() / batch;
    for (int epoch = 0; epoch < epochs; ++epoch) {
        std::ranges::shuffle(training, random);
        float total = 0;
        for (std::size_t step = 0; step < steps; ++step) {
            show(training.subspan(step * batch));
            network.learn(first_rate * static_cast<float>(epochs - epoch) / epochs);
            total += loss.values.front();
        }
        std::printf("epoch %2d: loss %.4f\n", epoch + 1, total / static_cast<float>(steps));
    }
    const std::chrono::duration<double> seconds = std::chrono::steady_clock::now() - started;

    int right = 0;
    for (std::size_t i = 0; i < held_out; ++i) {
        if (i % batch == 0) {
            show(testing.subspan(i));
            network.predict();
        }
        const auto row = std::span(scores.values).subspan(i % batch * classes, classes);
        right += std::ranges::max_element(row) - row.begin() == testing[i].label ? 1 : 0;
    }
    std::printf("trained on %zu images in %.2f s\n", training.size(), seconds.count());
    std::printf("right on %d of %d held-out images: %.1f%%\n", right, held_out,
                100.0 * right / held_out);
}

}  // namespace
}  // namespace digits

int main(int count, char** arguments) {
    try {
        unsigned seed = 1;
        if (count < 2 || count > 3 || (count == 3 && !(std::istringstream(arguments[2]) >> seed))) {
            throw std::runtime_error(
                "the arguments are the path of digits.csv, and optionally a seed");
        }
        digits::train(arguments[1], seed);
    } catch (const std::exception& error) {
        std::fprintf(stderr, "digits: %s\n", error.what());
        return 1;
    }
}
