#include "common/buffer.hpp"

#include <sys/mman.h>

#include <algorithm>
#include <cstdlib>
#include <cstring>

#include "common/elements.hpp"
#include "common/fail.hpp"
#include "lanewise/reorder.hpp"

namespace lanewise::cli {
namespace {

constexpr std::size_t cache_line = 64;
constexpr std::size_t huge_page = std::size_t{2} << 20;

// Random elements repeat after this many, since copying is far quicker than drawing. It is twice a
// prime, so it is whole bytes and no likely stride.
constexpr std::int64_t period = std::int64_t{2} * 32749;

std::pair<double, double> usual_range(DataType type) {
    switch (type) {
        case s32:
        case s64: return {-32768, 32768};
        case s8: return {-128, 128};
        case u8: return {0, 128};
        case s4: return {-8, 8};
        case u4: return {0, 16};
        default: return {-1, 1};
    }
}

bool has_padding(const Layout& layout) {
    for (int dim = 0; dim < layout.rank(); ++dim) {
        if (layout.padded_size(dim) != layout.size(dim)) return true;
    }
    return false;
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
    const auto [low, high] = usual_range(tensor.type);
    return random(tensor, seed, low, high);
}

Buffer Buffer::random(const Tensor& tensor, std::uint64_t seed, double low, double high) {
    Buffer buffer(tensor.bytes());
    if (has_padding(tensor.layout)) {
        const Tensor dense = Tensor::dense(tensor.type, tensor.shape());
        plan(Reorder{.src = dense, .dst = tensor})
            .run({.src = random(dense, seed, low, high).data(), .dst = buffer.data()});
        return buffer;
    }

    // The high bits of a linear congruential sequence.
    const auto count = static_cast<std::int64_t>(tensor.bytes() * 8 / bits_of(tensor.type));
    const bool whole = is_integer(tensor.type);
    std::uint64_t state = seed;
    for (std::int64_t i = 0; i < std::min(count, period); ++i) {
        state = state * 6364136223846793005U + 1442695040888963407U;
        const double above = (high - low) * static_cast<int>(state >> 40) * 0x1p-24;
        write_element(buffer.data(), i, tensor.type,
                      low + (whole ? static_cast<int>(above) : above));
    }
    const std::size_t step = period * bits_of(tensor.type) / 8;
    for (std::size_t done = step; done < buffer.size_; done += step) {
        std::memcpy(buffer.data() + done, buffer.data(), std::min(step, buffer.size_ - done));
    }
    return buffer;
}

}  // namespace lanewise::cli
