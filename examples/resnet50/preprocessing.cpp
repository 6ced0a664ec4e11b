#include "preprocessing.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

namespace resnet50 {
namespace {

// The Catmull-Rom spline.
double bicubic(double distance) {
    const double x = std::abs(distance);
    if (x < 1) return (1.5 * x - 2.5) * x * x + 1;
    if (x < 2) return ((-0.5 * x + 2.5) * x - 4) * x + 2;
    return 0;
}

// One resized pixel along one axis, as a weighted sum of the photo's pixels from `first` on.
struct Filter {
    std::int64_t first = 0;
    std::vector<double> weights{};
};

// The filters of the middle `kept` pixels of an axis that is resized from `size` to `resized`.
std::vector<Filter> centre_filters(std::int64_t size, std::int64_t resized, std::int64_t kept) {
    const double scale = static_cast<double>(size) / static_cast<double>(resized);
    const double stretch = std::max(scale, 1.0);  // A wider kernel keeps shrinking from aliasing.
    const double margin = std::nearbyint(static_cast<double>(resized - kept) / 2);

    std::vector<Filter> filters(kept);
    for (double position = margin + 0.5; auto& [first, weights] : filters) {
        const double centre = position++ * scale;
        first = std::max<std::int64_t>(std::llround(centre - 2 * stretch), 0);
        const auto end = std::min<std::int64_t>(std::llround(centre + 2 * stretch), size);
        for (std::int64_t i = first; i < end; ++i) {
            weights.push_back(bicubic((static_cast<double>(i) + 0.5 - centre) / stretch));
        }
        const double sum = std::reduce(weights.begin(), weights.end());
        for (double& weight : weights) weight /= sum;
    }
    return filters;
}

}  // namespace

std::vector<float> preprocess(const Photo& photo, const Preprocessing& preprocessing) {
    const auto& [side, crop_fraction, mean, deviation] = preprocessing;
    const std::int64_t shorter = std::min(photo.width, photo.height);
    const auto resized = static_cast<std::int64_t>(static_cast<double>(side) / crop_fraction);
    const auto rows = centre_filters(photo.height, photo.height * resized / shorter, side);
    const auto columns = centre_filters(photo.width, photo.width * resized / shorter, side);

    const std::int64_t left = columns.front().first;
    const std::int64_t right = columns.back().first + std::ssize(columns.back().weights);

    // Each row of the result blends some of the photo's rows into a line, then filters along it.
    std::vector<float> input;
    std::vector<double> line(3 * (right - left));
    for (const Filter& row : rows) {
        std::ranges::fill(line, 0);
        for (std::int64_t y = row.first; const double weight : row.weights) {
            const std::uint8_t* pixels = &photo.rgb[3 * (y++ * photo.width + left)];
            for (std::size_t i = 0; i < line.size(); ++i) line[i] += weight * pixels[i];
        }
        for (const Filter& column : columns) {
            for (int c = 0; c < 3; ++c) {
                double sum = 0;
                for (std::int64_t x = column.first - left; const double weight : column.weights) {
                    sum += weight * line[3 * x++ + c];
                }
                const auto intensity = static_cast<float>(std::clamp(sum / 255, 0.0, 1.0));
                input.push_back((intensity - mean.at(c)) / deviation.at(c));
            }
        }
    }
    return input;
}

}  // namespace resnet50
