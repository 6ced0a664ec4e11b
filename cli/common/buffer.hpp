#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>

#include "lanewise/tensor.hpp"

namespace lanewise::cli {

// Uninitialised memory like that of the library's packed weights: aligned to a cache line, and on
// huge pages if it is large. A peer that gets the same is at no disadvantage.
class Buffer {
public:
    Buffer() = default;
    explicit Buffer(std::size_t bytes);

    // Holds seeded random elements, and zeros in the padding. Floats lie in [-1, 1). u8 stays
    // below 128, where the pairwise sums of peers without VNNI do not saturate.
    static Buffer random(const Tensor& tensor, std::uint64_t seed);

    // The same from [low, high).
    static Buffer random(const Tensor& tensor, std::uint64_t seed, double low, double high);

    [[nodiscard]] std::byte* data() const { return data_.get(); }
    [[nodiscard]] std::span<std::byte> bytes() const { return {data(), size_}; }

    template <class Element>
    [[nodiscard]] std::span<Element> as() const {
        return {reinterpret_cast<Element*>(data()), size_ / sizeof(Element)};
    }

private:
    struct Free {
        void operator()(std::byte* memory) const;
    };

    std::unique_ptr<std::byte, Free> data_;
    std::size_t size_ = 0;
};

}  // namespace lanewise::cli
