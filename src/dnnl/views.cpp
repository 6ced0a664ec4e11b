#include <algorithm>

#include "descriptor.hpp"

// Other views of the same memory.
namespace lanewise::adapter {
namespace {

const Descriptor& viewable(const Descriptor* desc) {
    require(!at(desc).has_run_time_values(), "run-time dimensions have no views");
    require(desc->kind == dnnl_blocked || desc->is_any(), "this descriptor has no views");
    return *desc;
}

Descriptor submemory(const Descriptor& parent, const dnnl_dim_t* dims, const dnnl_dim_t* offsets) {
    support(parent.kind == dnnl_blocked && !parent.has_run_time_values(),
            "sub-memory needs a known layout");
    Descriptor part = parent;
    for (int dim = 0; dim < parent.ndims; ++dim) {
        require(dims[dim] >= 0 && offsets[dim] >= 0 && dims[dim] <= parent.dims[dim] - offsets[dim],
                "sub-memory lies outside its parent");
    }
    for (int dim = 0; dim < parent.ndims; ++dim) {
        const dnnl_dim_t block = parent.block(dim);
        const bool last = offsets[dim] + dims[dim] == parent.dims[dim];
        support(offsets[dim] % block == 0 && (last || dims[dim] % block == 0),
                "sub-memory cuts a block");
        part.dims[dim] = dims[dim];
        part.padded[dim] = last ? parent.padded[dim] - offsets[dim] : dims[dim];
        part.offset += offsets[dim] / block * parent.strides[dim];
    }
    return part;
}

Descriptor permuted(const Descriptor& from, const int* permutation) {
    Descriptor to = from;
    for (int dim = 0; dim < from.ndims; ++dim) {
        require(std::count(permutation, permutation + from.ndims, dim) == 1,
                "it is no permutation");
    }
    for (int dim = 0; dim < from.ndims; ++dim) {
        to.dims[permutation[dim]] = from.dims[dim];
        to.padded[permutation[dim]] = from.padded[dim];
        to.strides[permutation[dim]] = from.strides[dim];
    }
    for (int i = 0; i < from.blocks; ++i) to.block_dims[i] = permutation[from.block_dims[i]];
    return to;
}

// Matches runs of dimensions that have equal volumes, from the last on. A run of several must be
// without gaps and padding, and only its last dimension may have blocks.
Descriptor reshaped(const Descriptor& from, const Dims& shape) {
    Descriptor to = any(from.type, shape);
    require(!to.has_run_time_values() &&
                Layout::dense(shape).elements() == Layout::dense(from.shape()).elements(),
            "a reshape keeps the number of elements");
    if (from.is_any()) return to;
    if (from.is_empty()) return or_dense(to);
    to.kind = dnnl_blocked;
    to.offset = from.offset;
    to.blocks = from.blocks;
    std::ranges::copy(from.block_sizes, to.block_sizes);

    int source = from.ndims;
    const auto next_source = [&] {
        do --source;
        while (source >= 0 && from.padded[source] == 1);
        return source;
    };
    dnnl_dim_t stride = 1;
    for (int i = 0; i < from.blocks; ++i) stride *= from.block_sizes[i];
    int target = to.ndims - 1;
    while (next_source() >= 0) {
        for (; target >= 0 && shape[target] == 1 && from.dims[source] != 1; --target)
            to.strides[target] = stride;
        const dnnl_dim_t block = from.block(source);
        require(target >= 0, "a reshape drops padding");
        if (shape[target] == from.dims[source]) {
            to.padded[target] = from.padded[source];
        } else {
            require(from.padded[source] == from.dims[source] && shape[target] % block == 0,
                    "a reshape cuts a block");
        }
        for (int i = 0; i < from.blocks; ++i) {
            if (from.block_dims[i] == source) to.block_dims[i] = target;
        }
        const dnnl_dim_t unit = from.strides[source];
        dnnl_dim_t taken = from.padded[source] / block;
        dnnl_dim_t given = to.padded[target] / block;
        to.strides[target--] = unit;
        while (taken != given) {
            if (given < taken) {
                to.strides[target] = unit * given;
                given *= shape[target--];
            } else {
                next_source();
                require(from.block(source) == 1 && from.strides[source] == unit * taken,
                        "a reshape joins dimensions that are apart in memory");
                taken *= from.dims[source];
            }
        }
        stride = unit * given;
    }
    for (; target >= 0; --target) to.strides[target] = stride;
    return to;
}

}  // namespace

std::optional<Tensor> regrouped(const Tensor& tensor, const Grouping& grouping) {
    const Layout& layout = tensor.layout;
    Dims shape;
    std::vector<std::vector<Layout::Piece>> pieces;
    for (const Dims& group : grouping) {
        shape.push_back(1);
        pieces.emplace_back();
        for (const std::int64_t member : group) {
            const int dim = static_cast<int>(member);
            if (!pieces.back().empty() && layout.padded_size(dim) > layout.size(dim) &&
                layout.elements() > 0)
                return std::nullopt;
            shape.back() *= layout.size(dim);
            for (const Layout::Piece& piece : layout.pieces(dim)) pieces.back().push_back(piece);
        }
    }
    if (layout.elements() == 0) return Tensor::dense(tensor.type, shape);
    return Tensor{tensor.type, Layout::from_pieces(shape, pieces, layout.offset())};
}

extern "C" {

dnnl_status_t dnnl_memory_desc_create_submemory(dnnl_memory_desc_t* result,
                                                const Descriptor* parent, const dnnl_dims_t dims,
                                                const dnnl_dims_t offsets) {
    return guarded([&] { hand_out(result, submemory(at(parent), &at(dims), &at(offsets))); });
}

dnnl_status_t dnnl_memory_desc_reshape(dnnl_memory_desc_t* result, const Descriptor* desc,
                                       int ndims, const dnnl_dims_t dims) {
    return guarded([&] {
        require(ndims > 0 && ndims <= DNNL_MAX_NDIMS, "a tensor has 1 to 12 dimensions");
        hand_out(result, reshaped(viewable(desc), Dims(&at(dims), dims + ndims)));
    });
}

dnnl_status_t dnnl_memory_desc_permute_axes(dnnl_memory_desc_t* result, const Descriptor* desc,
                                            const int* permutation) {
    return guarded([&] { hand_out(result, permuted(viewable(desc), &at(permutation))); });
}

}  // extern "C"

}  // namespace lanewise::adapter
