#include "support/buffer.hpp"

#include <algorithm>
#include <cstdint>
#include <stdexcept>
#include <utility>

namespace lanewise::test {
namespace {

// Calls `visit` with `pointer` as a pointer to elements of `type`.
template <class Visit>
void with_elements(DataType type, void* pointer, const Visit& visit) {
    switch (type) {
        case DataType::f32: visit(static_cast<float*>(pointer)); break;
        case DataType::s32: visit(static_cast<std::int32_t*>(pointer)); break;
        case DataType::s8: visit(static_cast<std::int8_t*>(pointer)); break;
        case DataType::u8: visit(static_cast<std::uint8_t*>(pointer)); break;
    }
}

Index reach_size(const Tensor& tensor) {
    return tensor.layout.reach().end - tensor.layout.reach().begin;
}

}  // namespace

Buffer::Buffer(Tensor tensor, Edge edge)
    : tensor_(std::move(tensor)),
      edge_(edge),
      element_bytes_(bits_of(tensor_.type) / 8),
      offsets_(element_offsets(tensor_.layout)),
      memory_(reach_size(tensor_) * element_bytes_, edge) {}

Buffer::Buffer(Tensor tensor, const Array& values, Edge edge) : Buffer(std::move(tensor), edge) {
    write(values);
    memory_.make_read_only();
}

void* Buffer::data() const {
    if (offsets_.empty() && edge_ == Edge::start) return nullptr;
    return memory_.bytes().data() - tensor_.layout.reach().begin * element_bytes_;
}

std::span<std::byte> Buffer::element(Index offset) const {
    return memory_.bytes().subspan((offset - tensor_.layout.reach().begin) * element_bytes_,
                                   element_bytes_);
}

void Buffer::write(const Array& values) {
    if (values.size() != tensor_.elements()) {
        throw std::logic_error(to_string(values.shape) + " values for " + tensor_.to_string());
    }
    with_elements(tensor_.type, data(), [&]<class Element>(Element* elements) {
        for (Index i = 0; i < values.size(); ++i) {
            elements[offsets_[i]] = static_cast<Element>(values[i]);
        }
    });
}

Array Buffer::read() const {
    Array values = Array::filled(tensor_.shape(), 0);
    with_elements(tensor_.type, data(), [&](const auto* elements) {
        for (Index i = 0; i < values.size(); ++i) values[i] = elements[offsets_[i]];
    });
    return values;
}

bool Buffer::is_untouched() const {
    return GuardedMemory::is_poisoned(bytes()) && slack_is_poisoned();
}

std::string Buffer::destination_fault() const {
    if (!slack_is_poisoned()) return "memory outside dst was written";

    enum class Role : std::uint8_t { gap, padding, element };
    const Index begin = tensor_.layout.reach().begin;
    std::vector<Role> roles(reach_size(tensor_), Role::gap);
    if (!tensor_.layout.is_strided()) {
        for (const Index offset : padded_offsets(tensor_.layout)) {
            roles[offset - begin] = Role::padding;
        }
    }
    for (std::size_t i = 0; i < offsets_.size(); ++i) {
        roles[offsets_[i] - begin] = Role::element;
        if (tensor_.type == f32 && GuardedMemory::is_poisoned(element(offsets_[i]))) {
            return "dst" + to_string(index_at(tensor_.shape(), static_cast<Index>(i))) +
                   " was not written";
        }
    }
    for (Index offset = begin; offset < tensor_.layout.reach().end; ++offset) {
        const Role role = roles[offset - begin];
        if (role == Role::gap && !GuardedMemory::is_poisoned(element(offset))) {
            return "the gap in dst at offset " + std::to_string(offset) + " was written";
        }
        if (role == Role::padding &&
            std::ranges::count(element(offset), std::byte{0}) != element_bytes_) {
            return "the padding of dst at offset " + std::to_string(offset) + " is not zero";
        }
    }
    return {};
}

}  // namespace lanewise::test
