#pragma once

#include <array>
#include <cstddef>
#include <cstdlib>
#include <memory>
#include <span>

#include "network.hpp"

namespace resnet50 {

// Zeroed memory, on huge pages where the system has them. Any memory would do for Lanewise, but
// these spare TLB misses and spread evenly over the sets of the caches.
class Buffer {
public:
    Buffer() = default;
    explicit Buffer(std::size_t size);

    [[nodiscard]] std::span<std::byte> bytes() const { return {memory_.get(), size_}; }

private:
    struct Free {
        void operator()(std::byte* memory) const { std::free(memory); }
    };

    std::unique_ptr<std::byte, Free> memory_;
    std::size_t size_ = 0;
};

// The buffers of a network, each as large as its largest activation.
class ActivationBuffers {
public:
    explicit ActivationBuffers(const Network& network);

    std::span<float> operator[](Activation activation) const;

private:
    std::array<Buffer, buffer_count> buffers_;
};

}  // namespace resnet50
