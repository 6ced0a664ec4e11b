#include "seeded.hpp"

#include <cmath>
#include <random>

namespace resnet50 {
namespace {

// The standard fixes what its engines give, but not what its distributions do.
std::vector<float> uniform(const std::string& seed, std::int64_t count, float centre, float reach) {
    std::seed_seq sequence(seed.begin(), seed.end());
    std::mt19937 engine(sequence);
    std::vector<float> values(count);
    for (float& value : values) {
        const auto number = static_cast<std::int32_t>(engine());
        value = centre + reach * 0x1p-31f * static_cast<float>(number);
    }
    return values;
}

}  // namespace

std::vector<float> seeded_parameters(const std::string& name, const Shape& shape) {
    const std::int64_t count = elements_of(shape);
    if (shape.size() > 1) {
        // A variance of 2 / inputs makes up for the half that ReLU drops.
        const std::int64_t inputs = count / shape.front();
        return uniform(name, count, 0, std::sqrt(6 / static_cast<float>(inputs)));
    }
    // A block's branch is scaled down, or each sum with the residual would double the variance.
    if (name.ends_with("bn3.weight")) return uniform(name, count, 0.2f, 0.05f);
    if (name.ends_with("weight") || name.ends_with("var")) return uniform(name, count, 1, 0.25f);
    return uniform(name, count, 0, 0.1f);
}

std::vector<float> seeded_input(std::int64_t elements) { return uniform("input", elements, 0, 2); }

}  // namespace resnet50
