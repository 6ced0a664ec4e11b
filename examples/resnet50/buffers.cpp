#include "buffers.hpp"

#include <sys/mman.h>

#include <algorithm>
#include <cstring>
#include <new>

namespace resnet50 {

Buffer::Buffer(std::size_t size) : size_(size) {
    constexpr std::size_t huge_page = std::size_t{2} << 20;
    const std::size_t whole_pages = (size / huge_page + 1) * huge_page;
    memory_.reset(static_cast<std::byte*>(std::aligned_alloc(huge_page, whole_pages)));
    if (!memory_) throw std::bad_alloc();
    madvise(memory_.get(), whole_pages, MADV_HUGEPAGE);  // Only a hint, so it may fail.
    std::memset(memory_.get(), 0, size);
}

ActivationBuffers::ActivationBuffers(const Network& network) {
    std::array<std::int64_t, buffer_count> elements{};
    for (const Layer& layer : network) {
        for (const Activation& used : {layer.src, layer.dst}) {
            elements.at(used.buffer) = std::max(elements.at(used.buffer), used.elements());
        }
    }
    std::ranges::transform(elements, buffers_.begin(),
                           [](std::int64_t count) { return Buffer(count * sizeof(float)); });
}

std::span<float> ActivationBuffers::operator[](Activation activation) const {
    return {reinterpret_cast<float*>(buffers_.at(activation.buffer).bytes().data()),
            static_cast<std::size_t>(activation.elements())};
}

}  // namespace resnet50
