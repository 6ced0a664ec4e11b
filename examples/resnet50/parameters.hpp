#pragma once

#include <cstdint>
#include <functional>
#include <numeric>
#include <string>
#include <vector>

namespace resnet50 {

using Shape = std::vector<std::int64_t>;

inline std::int64_t elements_of(const Shape& shape) {
    return std::reduce(shape.begin(), shape.end(), std::int64_t{1}, std::multiplies{});
}

// Gives the row-major values of a tensor that PyTorch would call `name`, such as "fc.bias". Throws
// if there is none of that shape.
using Parameters = std::function<std::vector<float>(const std::string& name, const Shape& shape)>;

}  // namespace resnet50
