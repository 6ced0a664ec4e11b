// The primitives that map or move elements.

#include <algorithm>

#include "call.hpp"

namespace lanewise::test {
namespace {

Tensor draw_tensor(Case& test, Type type) {
    return {draw_dims(test, test.pick({1, 2, 3, 4, 4, 4, 5})), type, draw_format(test)};
}

// Any tag at all, with sizes that fill some of its blocks and not others.
Tensor draw_tagged(Case& test) {
    Tensor tensor;
    while (tensor.dims.empty()) {
        tensor.tag = static_cast<dnnl_format_tag_t>(test.between(dnnl_a, dnnl_format_tag_last - 1));
        tensor.dims.resize(rank_of(tensor.tag));
    }
    for (int dim = 0; dim < tensor.rank(); ++dim) {
        tensor.dims[dim] =
            dim < 2 ? test.between(1, 20) : test.between(1, tensor.rank() > 6 ? 2 : 3);
    }
    return tensor;
}

}  // namespace

void eltwise(Case& test) {
    const bool uses_dst = test.chance(0.2);
    const auto kind = static_cast<dnnl_alg_kind_t>(
        uses_dst
            ? test.between(dnnl_eltwise_relu_use_dst_for_bwd, dnnl_eltwise_clip_v2_use_dst_for_bwd)
            : test.between(dnnl_eltwise_relu, dnnl_eltwise_hardswish));
    const bool is_plain = kind == dnnl_eltwise_relu || kind == dnnl_eltwise_linear;
    const Tensor src = draw_tensor(test, is_plain                     ? draw_type(test)
                                         : kind == dnnl_eltwise_round ? dnnl_f32
                                                                      : draw_float_type(test));
    // The grid meets the points at which a function bends or jumps.
    test.use_grid(test.chance(0.5));
    test.tolerance.exact &= is_plain;
    const float alpha = is_plain && test.chance(0.3) ? 0 : test.pick({0.25F, 0.5F, 1.0F});
    const float beta = kind == dnnl_eltwise_pow ? test.pick({-1.0F, 0.0F, 0.5F, 1.0F, 1.7F, 2.0F})
                                                : test.pick({1.0F, 2.0F});
    const bool needs_positive = kind == dnnl_eltwise_sqrt || kind == dnnl_eltwise_log ||
                                kind == dnnl_eltwise_pow ||
                                kind == dnnl_eltwise_sqrt_use_dst_for_bwd;
    const Range range{needs_positive ? 0.25 : -5, 5};
    const bool trains = !is_integer(src.type) && kind != dnnl_eltwise_round && test.chance(0.7);
    test.note(fmt::format("{}({},{})", dnnl_alg_kind2str(kind), alpha, beta));

    Call forward(test, "forward");
    const Borrowed from = forward.reads(DNNL_ARG_SRC, src, range);
    const Borrowed to = test.chance(0.2) ? forward.overwrites(DNNL_ARG_DST, DNNL_ARG_SRC)
                                         : forward.writes(DNNL_ARG_DST, or_any(test, src));
    if (!trains) forward.draw_post_ops(src);
    if (!forward.run(dnnl_eltwise_forward_primitive_desc_create,
                     trains ? dnnl_forward_training : dnnl_forward_inference, kind, from, to, alpha,
                     beta) ||
        !trains) {
        return;
    }
    // Each side's own dst could be a step apart. These values are in the range of every function.
    Call backward(test, "backward");
    const Borrowed data = uses_dst ? backward.reads(DNNL_ARG_DST, src, Range{0.125, 1})
                                   : backward.reads(DNNL_ARG_SRC, src, range);
    const Borrowed diff_src = backward.writes(DNNL_ARG_DIFF_SRC, or_any(test, src));
    backward.run(dnnl_eltwise_backward_primitive_desc_create, kind, diff_src,
                 backward.reads(DNNL_ARG_DIFF_DST, src), data, alpha, beta,
                 backward.follow(forward));
}

void binary(Case& test) {
    const auto kind =
        static_cast<dnnl_alg_kind_t>(test.between(dnnl_binary_add, dnnl_binary_select));
    test.use_grid(kind >= dnnl_binary_ge || test.chance(0.5));
    test.tolerance.exact &= kind != dnnl_binary_div;
    test.note(dnnl_alg_kind2str(kind));
    const Tensor dst = draw_tensor(test, draw_type(test));
    Tensor left = dst.of(test.chance(0.8) ? dst.type : draw_type(test));
    Tensor right{draw_broadcast(test, dst.dims), test.chance(0.7) ? dst.type : draw_type(test)};
    if (right.dims == dst.dims) {
        right.format = test.chance(0.8) ? dst.format : draw_format(test);
        if (kind != dnnl_binary_select && test.chance(0.3))
            left = {draw_broadcast(test, dst.dims), left.type};
    }

    Call call(test, "binary");
    const Borrowed first = call.reads(DNNL_ARG_SRC_0, left);
    const Borrowed second =
        call.reads(DNNL_ARG_SRC_1, right, kind == dnnl_binary_div ? Range{1, 3} : Range{});
    const bool in_place = left.dims == dst.dims && left.type == dst.type && test.chance(0.2);
    const Borrowed to = in_place ? call.overwrites(DNNL_ARG_DST, DNNL_ARG_SRC_0)
                                 : call.writes(DNNL_ARG_DST, or_any(test, dst));
    const Borrowed condition = kind == dnnl_binary_select
                                   ? call.reads(DNNL_ARG_SRC_2, dst.of(dnnl_s8), Range{0, 1})
                                   : nullptr;
    if (test.chance(0.2)) call.scale(DNNL_ARG_SRC_0, left, 0);
    if (test.chance(0.2)) call.scale(DNNL_ARG_SRC_1, right, 0);
    call.draw_post_ops(dst);
    call.run(dnnl_binary_primitive_desc_create_v2, kind, first, second, condition, to);
}

void prelu(Case& test) {
    const Tensor src = draw_tensor(test, draw_float_type(test));
    test.use_grid(src.type != dnnl_f32 || test.chance(0.5));
    const Tensor weights{draw_broadcast(test, src.dims), src.type,
                         test.pick({Format::any, Format::plain})};
    // oneDNN's gradient skips elements of blocked layouts, and does nothing at all for slopes that
    // vary along the channels and the next dimension alone.
    if (src.format == Format::blocked8 || src.format == Format::blocked16) test.simplify();
    const bool trains =
        src.rank() < 4 || weights.dims[2] == 1 || weights.elements() != src.dims[1] * src.dims[2];
    Call forward(test, "forward");
    const Borrowed from = forward.reads(DNNL_ARG_SRC, src);
    const Borrowed slopes = forward.reads(DNNL_ARG_WEIGHTS, weights);
    if (!forward.run(dnnl_prelu_forward_primitive_desc_create, dnnl_forward_training, from, slopes,
                     forward.writes(DNNL_ARG_DST, or_any(test, src))) ||
        !trains) {
        return;
    }
    Call backward(test, "backward");
    backward.run(dnnl_prelu_backward_primitive_desc_create, backward.reads(DNNL_ARG_SRC, src),
                 backward.reads(DNNL_ARG_WEIGHTS, weights), backward.writes(DNNL_ARG_DIFF_SRC, src),
                 backward.writes(DNNL_ARG_DIFF_WEIGHTS, weights),
                 backward.reads(DNNL_ARG_DIFF_DST, src), backward.follow(forward));
}

void reorder(Case& test) {
    const auto draw_any_type = [&] {
        return test.chance(0.15) ? test.pick({dnnl_s32, dnnl_f8_e4m3, dnnl_f8_e5m2})
                                 : draw_type(test);
    };
    const auto draw_any_format = [&] {
        return static_cast<Format>(test.between(1, static_cast<Index>(Format::view)));
    };
    const bool is_tagged = test.chance(0.5);
    Tensor src = is_tagged
                     ? draw_tagged(test)
                     : Tensor{draw_dims(test, test.between(1, 6)), dnnl_f32, draw_any_format()};
    Tensor dst = src.in(draw_any_format());
    if (test.chance(0.5)) std::swap(src, dst);
    src.type = draw_any_type();
    dst.type = test.chance(0.4) ? src.type : draw_any_type();
    const bool quantizes = test.chance(0.4);
    test.use_grid(quantizes || test.chance(0.3));
    test.tolerance.exact = true;
    const bool to_f8 = dst.type == dnnl_f8_e4m3 || dst.type == dnnl_f8_e5m2;
    if (to_f8) test.simplify();  // oneDNN rounds twice on its way there.

    Call call(test, "reorder");
    const bool at_run_time = !is_tagged && !quantizes && test.chance(0.1);
    if (at_run_time) std::tie(src, dst) = std::pair(src.in(Format::plain), dst.in(Format::gapped));
    const bool may_saturate = !quantizes && is_integer(dst.type);
    Borrowed from = call.reads(DNNL_ARG_FROM, src, may_saturate ? Range{-300, 300} : Range{-9, 9});
    if (at_run_time) from = call.at_run_time(1);
    Borrowed to = call.writes(DNNL_ARG_TO, dst);
    if (at_run_time) to = call.at_run_time(1);
    if (quantizes) {
        const int mask = test.pick({0, 1, src.rank() > 1 ? 2 : 0, src.rank() > 1 ? 3 : 1});
        // An f8 dst gets scales under which some of it overflows.
        const double unit = !to_f8 ? 1 : dst.type == dnnl_f8_e4m3 ? 0x1p-7 : 0x1p-14;
        call.scale(to_f8 ? DNNL_ARG_TO : test.pick({DNNL_ARG_FROM, DNNL_ARG_TO}), src, mask, unit);
        if (is_integer(src.type) && test.chance(0.4)) call.shift(DNNL_ARG_FROM, src, 0);
        if (is_integer(dst.type) && test.chance(0.4)) call.shift(DNNL_ARG_TO, dst, 0);
    }
    call.run([&](dnnl_primitive_desc_t* made, dnnl_engine_t cpu, dnnl_primitive_attr_t attributes) {
        return dnnl_reorder_primitive_desc_create(made, from, cpu, to, cpu, attributes);
    });
}

void concat(Case& test) {
    test.use_grid();
    Tensor dst = draw_tensor(test, draw_type(test));
    const auto axis = static_cast<int>(test.between(0, dst.rank() - 1));
    Call call(test, "concat");
    std::vector<Borrowed> parts;
    Tensor part = dst;
    dst.dims[axis] = 0;
    for (int number = 0, count = test.pick({1, 2, 2, 3, 5}); number < count; ++number) {
        part.dims[axis] = test.pick<Index>({test.between(number == 0 ? 1 : 0, 5), 8});
        if (test.chance(0.15)) part.format = draw_format(test);
        dst.dims[axis] += part.dims[axis];
        parts.push_back(call.reads(DNNL_ARG_MULTIPLE_SRC + number, part));
        if (test.chance(0.1)) call.scale(DNNL_ARG_MULTIPLE_SRC + number, part, 0);
    }
    if (test.chance(0.2)) dst.type = draw_type(test);
    call.run(dnnl_concat_primitive_desc_create, call.writes(DNNL_ARG_DST, or_any(test, dst)),
             static_cast<int>(parts.size()), axis, parts.data());
}

void sum(Case& test) {
    Tensor term = draw_tensor(test, draw_type(test));
    test.use_grid(term.type != dnnl_f32 || test.chance(0.5));
    const Tensor dst = term.of(test.pick({term.type, dnnl_f32}));
    Call call(test, "sum");
    std::vector<Borrowed> terms;
    std::vector<float> factors;
    for (int number = 0, count = test.pick({1, 2, 2, 3, 9, 40}); number < count; ++number) {
        terms.push_back(call.reads(DNNL_ARG_MULTIPLE_SRC + number, term));
        factors.push_back(test.pick({1.0F, 1.0F, 0.5F, -2.0F}));
        if (test.chance(0.1)) term.format = draw_format(test);
    }
    call.run(dnnl_sum_primitive_desc_create, call.writes(DNNL_ARG_DST, or_any(test, dst)),
             static_cast<int>(terms.size()), factors.data(), terms.data());
}

void shuffle(Case& test) {
    test.tolerance.exact = true;
    Tensor src = draw_tensor(test, draw_type(test));
    const auto axis = static_cast<int>(test.chance(0.6) ? std::min(1, src.rank() - 1)
                                                        : test.between(0, src.rank() - 1));
    const Index group = test.between(1, 4);
    src.dims[axis] = group * test.between(1, 6);
    test.note(fmt::format("axis={} group={}", axis, group));
    Call forward(test, "forward");
    const Borrowed from = forward.reads(DNNL_ARG_SRC, src);
    if (!forward.run(dnnl_shuffle_forward_primitive_desc_create, dnnl_forward_training, from,
                     forward.writes(DNNL_ARG_DST, or_any(test, src)), axis, group)) {
        return;
    }
    Call backward(test, "backward");
    backward.run(dnnl_shuffle_backward_primitive_desc_create,
                 backward.writes(DNNL_ARG_DIFF_SRC, src), backward.reads(DNNL_ARG_DIFF_DST, src),
                 axis, group, backward.follow(forward));
}

}  // namespace lanewise::test
