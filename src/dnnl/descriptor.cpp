#include "descriptor.hpp"

#include <oneapi/dnnl/dnnl_debug.h>

#include <algorithm>
#include <cctype>
#include <cstring>
#include <numeric>
#include <string_view>

// Memory descriptors: how they are made, compared and queried. Their views are in views.cpp.
namespace lanewise::adapter {
namespace {

constexpr dnnl_dim_t run_time = DNNL_RUNTIME_DIM_VAL;

// 0 for what is no type.
int width_of(dnnl_data_type_t type) {
    switch (type) {
        case dnnl_f64:
        case dnnl_s64: return 64;
        case dnnl_f32:
        case dnnl_s32: return 32;
        case dnnl_f16:
        case dnnl_bf16: return 16;
        case dnnl_s4:
        case dnnl_u4:
        case dnnl_f4_e2m1:
        case dnnl_f4_e3m0: return 4;
        default: return type > dnnl_data_type_undef && type < dnnl_s64 ? 8 : 0;
    }
}

// It leaves room to count the bits of that many elements.
dnnl_dim_t checked_product(dnnl_dim_t a, dnnl_dim_t b) {
    if (a == run_time || b == run_time) return run_time;
    dnnl_dim_t product = 0;
    require(!__builtin_mul_overflow(a, b, &product) && product < INT64_MAX / 64,
            "the tensor is too large");
    return product;
}

Dims row_major(int rank) {
    Dims order(rank);
    std::iota(order.begin(), order.end(), 0);
    return order;
}

void add_block(Descriptor& desc, dnnl_dim_t dim, dnnl_dim_t size) {
    desc.block_dims[desc.blocks] = dim;
    desc.block_sizes[desc.blocks++] = size;
}

// Gives a descriptor that has its blocks the strides that leave no gaps.
Descriptor nested(Descriptor desc, const Dims& order) {
    desc.kind = dnnl_blocked;
    dnnl_dim_t stride = 1;
    for (int i = 0; i < desc.blocks; ++i) stride *= desc.block_sizes[i];
    for (int i = desc.ndims - 1; i >= 0; --i) {
        const int dim = static_cast<int>(order[i]);
        const dnnl_dim_t size = desc.dims[dim];
        const dnnl_dim_t block = desc.block(dim);
        const dnnl_dim_t count = size == run_time ? size : size / block + (size % block != 0);
        desc.padded[dim] = checked_product(count, block);
        desc.strides[dim] = stride;
        if (count != 0) stride = checked_product(stride, count);
    }
    return desc;
}

// A tag's name spells its layout: the dimensions from the outermost on, then the inner blocks.
Descriptor with_tag(Descriptor desc, std::string_view name) {
    require(name.find_first_not_of("abcdefghijklABCDEFGHIJKL0123456789") == name.npos,
            "there is no such format tag");
    Dims order;
    dnnl_dim_t size = 0;
    for (const char letter : name) {
        if (std::isdigit(letter) != 0) {
            size = size * 10 + (letter - '0');
        } else if (size == 0) {
            order.push_back(std::tolower(letter) - 'a');
        } else {
            add_block(desc, letter - 'a', std::exchange(size, 0));
        }
    }
    require(std::ranges::is_permutation(order, row_major(desc.ndims)),
            "the format tag is for another number of dimensions");
    return nested(desc, order);
}

Descriptor with_strides(Descriptor desc, const dnnl_dim_t* strides) {
    desc.kind = dnnl_blocked;
    std::copy_n(strides, desc.ndims, desc.strides);
    if (desc.is_empty() || desc.has_run_time_values()) return desc;
    Dims order = desc.order();
    std::ranges::reverse(order);
    dnnl_dim_t reach = 0;
    for (const dnnl_dim_t dim : order) {
        require(strides[dim] >= 0, "a stride is negative");
        if (desc.dims[dim] == 1 || strides[dim] == 0) continue;
        require(strides[dim] >= reach, "the strides overlap");
        reach = checked_product(strides[dim], desc.dims[dim]);
    }
    return desc;
}

Descriptor checked_any(int ndims, const dnnl_dim_t* dims, dnnl_data_type_t type) {
    require(ndims > 0 && ndims <= DNNL_MAX_NDIMS, "a tensor has up to 12 dimensions");
    return any(type, Dims(&at(dims), dims + ndims));
}

}  // namespace

Descriptor any(dnnl_data_type_t type, const Dims& shape) {
    require(width_of(type) > 0, "there is no such data type");
    Descriptor desc{
        .ndims = static_cast<int>(shape.size()), .type = type, .kind = dnnl_format_kind_any};
    for (int dim = 0; dim < desc.ndims; ++dim) {
        require(shape[dim] >= 0 || shape[dim] == run_time, "a dimension is negative");
        desc.dims[dim] = desc.padded[dim] = shape[dim];
    }
    return desc;
}

Descriptor dense(dnnl_data_type_t type, const Dims& shape) { return or_dense(any(type, shape)); }

Descriptor or_dense(const Descriptor& desc) {
    return desc.is_any() ? nested(desc, row_major(desc.ndims)) : desc;
}

Descriptor or_channels_last(const Descriptor& desc) {
    if (!desc.is_any()) return desc;
    Dims order = row_major(desc.ndims);
    if (desc.ndims > 2) std::rotate(order.begin() + 1, order.begin() + 2, order.end());
    return nested(desc, order);
}

Descriptor or_like(const Descriptor& desc, const Descriptor& model) {
    if (!desc.is_any() || model.kind != dnnl_blocked || model.ndims != desc.ndims)
        return or_dense(desc);
    Descriptor result = desc;
    for (int i = 0; i < model.blocks; ++i) {
        const dnnl_dim_t dim = model.block_dims[i];
        if (desc.dims[dim] != 1 || model.dims[dim] == 1)
            add_block(result, dim, model.block_sizes[i]);
    }
    return nested(result, model.order());
}

DataType type_of(dnnl_data_type_t type) {
    switch (type) {
        case dnnl_f32: return f32;
        case dnnl_s32: return s32;
        case dnnl_s8: return s8;
        case dnnl_u8: return u8;
        case dnnl_bf16: return bf16;
        case dnnl_f16: return f16;
        case dnnl_f8_e4m3: return f8_e4m3;
        case dnnl_f8_e5m2: return f8_e5m2;
        case dnnl_s4: return s4;
        case dnnl_u4: return u4;
        case dnnl_s64: return s64;
        default: unimplemented("this data type");
    }
}

Tensor tensor_of(const Descriptor& desc) {
    if (desc.kind == dnnl_format_kind_host_scalar) return {type_of(desc.type)};
    require(!desc.is_any() && !desc.is_zero(), "a tensor needs a layout");
    support(desc.kind == dnnl_blocked, "packed weights serve only a forward product or a reorder");
    if (desc.is_empty()) return Tensor::dense(type_of(desc.type), desc.shape());
    if (desc.blocks == 0) {
        return Tensor::strided(type_of(desc.type), desc.shape(),
                               Dims(desc.strides, desc.strides + desc.ndims), desc.offset);
    }
    std::vector<std::vector<Layout::Piece>> pieces(desc.ndims);
    dnnl_dim_t stride = 1;
    for (int i = desc.blocks - 1; i >= 0; --i) {
        auto& list = pieces[desc.block_dims[i]];
        list.insert(list.begin(), {desc.block_sizes[i], stride});
        stride *= desc.block_sizes[i];
    }
    for (int dim = 0; dim < desc.ndims; ++dim) {
        pieces[dim].insert(pieces[dim].begin(),
                           {desc.padded[dim] / desc.block(dim), desc.strides[dim]});
    }
    return {type_of(desc.type), Layout::from_pieces(desc.shape(), pieces, desc.offset)};
}

extern "C" {

dnnl_status_t dnnl_memory_desc_create_with_tag(dnnl_memory_desc_t* result, int ndims,
                                               const dnnl_dims_t dims, dnnl_data_type_t type,
                                               dnnl_format_tag_t tag) {
    return guarded([&] {
        if (ndims == 0 || tag == dnnl_format_tag_undef) return hand_out(result, zero_descriptor);
        const Descriptor desc = checked_any(ndims, dims, type);
        if (tag != dnnl_format_tag_any)
            return hand_out(result, with_tag(desc, dnnl_fmt_tag2str(tag)));
        require(!desc.has_run_time_values(), "run-time dimensions need a layout");
        hand_out(result, desc);
    });
}

dnnl_status_t dnnl_memory_desc_create_with_strides(dnnl_memory_desc_t* result, int ndims,
                                                   const dnnl_dims_t dims, dnnl_data_type_t type,
                                                   const dnnl_dims_t strides) {
    return guarded([&] {
        if (ndims == 0) return hand_out(result, zero_descriptor);
        const Descriptor desc = checked_any(ndims, dims, type);
        hand_out(result, strides == nullptr ? or_dense(desc) : with_strides(desc, strides));
    });
}

dnnl_status_t dnnl_memory_desc_create_host_scalar(dnnl_memory_desc_t* result,
                                                  dnnl_data_type_t type) {
    return guarded([&] {
        Descriptor desc = any(type, {1});
        desc.kind = dnnl_format_kind_host_scalar;
        hand_out(result, desc);
    });
}

dnnl_status_t dnnl_memory_desc_clone(dnnl_memory_desc_t* result, const Descriptor* desc) {
    return guarded([&] { hand_out(result, at(desc)); });
}

dnnl_status_t dnnl_memory_desc_destroy(dnnl_memory_desc_t desc) {
    delete desc;
    return dnnl_success;
}

dnnl_status_t dnnl_memory_desc_get_blob(uint8_t* blob, size_t* size, const Descriptor* desc) {
    static_assert(std::has_unique_object_representations_v<Descriptor>);
    return guarded([&] {
        require(desc != nullptr, "the descriptor is null");
        if (blob == nullptr) {
            at(size) = sizeof(Descriptor);
        } else {
            std::memcpy(blob, desc, sizeof(Descriptor));
        }
    });
}

dnnl_status_t dnnl_memory_desc_create_with_blob(dnnl_memory_desc_t* result, const uint8_t* blob) {
    return guarded([&] {
        Descriptor desc;
        std::memcpy(&desc, &at(blob), sizeof(desc));
        bool sound = desc.ndims >= 0 && desc.ndims <= DNNL_MAX_NDIMS && desc.blocks >= 0 &&
                     desc.blocks <= DNNL_MAX_NDIMS && (desc.is_zero() || width_of(desc.type) > 0);
        for (int i = 0; sound && i < desc.blocks; ++i) {
            sound = desc.block_sizes[i] > 0 && desc.block_dims[i] >= 0 &&
                    desc.block_dims[i] < desc.ndims;
        }
        require(sound, "the blob is not from this library");
        hand_out(result, desc);
    });
}

int dnnl_memory_desc_equal(const Descriptor* left, const Descriptor* right) {
    return left == right || (left != nullptr && right != nullptr && *left == *right) ? 1 : 0;
}

size_t dnnl_memory_desc_get_size(const Descriptor* desc) { return or_zero(desc).bytes(); }

size_t dnnl_memory_desc_get_size_v2(const Descriptor* desc, int index) {
    return index == 0 ? or_zero(desc).bytes() : 0;
}

size_t dnnl_data_type_size(dnnl_data_type_t type) { return (width_of(type) + 7) / 8; }

dnnl_status_t dnnl_memory_desc_query(const Descriptor* desc, dnnl_query_t what, void* result) {
    if (desc == nullptr || result == nullptr) return dnnl_invalid_arguments;
    const auto answer = [&](auto value, bool applies = true) {
        if (applies) std::memcpy(result, &value, sizeof(value));
        return applies ? dnnl_success : dnnl_invalid_arguments;
    };
    static constexpr dnnl_dims_t zeros{};
    const bool blocked = desc->kind == dnnl_blocked;
    switch (what) {
        case dnnl_query_ndims_s32: return answer(desc->ndims);
        case dnnl_query_dims: return answer(&desc->dims);
        case dnnl_query_data_type: return answer(desc->type);
        case dnnl_query_submemory_offset_s64: return answer(desc->offset);
        case dnnl_query_padded_dims: return answer(&desc->padded);
        case dnnl_query_padded_offsets: return answer(&zeros);
        case dnnl_query_format_kind: return answer(desc->kind);
        case dnnl_query_strides: return answer(&desc->strides, blocked);
        case dnnl_query_inner_nblks_s32: return answer(desc->blocks, blocked);
        case dnnl_query_inner_blks: return answer(&desc->block_sizes, blocked);
        case dnnl_query_inner_idxs: return answer(&desc->block_dims, blocked);
        case dnnl_query_sparse_encoding: return answer(dnnl_sparse_encoding_undef);
        case dnnl_query_nnz_s64: return dnnl_invalid_arguments;
        case dnnl_query_num_handles_s32: return answer(1);
        default: return dnnl_unimplemented;
    }
}

dnnl_status_t dnnl_memory_desc_query_v2(const Descriptor* desc, dnnl_query_t what, int index,
                                        void* result) {
    return index == 0 ? dnnl_memory_desc_query(desc, what, result) : dnnl_invalid_arguments;
}

}  // extern "C"

}  // namespace lanewise::adapter

