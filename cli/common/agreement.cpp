#include "common/agreement.hpp"

#include <algorithm>
#include <cmath>
#include <limits>

#include "common/elements.hpp"
#include "common/fail.hpp"

namespace lanewise::cli {
namespace {

// Infinite if integers differ by more than their rounding.
double relative_difference(const Tensor& tensor, const Buffer& ours, const Buffer& theirs,
                           bool exact) {
    const DataType type = tensor.type;
    const auto read = [type](const Buffer& buffer, std::int64_t i) {
        return type == f32 ? buffer.as<float>()[i] : read_element(buffer.data(), i, type);
    };
    double difference = 0;
    double magnitude = std::numeric_limits<float>::min();
    for (std::int64_t i = 0, end = tensor.layout.reach().end; i < end; ++i) {
        const double mine = read(ours, i);
        const double other = read(theirs, i);
        if (std::isfinite(other)) magnitude = std::max(magnitude, std::abs(other));
        if (mine == other) continue;
        const double apart = std::abs(mine - other);
        if (!std::isfinite(apart)) return apart;
        if (apart <= difference) continue;
        difference = std::max(difference, apart - (exact ? 0 : spacing(type, other)));
    }
    return is_integer(type) && difference > 0 ? HUGE_VAL : difference / magnitude;
}

}  // namespace

double check_agreement(const Tensors& tensors, const std::vector<Role>& roles, double tolerance,
                       const std::function<void()>& ours, const std::function<void()>& theirs) {
    tensors.reset_results();
    theirs();
    std::vector<Buffer> kept;
    for (const Role role : roles) {
        const std::span<std::byte> bytes = tensors.buffer(role).bytes();
        std::ranges::copy(bytes, kept.emplace_back(bytes.size()).data());
    }
    tensors.reset_results();
    ours();

    double largest = 0;
    for (std::size_t i = 0; const Role role : roles) {
        const double difference =
            relative_difference(find(tensors.parameters(), role)->tensor, tensors.buffer(role),
                                kept[i++], tolerance == 0);
        if (!(difference <= tolerance)) {
            fail("{} differs by {:.1e} of the largest value", name_of(role), difference);
        }
        largest = std::max(largest, difference);
    }
    return largest;
}

}  // namespace lanewise::cli
