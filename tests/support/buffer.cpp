#include "support/buffer.hpp"

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <stdexcept>
#include <utility>

#include "support/numbers.hpp"

namespace lanewise::test {
namespace {

// The bytes around a tensor's pointer that it reaches.
Layout::Range byte_reach(const Tensor& tensor) {
    const auto [begin, end] = tensor.layout.reach();
    const int bits = bits_of(tensor.type);
    return {begin * bits >> 3, (end * bits + 7) >> 3};
}

}  // namespace

Buffer::Buffer(Tensor tensor, Edge edge)
    : tensor_(std::move(tensor)),
      edge_(edge),
      offsets_(element_offsets(tensor_.layout)),
      memory_(byte_reach(tensor_).end - byte_reach(tensor_).begin, edge) {}

Buffer::Buffer(Tensor tensor, const Array& values, Edge edge) : Buffer(std::move(tensor), edge) {
    write(values);
    memory_.make_read_only();
}

void* Buffer::data() const {
    if (offsets_.empty() && edge_ == Edge::start) return nullptr;
    return memory_.bytes().data() - byte_reach(tensor_).begin;
}

bool Buffer::is_poisoned(Index offset) const {
    const int bits = bits_of(tensor_.type);
    const auto bytes =
        memory_.bytes().subspan((offset * bits >> 3) - byte_reach(tensor_).begin, (bits + 7) / 8);
    if (bits > 4) return GuardedMemory::is_poisoned(bytes);
    const std::byte changed = bytes[0] ^ GuardedMemory::poison_at(bytes.data());
    return (changed >> (offset & 1) * 4 & std::byte{0xF}) == std::byte{0};
}

void Buffer::write(const Array& values) {
    if (values.size() != tensor_.elements()) {
        throw std::logic_error(to_string(values.shape) + " values for " + tensor_.to_string());
    }
    void* const first = data();
    for (Index i = 0; i < values.size(); ++i)
        write_element(first, offsets_[i], tensor_.type, values[i]);
}

Array Buffer::read() const {
    Array values = Array::filled(tensor_.shape(), 0);
    const void* const first = data();
    for (Index i = 0; i < values.size(); ++i)
        values[i] = read_element(first, offsets_[i], tensor_.type);
    return values;
}

bool Buffer::is_untouched() const {
    return GuardedMemory::is_poisoned(bytes()) && slack_is_poisoned();
}

std::string Buffer::destination_fault() const {
    if (!slack_is_poisoned()) return "memory outside dst was written";

    enum class Use : std::uint8_t { gap, padding, element };
    const Index begin = tensor_.layout.reach().begin;
    std::vector<Use> uses(tensor_.layout.reach().end - begin, Use::gap);
    if (!tensor_.layout.is_strided()) {
        for (const Index offset : padded_offsets(tensor_.layout)) {
            uses[offset - begin] = Use::padding;
        }
    }
    const void* const first = data();
    for (std::size_t i = 0; i < offsets_.size(); ++i) {
        uses[offsets_[i] - begin] = Use::element;
        // Poison is a NaN, which is quicker to look for.
        if (tensor_.type == f32 && std::isnan(static_cast<const float*>(first)[offsets_[i]]) &&
            is_poisoned(offsets_[i])) {
            return "dst" + to_string(index_at(tensor_.shape(), static_cast<Index>(i))) +
                   " was not written";
        }
    }
    for (Index offset = begin; offset < tensor_.layout.reach().end; ++offset) {
        const Use use = uses[offset - begin];
        if (use == Use::gap && !is_poisoned(offset)) {
            return "the gap in dst at offset " + std::to_string(offset) + " was written";
        }
        if (use == Use::padding &&
            encode(read_element(first, offset, tensor_.type), tensor_.type) != 0) {
            return "the padding of dst at offset " + std::to_string(offset) + " is not zero";
        }
    }
    return {};
}

}  // namespace lanewise::test