bool dnnl_memory_desc::is_empty() const { return std::count(dims, dims + ndims, 0) > 0; }

bool dnnl_memory_desc::has_run_time_values() const {
    return std::count(dims, dims + ndims, DNNL_RUNTIME_DIM_VAL) > 0 ||
           std::count(strides, strides + ndims, DNNL_RUNTIME_DIM_VAL) > 0;
}

dnnl_dim_t dnnl_memory_desc::block(int dim) const {
    dnnl_dim_t size = 1;
    for (int i = 0; i < blocks; ++i) size *= block_dims[i] == dim ? block_sizes[i] : 1;
    return size;
}

std::size_t dnnl_memory_desc::bytes() const {
    if (is_zero() || is_any() || is_empty()) return 0;
    if (is_packed()) return packed_bytes;
    if (has_run_time_values()) return DNNL_RUNTIME_SIZE_VAL;
    dnnl_dim_t reach = 1;
    for (int i = 0; i < blocks; ++i) reach *= block_sizes[i];
    for (int dim = 0; dim < ndims; ++dim) {
        const dnnl_dim_t count = padded[dim] / block(dim);
        if (count > 1) reach = std::max(reach, count * strides[dim]);
    }
    return (reach * lanewise::adapter::width_of(type) + 7) / 8;
}

