// Memory descriptors, the other handles, and the statuses of wrong arguments.

#include <fmt/ranges.h>

#include <algorithm>
#include <numeric>

#include "call.hpp"

namespace lanewise::test {
namespace {

void observe(Case& test, const std::string& name, Borrowed descriptor) {
    test.same(name + " type", query<Type>(descriptor, dnnl_query_data_type));
    test.same(name + " kind", query<dnnl_format_kind_t>(descriptor, dnnl_query_format_kind));
    test.same(name + " offset", Dims{query<Index>(descriptor, dnnl_query_submemory_offset_s64)});
    test.same(name + " size", static_cast<double>(dnnl_memory_desc_get_size(descriptor)));
    for (const auto& [label, what] : {std::pair(" dims", dnnl_query_dims),
                                      {" padded dims", dnnl_query_padded_dims},
                                      {" padded offsets", dnnl_query_padded_offsets},

                                      {" blocks", dnnl_query_inner_blks},
                                      {" blocked dims", dnnl_query_inner_idxs}}) {
        test.same(name + label, query_array(descriptor, what));
    }
    // Those that never move an address may be anything.
    const Dims padded = query_array(descriptor, dnnl_query_padded_dims);
    Dims strides = query_array(descriptor, dnnl_query_strides);
    for (std::size_t dim = 0; dim < strides.size(); ++dim) {
        if (padded[dim] == 1 || std::ranges::count(padded, 0) > 0) strides[dim] = 0;
    }
    test.same(name + " strides", strides);

    dnnl_memory_desc_t copy = nullptr;
    check(dnnl_memory_desc_clone(&copy, descriptor), "dnnl_memory_desc_clone");
    test.same(name + " equals its clone", dnnl_memory_desc_equal(own(copy).get(), descriptor));
    std::size_t size = 0;
    check(dnnl_memory_desc_get_blob(nullptr, &size, descriptor), "the size of a blob");
    std::vector<std::uint8_t> blob(size);
    check(dnnl_memory_desc_get_blob(blob.data(), &size, descriptor), "dnnl_memory_desc_get_blob");
    check(dnnl_memory_desc_create_with_blob(&copy, blob.data()), "a descriptor from a blob");
    test.same(name + " equals its blob", dnnl_memory_desc_equal(own(copy).get(), descriptor));
}

// Null if `create` fails.
template <class Create, class... Arguments>
Descriptor make(Case& test, const std::string& name, Create create, Arguments... arguments) {
    dnnl_memory_desc_t made = nullptr;
    if (!test.status(name, create(&made, arguments...))) return nullptr;
    observe(test, name, made);
    return own(made);
}

Type draw_stored_type(Case& test) {
    return test.pick({dnnl_f32, dnnl_f32, dnnl_bf16, dnnl_f16, dnnl_s32, dnnl_s8, dnnl_u8,
                      dnnl_f8_e4m3, dnnl_f64});
}

// Splits a dimension, merges two, or adds or drops one of size 1.
Dims draw_reshaped(Case& test, Dims dims) {
    const auto at = dims.begin() + test.between(0, std::ssize(dims) - 1);
    const Index factor = test.pick({1, 2, 4, 8});
    if (test.chance(0.5) && at + 1 != dims.end()) {
        at[1] *= at[0];
        dims.erase(at);
    } else if (*at % factor == 0 || test.chance(0.1)) {
        *at /= factor;
        dims.insert(at + test.between(0, 1), factor);
    }
    return dims;
}

void observe_attributes(Case& test, const std::string& name, const_dnnl_primitive_attr_t given) {
    dnnl_fpmath_mode_t math{};
    dnnl_accumulation_mode_t accumulation{};
    dnnl_scratchpad_mode_t scratchpad{};
    int to_integers = 0;
    int deterministic = 0;
    const_dnnl_post_ops_t steps = nullptr;
    check(dnnl_primitive_attr_get_fpmath_mode_v2(given, &math, &to_integers), "the math mode");
    check(dnnl_primitive_attr_get_accumulation_mode(given, &accumulation), "the accumulation");
    check(dnnl_primitive_attr_get_scratchpad_mode(given, &scratchpad), "the scratchpad mode");
    check(dnnl_primitive_attr_get_deterministic(given, &deterministic), "determinism");
    check(dnnl_primitive_attr_get_post_ops(given, &steps), "the post-ops");
    test.same(name, Dims{math, to_integers, accumulation, scratchpad, deterministic});
    for (int index = 0; index <= dnnl_post_ops_len(steps); ++index) {
        float alpha = 0;
        float beta = 0;
        int number = 0;
        Type type{};
        dnnl_alg_kind_t kind{};
        Borrowed operand = nullptr;
        const Dims statuses{dnnl_post_ops_get_kind(steps, index),
                            dnnl_post_ops_get_params_sum(steps, index, &alpha, &number, &type),
                            dnnl_post_ops_get_params_eltwise(steps, index, &kind, &alpha, &beta),
                            dnnl_post_ops_get_params_binary(steps, index, &kind, &operand),
                            kind,
                            type,
                            number};
        test.same(fmt::format("{} post-op {}", name, index), statuses);
        test.same(fmt::format("{} parameters {}", name, index), Values{alpha, beta});
        if (operand != nullptr) observe(test, fmt::format("{} operand {}", name, index), operand);
    }
}

template <class Enumeration>
void observe_names(Case& test, const char* name, const char* (*text_of)(Enumeration),
                   std::initializer_list<std::pair<int, int>> ranges) {
    for (const auto& [first, last] : ranges) {
        for (int value = first; value <= last; ++value) {
            test.same_text(fmt::format("{} {}", name, value),
                           text_of(static_cast<Enumeration>(value)));
        }
    }
}

void observe_memories(Case& test) {
    const Descriptor plain = Tensor{{2, 3}}.describe();
    dnnl_memory_t memory = nullptr;
    void* handle = nullptr;
    void* mapped = nullptr;
    dnnl_engine_t found = nullptr;
    check(dnnl_memory_create(&memory, plain.get(), engine(), DNNL_MEMORY_ALLOCATE), "allocating");
    check(dnnl_memory_get_data_handle(memory, &handle), "dnnl_memory_get_data_handle");
    check(dnnl_memory_map_data(memory, &mapped), "dnnl_memory_map_data");
    check(dnnl_memory_unmap_data(memory, mapped), "dnnl_memory_unmap_data");
    check(dnnl_memory_get_engine(memory, &found), "dnnl_memory_get_engine");
    test.same("allocated", Dims{reinterpret_cast<std::intptr_t>(handle) % 64, handle != nullptr,
                                mapped == handle, found == engine()});
    float own_data[6] = {};
    check(dnnl_memory_set_data_handle(memory, own_data), "dnnl_memory_set_data_handle");
    check(dnnl_memory_get_data_handle(memory, &handle), "dnnl_memory_get_data_handle");
    test.same("handle is replaced", handle == own_data);
    test.status("destroying memory", dnnl_memory_destroy(memory));
}

}  // namespace

// The seed is the tag.
void format_tag(Case& test) {
    const auto tag = static_cast<dnnl_format_tag_t>(test.seed());
    test.note(dnnl_fmt_tag2str(tag));
    test.same_text("name", dnnl_fmt_tag2str(tag));
    const int rank = rank_of(tag);
    test.same("rank", rank);
    for (const char* name : {"ragged", "whole", "small"}) {
        Dims dims(rank);
        for (int dim = 0; dim < rank; ++dim) {
            dims[dim] = name[0] == 's' || dim > 2 ? test.between(name[0] == 's' ? 1 : 2, 3)
                        : name[0] == 'w'          ? 384
                                                  : test.between(2, 150);
        }
        test.note(fmt::format("{}", dims));
        const Type type =
            name[0] == 'w' && rank <= 3 && test.chance(0.3) ? dnnl_s4 : draw_stored_type(test);
        make(test, name, dnnl_memory_desc_create_with_tag, rank, dims.data(), type, tag);
    }
}

void derived_descriptor(Case& test) {
    Tensor tensor{Dims(test.between(1, 5)), draw_stored_type(test),
                  static_cast<Format>(test.between(0, static_cast<Index>(Format::view)))};
    for (Index& size : tensor.dims)
        size = test.chance(0.02) ? 0 : test.pick({1, 1, 2, 3, 8, 12, 16, 32});
    const int rank = tensor.rank();
    test.note(tensor.to_string());
    const Descriptor given = tensor.describe();
    observe(test, "given", given.get());

    const auto other = static_cast<Format>(test.between(0, static_cast<Index>(Format::view)));
    test.note("beside " + tensor.in(other).to_string());
    test.same("equality", dnnl_memory_desc_equal(given.get(), tensor.in(other).describe().get()));

    Dims strides(rank);
    for (Index& stride : strides) stride = test.pick({1, 1, 2, 16, 40, 512, 2000, 100000});
    test.note(fmt::format("strides={}", strides));
    make(test, "strided", dnnl_memory_desc_create_with_strides, rank, tensor.dims.data(),
         tensor.type, test.chance(0.1) ? nullptr : strides.data());

    Dims part = tensor.dims;
    Dims offsets(rank);
    for (int dim = 0; dim < rank; ++dim) {
        if (test.chance(0.5)) continue;
        offsets[dim] = test.pick<Index>({0, 1, part[dim] / 2});
        part[dim] = test.pick<Index>({1, part[dim] / 2, part[dim] - offsets[dim]});
    }
    test.note(fmt::format("part={} at {}", part, offsets));
    // docs/onednn.md: sub-memory may not end inside a block.
    const Dims blocks = query_array(given.get(), dnnl_query_inner_blks);
    const bool cuts =
        !blocks.empty() && part[1] < blocks[0] && offsets[1] + part[1] < tensor.dims[1];
    if (tensor.format != Format::any && !cuts) {
        make(test, "sub-memory", dnnl_memory_desc_create_submemory, given.get(), part.data(),
             offsets.data());
    }

    const Dims reshaped = draw_reshaped(test, tensor.dims);
    test.note(fmt::format("reshaped={}", reshaped));
    // The adapter can also join a blocked dimension to the one before it.
    const bool joins_blocks = !blocks.empty() && reshaped[0] > tensor.dims[0];
    if (tensor.elements() > 0 && !joins_blocks) {
        make(test, "reshaped", dnnl_memory_desc_reshape, given.get(),
             static_cast<int>(reshaped.size()), reshaped.data());
    }

    std::vector<int> order(rank);
    std::iota(order.begin(), order.end(), 0);
    test.shuffle(order);
    if (test.chance(0.05)) order[0] = test.pick({-1, 0, rank});
    test.note(fmt::format("order={}", order));
    make(test, "permuted", dnnl_memory_desc_permute_axes, given.get(), order.data());
}

void handles(Case& test) {
    test.same("version", Dims{dnnl_version()->major, dnnl_version()->minor});
    test.same("engines", static_cast<double>(dnnl_engine_get_count(dnnl_cpu)));
    test.same("GPU engines", static_cast<double>(dnnl_engine_get_count(dnnl_gpu)));
    observe_names(test, "status", dnnl_status2str, {{dnnl_success, dnnl_invalid_data_type}});
    observe_names(test, "type", dnnl_dt2str, {{dnnl_data_type_undef, dnnl_f4_e2m1}});
    observe_names(test, "primitive", dnnl_prim_kind2str, {{0, dnnl_group_normalization}});
    observe_names(test, "algorithm", dnnl_alg_kind2str,
                  {{dnnl_convolution_direct, dnnl_convolution_auto},
                   {dnnl_eltwise_relu, dnnl_eltwise_hardswish},
                   {dnnl_binary_add, dnnl_binary_select}});
    for (const Type type : {dnnl_f16, dnnl_bf16, dnnl_f32, dnnl_s32, dnnl_u8, dnnl_f64, dnnl_s4}) {
        test.same(dnnl_dt2str(type), static_cast<double>(dnnl_data_type_size(type)));
    }
    observe_memories(test);

    const Dims late{DNNL_RUNTIME_DIM_VAL, 4};
    make(test, "run-time", dnnl_memory_desc_create_with_tag, 2, late.data(), dnnl_f32, dnnl_ab);
    make(test, "rank 0", dnnl_memory_desc_create_with_tag, 0, late.data(), dnnl_f32, dnnl_a);

    dnnl_primitive_attr_t attributes = nullptr;
    dnnl_post_ops_t steps = nullptr;
    const Descriptor matrix = Tensor{{4, 4}}.describe();
    check(dnnl_primitive_attr_create(&attributes), "dnnl_primitive_attr_create");
    observe_attributes(test, "default", attributes);
    check(dnnl_post_ops_create(&steps), "dnnl_post_ops_create");
    check(dnnl_post_ops_append_sum(steps, 0.5F, 0, dnnl_f32), "a sum");
    check(dnnl_post_ops_append_eltwise(steps, dnnl_eltwise_clip, -1, 3), "a clip");
    check(dnnl_post_ops_append_binary(steps, dnnl_binary_max, matrix.get()), "a maximum");
    check(dnnl_primitive_attr_set_post_ops(attributes, steps), "setting post-ops");
    dnnl_post_ops_destroy(steps);
    check(dnnl_primitive_attr_set_fpmath_mode(attributes, dnnl_fpmath_mode_bf16), "a mode");
    check(dnnl_primitive_attr_set_accumulation_mode(attributes, dnnl_accumulation_mode_relaxed),
          "a mode");
    check(dnnl_primitive_attr_set_deterministic(attributes, 1), "a mode");

    // Each handle keeps a copy of what it was made from.
    dnnl_primitive_desc_t described = nullptr;
    check(dnnl_matmul_primitive_desc_create(&described, engine(), matrix.get(), matrix.get(),
                                            nullptr, matrix.get(), attributes),
          "a matmul");
    dnnl_primitive_attr_destroy(attributes);
    dnnl_primitive_desc_t clone = nullptr;
    check(dnnl_primitive_desc_clone(&clone, described), "dnnl_primitive_desc_clone");
    dnnl_status_t next = dnnl_success;
    for (int i = 0; i < 99 && next == dnnl_success; ++i)
        next = dnnl_primitive_desc_next_impl(described);
    test.status("the last implementation", next);
    observe(test, "after the last", dnnl_primitive_desc_query_md(described, dnnl_query_dst_md, 0));
    dnnl_primitive_desc_destroy(described);
    dnnl_primitive_t primitive = nullptr;
    check(dnnl_primitive_create(&primitive, clone), "dnnl_primitive_create");
    dnnl_primitive_desc_destroy(clone);

    const_dnnl_primitive_desc_t kept = nullptr;
    const_dnnl_primitive_attr_t kept_attributes = nullptr;
    check(dnnl_primitive_get_primitive_desc(primitive, &kept), "a primitive's descriptor");
    check(dnnl_primitive_desc_get_attr(kept, &kept_attributes), "dnnl_primitive_desc_get_attr");
    observe_attributes(test, "kept", kept_attributes);
    observe(test, "no bias", dnnl_primitive_desc_query_md(kept, dnnl_query_weights_md, 1));
    observe(test, "no workspace", dnnl_primitive_desc_query_md(kept, dnnl_query_workspace_md, 0));
    observe(test, "no scratchpad", dnnl_primitive_desc_query_md(kept, dnnl_query_scratchpad_md, 0));
    test.same("inputs", dnnl_primitive_desc_query_s32(kept, dnnl_query_num_of_inputs_s32, 0));
    test.same("outputs", dnnl_primitive_desc_query_s32(kept, dnnl_query_num_of_outputs_s32, 0));

    Memory input(matrix.get());
    Memory output(matrix.get());
    const auto execute = [&](const char* name, std::vector<dnnl_exec_arg_t> arguments) {
        arguments.push_back({DNNL_ARG_SRC, input.get()});
        arguments.push_back({DNNL_ARG_DST, output.get()});
        arguments.push_back({DNNL_ARG_ATTR_MULTIPLE_POST_OP(2) | DNNL_ARG_SRC_1, input.get()});
        test.status(name,
                    dnnl_primitive_execute(primitive, stream(), static_cast<int>(arguments.size()),
                                           arguments.data()));
    };
    const dnnl_exec_arg_t weights{DNNL_ARG_WEIGHTS, input.get()};
    execute("all arguments", {weights});
    execute("a missing argument", {});
    execute("a null argument", {{DNNL_ARG_WEIGHTS, nullptr}});
    execute("a repeated argument", {weights, weights});
    execute("surplus arguments", {weights, {DNNL_ARG_MEAN, input.get()}, {DNNL_ARG_BIAS, nullptr}});
    dnnl_primitive_destroy(primitive);
}

void wrong_arguments(Case& test) {
    const Descriptor image = Tensor{{1, 4, 6, 6}}.describe();
    const Descriptor half = Tensor{{1, 4, 3, 3}}.describe();
    const Descriptor any = Tensor{{1, 4, 6, 6}, dnnl_f32, Format::any}.describe();
    const Descriptor filters = Tensor{{4, 4, 1, 1}}.describe();
    const Descriptor no_filters = Tensor{{4, 4, 0, 1}}.describe();
    const Borrowed x = image.get();
    const Dims ones{1, 1}, twos{2, 2}, zeros{0, 0}, negative{-1, -1};
    const Dims late{DNNL_RUNTIME_DIM_VAL, 4, 6, 6};
    const auto inference = dnnl_forward_inference;

    const auto described = [&](const char* name, auto create, auto... arguments) {
        dnnl_memory_desc_t made = nullptr;
        test.status(name, create(&made, arguments...));
        return own(made);
    };
    const auto with_tag = dnnl_memory_desc_create_with_tag;
    described("negative size", with_tag, 2, negative.data(), dnnl_f32, dnnl_ab);
    described("rank 13", with_tag, 13, Dims(13, 1).data(), dnnl_f32, dnnl_format_tag_any);
    described("tag of another rank", with_tag, 2, twos.data(), dnnl_f32, dnnl_abc);
    described("no type", with_tag, 2, twos.data(), dnnl_data_type_undef, dnnl_ab);
    described("no such tag", with_tag, 2, twos.data(), dnnl_f32, dnnl_format_tag_last);
    described("overflow", with_tag, 2, Dims(2, Index{1} << 40).data(), dnnl_f32, dnnl_ab);
    described("run-time any", with_tag, 4, late.data(), dnnl_f32, dnnl_format_tag_any);
    described("overlap", dnnl_memory_desc_create_with_strides, 2, twos.data(), dnnl_f32,
              ones.data());

    const Descriptor unsized = described("run-time", with_tag, 4, late.data(), dnnl_f32, dnnl_nchw);

    const auto create = [&](const char* name, auto function, auto... arguments) {
        dnnl_primitive_desc_t made = nullptr;
        test.status(name, function(&made, engine(), arguments..., nullptr));
        dnnl_primitive_desc_destroy(made);
    };
    const auto convolve = [&](const char* name, Borrowed src, Borrowed weights, Borrowed dst,
                              const Dims& strides, const Dims& left, const Dims& right) {
        create(name, dnnl_convolution_forward_primitive_desc_create, inference,
               dnnl_convolution_direct, src, weights, Borrowed{}, dst, strides.data(), zeros.data(),
               left.data(), right.data());
    };
    convolve("convolution", x, filters.get(), x, ones, zeros, zeros);
    convolve("null source", nullptr, filters.get(), x, ones, zeros, zeros);

    convolve("negative left padding", x, filters.get(), x, ones, negative, ones);
    convolve("negative right padding", x, filters.get(), half.get(), twos, zeros, negative);
    convolve("right padding of -stride", x, filters.get(), x, ones, ones, negative);
    convolve("wrong output size", x, filters.get(), half.get(), ones, zeros, zeros);
    convolve("empty weights", x, no_filters.get(), x, ones, zeros, negative);
    convolve("run-time convolution", unsized.get(), filters.get(), unsized.get(), ones, zeros,
             zeros);

    const auto map = dnnl_eltwise_forward_primitive_desc_create;
    create("eltwise of any", map, inference, dnnl_eltwise_relu, any.get(), x, 0.0F, 0.0F);
    create("foreign algorithm", map, inference, dnnl_pooling_max, x, x, 0.0F, 0.0F);
    create("forward as backward", map, dnnl_backward_data, dnnl_eltwise_relu, x, x, 0.0F, 0.0F);
    create("clip upside down", map, inference, dnnl_eltwise_clip, x, x, 1.0F, 0.0F);
    const auto pool = dnnl_pooling_forward_primitive_desc_create;
    create("pooling of any", pool, inference, dnnl_pooling_max, any.get(), half.get(), twos.data(),
           twos.data(), zeros.data(), zeros.data(), zeros.data());
    create("window in the padding", pool, inference, dnnl_pooling_avg_exclude_padding, half.get(),
           x, ones.data(), twos.data(), zeros.data(), twos.data(), twos.data());
    const auto exponentiate = dnnl_softmax_forward_primitive_desc_create;
    create("axis too large", exponentiate, inference, dnnl_softmax_accurate, x, x, 4);
    create("negative axis", exponentiate, inference, dnnl_softmax_accurate, x, x, -1);
    create("shuffle by 3", dnnl_shuffle_forward_primitive_desc_create, inference, x, x, 1, 3);
    create("3 groups of 4", dnnl_group_normalization_forward_primitive_desc_create, inference, x, x,
           3, 0.1F, 0U);
    create("unknown flags", dnnl_batch_normalization_forward_primitive_desc_create, inference, x, x,
           0.1F, 0x1000U);
    create("no broadcast", dnnl_binary_primitive_desc_create, dnnl_binary_add, x, half.get(), x);
    create("no reduction", dnnl_reduction_primitive_desc_create, dnnl_reduction_sum, x, half.get(),
           0.0F, 0.0F);
    create("other K", dnnl_matmul_primitive_desc_create, x, half.get(), Borrowed{}, x);
    create("concat of nothing", dnnl_concat_primitive_desc_create, x, 0, 1, &x);

    dnnl_primitive_desc_t made = nullptr;
    dnnl_memory_t memory = nullptr;
    dnnl_engine_t other = nullptr;
    dnnl_post_ops_t steps = nullptr;
    dnnl_primitive_attr_t attributes = nullptr;
    check(dnnl_post_ops_create(&steps), "dnnl_post_ops_create");
    check(dnnl_primitive_attr_create(&attributes), "dnnl_primitive_attr_create");
    float value = 0;
    const std::pair<const char*, dnnl_status_t> calls[] = {
        {"reorder to any",
         dnnl_reorder_primitive_desc_create(&made, x, engine(), any.get(), engine(), nullptr)},
        {"memory of any", dnnl_memory_create(&memory, any.get(), engine(), &value)},
        {"memory of run-time size", dnnl_memory_create(&memory, unsized.get(), engine(), &value)},
        {"memory without an engine", dnnl_memory_create(&memory, x, nullptr, &value)},
        {"second engine", dnnl_engine_create(&other, dnnl_cpu, 1)},
        {"GPU engine", dnnl_engine_create(&other, dnnl_gpu, 0)},
        {"nowhere to put an engine", dnnl_engine_create(nullptr, dnnl_cpu, 0)},
        {"primitive of null", dnnl_primitive_create(nullptr, nullptr)},
        {"executing null", dnnl_primitive_execute(nullptr, stream(), 0, nullptr)},
        {"waiting for null", dnnl_stream_wait(nullptr)},
        {"querying null", dnnl_memory_desc_query(nullptr, dnnl_query_dims, &value)},
        {"foreign query", dnnl_memory_desc_query(x, dnnl_query_alpha_f32, &value)},
        {"destroying no descriptor", dnnl_memory_desc_destroy(nullptr)},
        {"destroying no primitive", dnnl_primitive_destroy(nullptr)},
        {"destroying no primitive descriptor", dnnl_primitive_desc_destroy(nullptr)},
        {"foreign post-op", dnnl_post_ops_append_eltwise(steps, dnnl_binary_add, 0, 0)},
        {"foreign binary post-op", dnnl_post_ops_append_binary(steps, dnnl_eltwise_abs, x)},
        {"negative mask", dnnl_primitive_attr_set_scales_mask(attributes, DNNL_ARG_SRC, -1)},
        {"null post-ops", dnnl_primitive_attr_set_post_ops(attributes, nullptr)},
        {"negative cache", dnnl_set_primitive_cache_capacity(-1)},
        {"no such transposition",
         dnnl_sgemm('X', 'N', 1, 1, 1, 1, &value, 1, &value, 1, 0, &value, 1)},
        {"short rows", dnnl_sgemm('N', 'N', 2, 2, 2, 1, &value, 1, &value, 2, 0, &value, 2)},
        {"negative M", dnnl_sgemm('N', 'N', -1, 1, 1, 1, &value, 1, &value, 1, 0, &value, 1)},
        {"null A", dnnl_sgemm('N', 'N', 1, 1, 1, 1, nullptr, 1, &value, 1, 0, &value, 1)},
    };
    for (const auto& [name, status] : calls) test.status(name, status);

    // An attribute that means nothing to a primitive is refused, not ignored.
    check(dnnl_primitive_attr_set_zero_points_mask(attributes, DNNL_ARG_WEIGHTS, 0), "zero points");
    test.require("a foreign attribute", map(&made, engine(), inference, dnnl_eltwise_relu, x, x, 0,
                                            0, attributes) == dnnl_unimplemented);
    dnnl_post_ops_destroy(steps);
    dnnl_primitive_attr_destroy(attributes);
}

}  // namespace lanewise::test
