#include "lanewise/tensor.hpp"

#include "core/text.hpp"
#include "core/types.hpp"

namespace lanewise {

Tensor Tensor::dense(DataType type, const Dims& shape) { return {type, Layout::dense(shape)}; }

Tensor Tensor::channels_last(DataType type, const Dims& shape) {
    return {type, Layout::channels_last(shape)};
}

Tensor Tensor::channels_blocked(DataType type, const Dims& shape, std::int64_t block) {
    return {type, Layout::channels_blocked(shape, block)};
}

Tensor Tensor::strided(DataType type, const Dims& shape, const Dims& strides, std::int64_t offset) {
    return {type, Layout::strided(shape, strides, offset)};
}

std::size_t Tensor::bytes() const {
    return static_cast<std::size_t>(bytes_for(std::max<Index>(layout.reach().end, 0), type));
}

std::string Tensor::to_string() const { return text("{} {}", name_of(type), layout.to_string()); }

}  // namespace lanewise