lanewise::Dims dnnl_memory_desc::order() const {
    lanewise::Dims list = lanewise::adapter::row_major(ndims);
    // A dimension of one step has the stride of its outer neighbour.
    const auto key = [&](dnnl_dim_t dim) {
        return std::tuple(strides[dim], padded[dim] > block(static_cast<int>(dim)), -dim);
    };
    std::ranges::sort(list, std::greater(), key);
    return list;
}

std::string dnnl_memory_desc::to_string() const {
    std::string text = std::string(dnnl_dt2str(type)) + "::" + dnnl_fmt_kind2str(kind) + ":";
    if (kind == dnnl_blocked) {
        for (const dnnl_dim_t dim : order())
            text += static_cast<char>((block(static_cast<int>(dim)) > 1 ? 'A' : 'a') + dim);
        for (int i = 0; i < blocks; ++i)
            text += std::to_string(block_sizes[i]) + static_cast<char>('a' + block_dims[i]);
    }
    return text + "::f0";
}

bool dnnl_memory_desc::operator==(const dnnl_memory_desc& other) const {
    if (ndims != other.ndims || type != other.type || kind != other.kind ||
        blocks != other.blocks || offset != other.offset || packing != other.packing)
        return false;
    for (int dim = 0; dim < ndims; ++dim) {
        if (dims[dim] != other.dims[dim] || padded[dim] != other.padded[dim]) return false;
        if (padded[dim] != 1 && strides[dim] != other.strides[dim]) return false;
    }
    return std::equal(block_sizes, block_sizes + blocks, other.block_sizes) &&
           std::equal(block_dims, block_dims + blocks, other.block_dims);
}
