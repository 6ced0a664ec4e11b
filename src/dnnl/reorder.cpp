#include "lanewise/reorder.hpp"

#include <cstring>

#include "lanewise/concat.hpp"
#include "lanewise/elementwise.hpp"
#include "lanewise/shuffle.hpp"
#include "packing.hpp"

// What moves elements: reorder, concat, sum and shuffle.
namespace lanewise::adapter {
namespace {

Value unpacked(Builder& b, const Value& src, const Descriptor& desc) {
    const Packing& packing = packing_of(desc);
    const Value plain = b.temporary({f32, tensor_of(packing.plain).layout});
    b.bind(Role::src, src);
    b.bind(Role::dst, plain);
    b.run_instead([&packing](const Arguments& arguments) {
        packing.unpack(packing.plan.packed_at(arguments.src), static_cast<float*>(arguments.dst));
    });
    return plain;
}

void convert(Builder& b, const Value& src, const Value& dst, bool takes_post_ops) {
    b.run(Reorder{.src = b.bind(Role::src, src),
                  .dst = b.bind(Role::dst, dst),
                  .epilogue = takes_post_ops ? b.post_ops(dst) : Epilogue(),
                  .src_quantization = b.quantization(DNNL_ARG_SRC, dst.tensor.shape()),
                  .dst_quantization = b.quantization(DNNL_ARG_DST, dst.tensor.shape())});
}

void reorder(Builder& b, const Descriptor& src_desc, const Descriptor& dst_desc) {
    const Descriptor from = b.given(DNNL_ARG_SRC, &src_desc);
    const Descriptor to = b.given(DNNL_ARG_DST, &dst_desc);
    require(from.shape() == to.shape(), "src and dst differ in shape");
    Value src = b.input(DNNL_ARG_SRC, from);
    const Value dst = b.output(DNNL_ARG_DST, to);
    bool quantizes = false;
    for (const int arg : {DNNL_ARG_SRC, DNNL_ARG_DST})
        quantizes |= b.has(DNNL_ARG_ATTR_SCALES, arg) || b.has(DNNL_ARG_ATTR_ZERO_POINTS, arg);

    const bool copies = from.is_packed() && from == to && !quantizes;
    if (from.is_packed() && !copies) src = unpacked(b, src, from);
    if (!to.is_packed()) return convert(b, src, dst, true);

    const Packing& packing = packing_of(to);
    if (const Tensor plain = tensor_of(packing.plain);
        !copies && (quantizes || src.tensor != plain)) {
        const Value staged = b.temporary(plain);
        convert(b, src, staged, false);
        src = staged;
    }
    b.bind(Role::src, src);
    b.bind(Role::dst, dst);
    b.run_instead([&packing, copies, bytes = to.bytes()](const Arguments& arguments) {
        auto* memory = static_cast<std::byte*>(arguments.dst);
        if (copies) {
            std::memmove(memory, arguments.src, bytes);
        } else {
            packing.plan.pack_into(arguments.src, {memory, bytes}, arguments.executor);
        }
    });
}

// The sources of a concat or a sum, which agree in all dimensions but `axis`.
struct Sources {
    std::vector<Tensor> tensors;
    Value dst;

