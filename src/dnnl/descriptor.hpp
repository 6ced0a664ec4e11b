#pragma once

#include <oneapi/dnnl/dnnl.h>

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "lanewise/tensor.hpp"
#include "status.hpp"

// Plain data without gaps, so that its bytes are its blob. All zeros is the zero descriptor.
struct dnnl_memory_desc {
    int ndims = 0;
    dnnl_data_type_t type = dnnl_data_type_undef;
    dnnl_format_kind_t kind = dnnl_format_kind_undef;

    // The inner blocks, outermost first, are dense. `strides` step from one of them to the next.
    int blocks = 0;
    dnnl_dims_t block_sizes{};
    dnnl_dims_t block_dims{};
    dnnl_dims_t dims{};
    dnnl_dims_t padded{};
    dnnl_dims_t strides{};
    dnnl_dim_t offset = 0;

    // For the opaque kind, which is packed weights: see packing.hpp.
    std::uint64_t packing = 0;
    std::uint64_t packed_bytes = 0;

    [[nodiscard]] lanewise::Dims shape() const { return {dims, dims + ndims}; }
    [[nodiscard]] bool is_any() const { return kind == dnnl_format_kind_any; }
    [[nodiscard]] bool is_packed() const { return kind == dnnl_format_kind_opaque; }
    [[nodiscard]] bool is_zero() const { return kind == dnnl_format_kind_undef; }
    [[nodiscard]] bool is_empty() const;
    [[nodiscard]] bool has_run_time_values() const;

    // The product of a dimension's inner blocks.
    [[nodiscard]] dnnl_dim_t block(int dim) const;
    [[nodiscard]] std::size_t bytes() const;

    // The dimensions by their strides, outermost first.
    [[nodiscard]] lanewise::Dims order() const;

    // Such as "f32::blocked:aBcd16b::f0", as in ONEDNN_VERBOSE.
    [[nodiscard]] std::string to_string() const;

    bool operator==(const dnnl_memory_desc& other) const;
};

namespace lanewise::adapter {

using Descriptor = dnnl_memory_desc;

inline constexpr Descriptor zero_descriptor{};

// For arguments that may be null.
inline const Descriptor& or_zero(const Descriptor* desc) {
    return desc != nullptr ? *desc : zero_descriptor;
}

Descriptor any(dnnl_data_type_t type, const Dims& shape);
Descriptor dense(dnnl_data_type_t type, const Dims& shape);

// These three resolve `any`, and return every other descriptor as it is. `or_like` takes the order
// and the blocks of `model` where it has some, and is row-major otherwise.
Descriptor or_dense(const Descriptor& desc);
Descriptor or_channels_last(const Descriptor& desc);
Descriptor or_like(const Descriptor& desc, const Descriptor& model);

DataType type_of(dnnl_data_type_t type);
Tensor tensor_of(const Descriptor& desc);

// For each dimension of a view, the dimensions that it joins, outermost first.
using Grouping = std::vector<Dims>;

// There is no such view if padding would fall inside one of its dimensions.
std::optional<Tensor> regrouped(const Tensor& tensor, const Grouping& grouping);

}  // namespace lanewise::adapter
