#include "common/buffer.hpp"

#include <sys/mman.h>

#include <cstdlib>

#include "common/fail.hpp"
#include "lanewise/reorder.hpp"

namespace lanewise::cli {
namespace {

constexpr std::size_t cache_line = 64;
constexpr std::size_t huge_page = std::size_t{2} << 20;

// Gives `convert` the high half of a linear congruential sequence, for each element.
template <class Element, class Convert>
void fill(const Buffer& buffer, std::uint64_t state, const Convert& convert) {
    for (Element& element : buffer.as<Element>()) {
        state = state * 6364136223846793005U + 1442695040888963407U;
        element = static_cast<Element>(convert(static_cast<std::int32_t>(state >> 32)));
    }
}

}  // namespace

Buffer::Buffer(std::size_t bytes) : size_(bytes) {
    const std::size_t alignment = bytes >= huge_page / 2 ? huge_page : cache_line;
    const std::size_t rounded = (bytes / alignment + 1) * alignment;
    data_.reset(static_cast<std::byte*>(std::aligned_alloc(alignment, rounded)));
    if (!data_) fail("cannot allocate {} bytes", bytes);
    if (alignment == huge_page) madvise(data(), rounded, MADV_HUGEPAGE);
}

void Buffer::Free::operator()(std::byte* memory) const { std::free(memory); }

Buffer Buffer::random(const Tensor& tensor, std::uint64_t seed) {
    Buffer buffer(tensor.bytes());
    if (!tensor.layout.is_strided()) {
        const Tensor dense = Tensor::dense(tensor.type, tensor.shape());
        plan(Reorder{.src = dense, .dst = tensor})
            .run({.src = random(dense, seed).data(), .dst = buffer.data()});
        return buffer;
    }

    switch (tensor.type) {
        case f32:
            fill<float>(buffer, seed,
                        [](int bits) { return static_cast<float>(bits >> 8) * 0x1p-23F; });
            break;
        case s32: fill<std::int32_t>(buffer, seed, [](int bits) { return bits >> 16; }); break;
        case s8: fill<std::int8_t>(buffer, seed, [](int bits) { return bits >> 24; }); break;
        case u8:
            fill<std::uint8_t>(buffer, seed, [](int bits) { return (bits >> 24) & 127; });
            break;
        default: fail("cannot fill a tensor of {}", name_of(tensor.type));
    }
    return buffer;
}

}  // namespace lanewise::cli