    Sources(Builder& b, int count, const Descriptor* const* descs, const Descriptor* dst_desc,
            int axis) {
        require(count > 0 && count <= DNNL_ARG_MULTIPLE_SRC && descs != nullptr,
                "there are 1 to 1024 sources");
        const Descriptor first = b.given(DNNL_ARG_MULTIPLE_SRC, descs[0]);
        require(axis < first.ndims, "there is no such axis");
        Dims shape = first.shape();
        std::vector<Value> values;
        for (int i = 0; i < count; ++i) {
            const int arg = DNNL_ARG_MULTIPLE_SRC + i;
            const Descriptor desc = b.given(arg, descs[i]);
            Dims own = desc.shape();
            if (axis >= 0 && desc.ndims == first.ndims)
                own[axis] = shape[axis] += i > 0 ? own[axis] : 0;
            require(own == shape, "the sources differ in shape");
            values.push_back(b.scaled(b.input(arg, desc), arg));
        }
        for (const Value& value : values) tensors.push_back(b.bind(Role::sources, value));
        const Descriptor desc =
            dst_desc != nullptr ? b.given(DNNL_ARG_DST, dst_desc) : any(first.type, shape);
        require(desc.shape() == shape, "dst does not fit the sources");
        dst = b.output(DNNL_ARG_DST, or_like(desc, first));
    }
};

// oneDNN gives the size of the groups, and Shuffle takes their number.
void shuffle(Builder& b, const Value& src, const Value& dst, int axis, dnnl_dim_t group_size,
             bool inverse) {
    require(axis >= 0 && axis < src.tensor.rank(), "there is no such axis");
    const dnnl_dim_t size = src.tensor.size(axis);
    require(group_size > 0 && group_size <= size && size % group_size == 0,
            "the groups do not divide the axis");
    b.set(dnnl_query_axis_s32, axis);
    b.set(dnnl_query_group_size_s64, group_size);
    b.run(Shuffle{.src = b.bind(Role::src, src),
                  .dst = b.bind(Role::dst, dst),
                  .groups = inverse ? group_size : size / group_size,
                  .axis = axis});
}

}  // namespace

extern "C" {

dnnl_status_t dnnl_reorder_primitive_desc_create(dnnl_primitive_desc_t* result,
                                                 const Descriptor* src, dnnl_engine_t src_engine,
                                                 const Descriptor* dst, dnnl_engine_t dst_engine,
                                                 const_dnnl_primitive_attr_t attributes) {
    return create(result, src_engine, dnnl_reorder, attributes, [&](Builder& b) {
        require(dst_engine != nullptr, "the engine is null");
        b.with_run_time_dims(
            [from = at(src), to = at(dst)](Builder& again) { reorder(again, from, to); });
    });
}

dnnl_status_t dnnl_concat_primitive_desc_create(dnnl_primitive_desc_t* result, dnnl_engine_t engine,
                                                const Descriptor* dst, int count, int axis,
                                                const Descriptor* const* descs,
                                                const_dnnl_primitive_attr_t attributes) {
    return create(result, engine, dnnl_concat, attributes, [&](Builder& b) {
        require(axis >= 0, "there is no such axis");
        const Sources sources(b, count, descs, dst, axis);
        b.run(Concat{
            .sources = sources.tensors, .axis = axis, .dst = b.bind(Role::dst, sources.dst)});
    });
}

dnnl_status_t dnnl_sum_primitive_desc_create(dnnl_primitive_desc_t* result, dnnl_engine_t engine,
                                             const Descriptor* dst, int count, const float* scales,
                                             const Descriptor* const* descs,
                                             const_dnnl_primitive_attr_t attributes) {
    return create(result, engine, dnnl_sum, attributes, [&](Builder& b) {
        const Sources sources(b, count, descs, dst, -1);
        b.run(Sum{.sources = sources.tensors,
                  .scales = std::vector<float>(&at(scales), scales + count),
                  .dst = b.bind(Role::dst, sources.dst)});
    });
}

dnnl_status_t dnnl_shuffle_forward_primitive_desc_create(
    dnnl_primitive_desc_t* result, dnnl_engine_t engine, dnnl_prop_kind_t propagation,
    const Descriptor* src, const Descriptor* dst, int axis, dnnl_dim_t group_size,
    const_dnnl_primitive_attr_t attributes) {
    return create(result, engine, dnnl_shuffle, attributes, [&](Builder& b) {
        b.forward(propagation);
        const Mapping tensors = declare_mapping(b, src, dst);
        shuffle(b, tensors.src, tensors.dst, axis, group_size, false);
    });
}

dnnl_status_t dnnl_shuffle_backward_primitive_desc_create(
    dnnl_primitive_desc_t* result, dnnl_engine_t engine, const Descriptor* diff_src,
    const Descriptor* diff_dst, int axis, dnnl_dim_t group_size, const_dnnl_primitive_desc_t hint,
    const_dnnl_primitive_attr_t attributes) {
    return create(result, engine, dnnl_shuffle, attributes, [&](Builder& b) {
        b.set(dnnl_query_prop_kind, dnnl_backward_data);
        const Gradient gradient =
            declare_gradient(b, diff_src, diff_dst, hinted(hint, DNNL_ARG_DST));
        shuffle(b, gradient.dst, gradient.src, axis, group_size, true);
    });
}

}  // extern "C"

}  // namespace lanewise::adapter
