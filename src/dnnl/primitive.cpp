#include "primitive.hpp"

#include <oneapi/dnnl/dnnl_debug.h>

#include <algorithm>
#include <cstring>

#include "memory.hpp"

// Primitive descriptors and their queries. Execution is in execute.cpp.
namespace lanewise::adapter {
namespace {

// Queries number the tensors of a kind. Each place lists the arguments that may hold it.
struct Place {
    dnnl_query_t query;
    int index;
    std::array<int, 4> args;
};

// A normalisation has one descriptor for its scale and shift, and one for its statistics.
constexpr Place places[] = {
    {dnnl_query_src_md, 0, {DNNL_ARG_SRC}},
    {dnnl_query_src_md, 1, {DNNL_ARG_VARIANCE, DNNL_ARG_SRC_1}},
    {dnnl_query_src_md, 2, {DNNL_ARG_VARIANCE, DNNL_ARG_SRC_2}},
    {dnnl_query_weights_md,
     0,
     {DNNL_ARG_WEIGHTS, DNNL_ARG_SCALE, DNNL_ARG_SHIFT, DNNL_ARG_DIFF_SHIFT}},
    {dnnl_query_weights_md, 1, {DNNL_ARG_BIAS, DNNL_ARG_SCALE, DNNL_ARG_SHIFT}},
    {dnnl_query_dst_md, 0, {DNNL_ARG_DST}},
    {dnnl_query_dst_md, 1, {DNNL_ARG_VARIANCE}},
    {dnnl_query_dst_md, 2, {DNNL_ARG_VARIANCE}},
    {dnnl_query_diff_src_md, 0, {DNNL_ARG_DIFF_SRC}},
    {dnnl_query_diff_src_md, 1, {DNNL_ARG_DIFF_SRC_1}},
    {dnnl_query_diff_weights_md,
     0,
     {DNNL_ARG_DIFF_WEIGHTS, DNNL_ARG_DIFF_SCALE, DNNL_ARG_DIFF_SHIFT}},
    {dnnl_query_diff_weights_md, 1, {DNNL_ARG_DIFF_BIAS, DNNL_ARG_DIFF_SCALE, DNNL_ARG_DIFF_SHIFT}},
    {dnnl_query_diff_dst_md, 0, {DNNL_ARG_DIFF_DST}},
    {dnnl_query_workspace_md, 0, {DNNL_ARG_WORKSPACE}},
    {dnnl_query_scratchpad_md, 0, {DNNL_ARG_SCRATCHPAD}},
};

const Descriptor& numbered(const Primitive& primitive, dnnl_query_t what, int index) {
    if (what == dnnl_query_exec_arg_md) return primitive.desc(index);
    if (what == dnnl_query_src_md && (primitive.kind == dnnl_concat || primitive.kind == dnnl_sum))
        return index < 0 ? zero_descriptor : primitive.desc(DNNL_ARG_MULTIPLE_SRC + index);
    if (what == dnnl_query_src_md && primitive.kind == dnnl_batch_normalization && index == 3)
        return primitive.desc(DNNL_ARG_SRC_1);
    for (const Place& place : places) {
        if (place.query != what || place.index != index) continue;
        for (const int arg : place.args) {
            const Slot* slot = primitive.find(arg);
            if (arg == DNNL_ARG_SRC_1 && primitive.kind != dnnl_binary) continue;
            const bool is_parameter = arg == DNNL_ARG_SCALE || arg == DNNL_ARG_SHIFT;
            if (is_parameter && index == 1 && primitive.find(DNNL_ARG_DST) == nullptr) continue;
            if (arg == DNNL_ARG_VARIANCE) {
                const auto kind =
                    what == dnnl_query_src_md ? Slot::Kind::input : Slot::Kind::output;
                if (slot != nullptr && slot->kind != kind) continue;
            }
            if (!primitive.desc(arg).is_zero()) return primitive.desc(arg);
        }
    }
    return zero_descriptor;
}

bool asks_for_descriptor(dnnl_query_t what) {
    return (what > dnnl_query_some_md && what <= dnnl_query_scratchpad_md) ||
           what == dnnl_query_exec_arg_md;
}

// Scales and zero points do not count.
int count_of(const Primitive& primitive, Slot::Kind kind) {
    return static_cast<int>(std::ranges::count_if(primitive.slots, [&](const Slot& slot) {
        return slot.kind == kind &&
               (slot.arg & (DNNL_ARG_ATTR_SCALES | DNNL_ARG_ATTR_ZERO_POINTS)) == 0;
    }));
}

const char* label_of(int arg) {
    switch (arg) {
        case DNNL_ARG_SRC:
        case DNNL_ARG_SRC_1: return "src";
        case DNNL_ARG_WEIGHTS: return "wei";
        case DNNL_ARG_BIAS: return "bia";
        case DNNL_ARG_DST: return "dst";
        case DNNL_ARG_DIFF_SRC: return "diff_src";
        case DNNL_ARG_DIFF_WEIGHTS: return "diff_wei";
        case DNNL_ARG_DIFF_DST: return "diff_dst";
        default: return arg / DNNL_ARG_MULTIPLE_SRC == 1 ? "src" : nullptr;
    }
}

}  // namespace

const Slot* Primitive::find(int arg) const {
    const auto found = std::ranges::find(slots, arg, &Slot::arg);
    return arg == DNNL_ARG_UNDEF || found == slots.end() ? nullptr : &*found;
}

const Descriptor& Primitive::desc(int arg) const {
    if (arg == DNNL_ARG_SCRATCHPAD) return scratchpad;
    const Slot* slot = find(arg);
    return slot != nullptr ? slot->desc : zero_descriptor;
}

const Property* Primitive::property(dnnl_query_t what) const {
    for (const auto& [query, value] : properties) {
        if (query == what) return &value;
    }
    return nullptr;
}

std::string Primitive::to_string() const {
    const auto enumerated = [&](dnnl_query_t what) {
        return property(what) != nullptr ? std::get<int>(*property(what)) : 0;
    };
    std::string tensors;
    std::string shapes;
    for (const Slot& slot : slots) {
        const char* label = label_of(slot.arg);
        if (label == nullptr) continue;
        tensors.append(tensors.empty() ? "" : " ").append(label).append(":");
        tensors += slot.desc.to_string();
        for (int dim = 0; dim < slot.desc.ndims; ++dim) {
            if (!shapes.empty()) shapes += dim == 0 ? ':' : 'x';
            const dnnl_dim_t size = slot.desc.dims[dim];
            shapes += size == DNNL_RUNTIME_DIM_VAL ? "*" : std::to_string(size);
        }
    }
    std::string steps;
    for (const PostOp& post_op : attributes.post_ops.list) {
        steps += steps.empty() ? "attr-post-ops:" : "+";
        steps += post_op.algorithm == dnnl_alg_kind_undef ? dnnl_prim_kind2str(post_op.kind)
                                                          : dnnl_alg_kind2str(post_op.algorithm);
    }
    return std::string(dnnl_prim_kind2str(kind)) + "," + implementation + "," +
           dnnl_prop_kind2str(static_cast<dnnl_prop_kind_t>(enumerated(dnnl_query_prop_kind))) +
           "," + tensors + "," + steps + ",alg:" +
           dnnl_alg_kind2str(static_cast<dnnl_alg_kind_t>(enumerated(dnnl_query_alg_kind))) + "," +
           shapes;
}

extern "C" {

dnnl_status_t dnnl_primitive_desc_query(const_dnnl_primitive_desc_t desc, dnnl_query_t what,
                                        int index, void* result) {
    if (desc == nullptr || result == nullptr) return dnnl_invalid_arguments;
    const Primitive& primitive = *desc->shared;
    const auto answer = [&](const auto& value) {
        if constexpr (requires { value.data(); }) {
            *static_cast<const void**>(result) = value.data();
        } else {
            std::memcpy(result, &value, sizeof(value));
        }
        return dnnl_success;
    };
    if (asks_for_descriptor(what)) return answer(&numbered(primitive, what, index));
    switch (what) {
        case dnnl_query_reorder_src_engine:
        case dnnl_query_reorder_dst_engine:
            return primitive.kind == dnnl_reorder ? answer(cpu_engine()) : dnnl_unimplemented;
        case dnnl_query_engine:
        case dnnl_query_scratchpad_engine: return answer(cpu_engine());
        case dnnl_query_primitive_kind: return answer(primitive.kind);
        case dnnl_query_num_of_inputs_s32: return answer(count_of(primitive, Slot::Kind::input));
        case dnnl_query_num_of_outputs_s32: return answer(count_of(primitive, Slot::Kind::output));
        case dnnl_query_memory_consumption_s64:
            return answer(primitive.threads > 0 ? 0 : primitive.temporary_bytes);
        case dnnl_query_impl_info_str: return answer(primitive.implementation);
        case dnnl_query_cache_blob_id_size_s64: return answer(std::int64_t{0});
        case dnnl_query_cache_blob_id: return answer(static_cast<const void*>(nullptr));
        default:
            const Property* property = primitive.property(what);
            return property != nullptr ? std::visit(answer, *property) : dnnl_unimplemented;
    }
}

const Descriptor* dnnl_primitive_desc_query_md(const_dnnl_primitive_desc_t desc, dnnl_query_t what,
                                               int index) {
    if (desc == nullptr || !asks_for_descriptor(what)) return nullptr;
    return &numbered(*desc->shared, what, index);
}

int dnnl_primitive_desc_query_s32(const_dnnl_primitive_desc_t desc, dnnl_query_t what, int index) {
    int result = 0;
    if (what == dnnl_query_num_of_inputs_s32 || what == dnnl_query_num_of_outputs_s32 ||
        what == dnnl_query_axis_s32)
        dnnl_primitive_desc_query(desc, what, index, &result);
    return result;
}

dnnl_status_t dnnl_primitive_desc_next_impl(dnnl_primitive_desc_t desc) {
    return desc == nullptr ? dnnl_invalid_arguments : dnnl_last_impl_reached;
}

dnnl_status_t dnnl_primitive_desc_clone(dnnl_primitive_desc_t* result,
                                        const_dnnl_primitive_desc_t desc) {
    return guarded([&] { hand_out(result, at(desc)); });
}

dnnl_status_t dnnl_primitive_desc_get_attr(const_dnnl_primitive_desc_t desc,
                                           const_dnnl_primitive_attr_t* attributes) {
    return guarded([&] { at(attributes) = &at(desc).shared->attributes; });
}

dnnl_status_t dnnl_primitive_desc_destroy(dnnl_primitive_desc_t desc) {
    delete desc;
    return dnnl_success;
}

dnnl_status_t dnnl_primitive_create(dnnl_primitive_t* result, const_dnnl_primitive_desc_t desc) {
    return guarded([&] { hand_out(result, dnnl_primitive{at(desc)}); });
}

dnnl_status_t dnnl_primitive_get_primitive_desc(const_dnnl_primitive_t primitive,
                                                const_dnnl_primitive_desc_t* desc) {
    return guarded([&] { at(desc) = &at(primitive).desc; });
}

dnnl_status_t dnnl_primitive_destroy(dnnl_primitive_t primitive) {
    delete primitive;
    return dnnl_success;
}

}  // extern "C"

}  // namespace lanewise::adapter
