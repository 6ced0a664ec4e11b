// Softmax, windows, reductions and normalisations.

#include <fmt/ranges.h>

#include <algorithm>

#include "call.hpp"

namespace lanewise::test {
namespace {

Tensor draw_image(Case& test, Type type) {
    return {draw_dims(test, test.pick({3, 4, 4, 4, 5})), type, draw_format(test)};
}

dnnl_prop_kind_t kind_of(bool trains) {
    return trains ? dnnl_forward_training : dnnl_forward_inference;
}

// What the three normalisations share.
struct Normalization {
    Normalization(Case& drawn, Tensor of, const Dims& statistics_dims, Index parameter_count)
        : test(drawn),
          src(std::move(of)),
          statistics{statistics_dims},
          parameters{{parameter_count}},
          trains(test.chance(0.6)) {
        for (const unsigned flag : {dnnl_use_scale, dnnl_use_shift})
            flags |= test.chance(0.6) ? flag : 0;
        if (test.chance(0.25)) flags |= dnnl_use_global_stats;
    }

    bool has(unsigned flag) const { return (flags & flag) != 0; }

    void read_statistics(Call& call) const {
        if (!has(dnnl_rms_norm)) call.reads(DNNL_ARG_MEAN, statistics, Range{-0.25, 0.25});
        call.reads(DNNL_ARG_VARIANCE, statistics, Range{0.5, 2});
    }

    // Returns src and dst.
    std::pair<Borrowed, Borrowed> pass_forward(Call& call, const Tensor& dst) const {
        test.note(fmt::format("flags={:#x} training={}", flags, trains));
        const Borrowed from = call.reads(DNNL_ARG_SRC, src, range);
        const Borrowed to = dst.type == src.type && test.chance(0.15)
                                ? call.overwrites(DNNL_ARG_DST, DNNL_ARG_SRC)
                                : call.writes(DNNL_ARG_DST, or_any(test, dst));
        if (has(dnnl_use_scale)) call.reads(DNNL_ARG_SCALE, parameters);
        if (has(dnnl_use_shift)) call.reads(DNNL_ARG_SHIFT, parameters);

        if (has(dnnl_use_global_stats)) {
            read_statistics(call);
        } else if (trains) {
            if (!has(dnnl_rms_norm)) call.writes(DNNL_ARG_MEAN, statistics);
            call.writes(DNNL_ARG_VARIANCE, statistics);
        }
        return {from, to};
    }

    // `create` takes the kind, diff_src, diff_dst, src and the hint.
    template <class Create>
    void run_backward(const Call& forward, Create create) const {
        Call call(test, "backward");

        const Borrowed from = call.reads(DNNL_ARG_SRC, src, range);
        const Borrowed diff_dst = call.reads(DNNL_ARG_DIFF_DST, src);
        const Borrowed diff_src = call.writes(DNNL_ARG_DIFF_SRC, or_any(test, src));
        if (has(dnnl_use_global_stats)) {
            read_statistics(call);
        } else {
            call.reads(DNNL_ARG_MEAN, statistics, forward.result(DNNL_ARG_MEAN));
            call.reads(DNNL_ARG_VARIANCE, statistics, forward.result(DNNL_ARG_VARIANCE));
        }
        if (has(dnnl_use_scale)) call.reads(DNNL_ARG_SCALE, parameters);
        if (has(dnnl_use_scale)) call.writes(DNNL_ARG_DIFF_SCALE, parameters);
        if (has(dnnl_use_shift)) call.writes(DNNL_ARG_DIFF_SHIFT, parameters);

        const bool has_parameters = has(dnnl_use_scale) || has(dnnl_use_shift);
        create(call, has_parameters ? dnnl_backward : dnnl_backward_data, diff_src, diff_dst, from,
               call.follow(forward));
    }

    // Large enough to show in the results, and to keep tiny variances harmless.
    static constexpr float epsilon = 0.01F;
    static constexpr Range range{-1, 2};

    Case& test;
    Tensor src;
    Tensor statistics;
    Tensor parameters;
    bool trains;
    unsigned flags = 0;
};

// In inference a normalisation may quantise its result, and take post-ops.
Tensor draw_normalized(Case& test, const Normalization& norm) {
    return norm.src.of(norm.trains || test.chance(0.6) ? norm.src.type : draw_type(test));
}

}  // namespace

void softmax(Case& test) {
    const bool trains = test.chance(0.6);
    Tensor src{draw_dims(test, test.between(1, 5)),
               trains ? draw_float_type(test) : draw_type(test), draw_format(test)};
    if (src.rank() < 3 && test.chance(0.3)) src.dims.back() = test.between(100, 700);
    const Tensor dst = src.of(trains || test.chance(0.6) ? src.type : draw_type(test));
    const auto axis =
        static_cast<int>(test.chance(0.5) ? src.rank() - 1 : test.between(0, src.rank() - 1));
    const auto kind = test.pick({dnnl_softmax_accurate, dnnl_softmax_log});
    test.note(fmt::format("{} axis={}", dnnl_alg_kind2str(kind), axis));

    Call forward(test, "forward");
    const Borrowed from = forward.reads(DNNL_ARG_SRC, src, Range{-6, 6});
    const Borrowed to = dst.type == src.type && test.chance(0.2)
                            ? forward.overwrites(DNNL_ARG_DST, DNNL_ARG_SRC)
                            : forward.writes(DNNL_ARG_DST, or_any(test, dst));
    if (is_integer(dst.type))
        forward.scale(DNNL_ARG_DST, dst, 0, kind == dnnl_softmax_log ? 0.125 : 0x1p-7);
    if (is_integer(src.type) && test.chance(0.5)) forward.scale(DNNL_ARG_SRC, src, 0);
    if (!trains) forward.draw_post_ops(dst);
    if (trains && kind == dnnl_softmax_accurate) test.tolerance.terms = 0;
    if (!forward.run(dnnl_softmax_forward_primitive_desc_create, kind_of(trains), kind, from, to,
                     axis) ||
        !trains) {
        return;
    }
    test.tolerance.terms = 1;
    Call backward(test, "backward");
    const Borrowed diff_src = backward.writes(DNNL_ARG_DIFF_SRC, or_any(test, src));
    backward.run(
        dnnl_softmax_backward_primitive_desc_create, kind, diff_src,
        backward.reads(DNNL_ARG_DIFF_DST, src),
        backward.reads(DNNL_ARG_DST, src, kind == dnnl_softmax_log ? Range{-5, 0} : Range{0, 0.5}),
        axis, backward.follow(forward));
}

void pooling(Case& test) {
    const auto kind =
        test.pick({dnnl_pooling_max, dnnl_pooling_max, dnnl_pooling_avg_include_padding,
                   dnnl_pooling_avg_exclude_padding});
    const Tensor src = draw_image(test, draw_type(test));
    // On the grid there are ties, which the first maximum wins.
    test.use_grid(src.type != dnnl_f32 || test.chance(0.5));
    test.tolerance.exact &= kind == dnnl_pooling_max;
    Tensor dst = src;
    Dims strides, kernel, gaps, left, right;
    for (int dim = 2; dim < src.rank(); ++dim) {
        // Every window holds an element.
        const Index size = src.dims[dim];
        kernel.push_back(test.chance(0.1) ? size : test.between(1, std::min<Index>(size, 4)));
        gaps.push_back(size >= 2 * kernel.back() && test.chance(0.2) ? 1 : 0);
        strides.push_back(test.between(1, 3));
        left.push_back(test.between(0, kernel.back() - 1));
        right.push_back(test.between(0, kernel.back() - 1));
        const Index span = (kernel.back() - 1) * (gaps.back() + 1) + 1;
        dst.dims[dim] = (size - span + left.back() + right.back()) / strides.back() + 1;
    }
    const bool trains = !is_integer(src.type) && test.chance(0.7);
    // oneDNN sums a narrow gradient in its own type.
    if (trains && src.type != dnnl_f32) test.simplify();
    test.note(fmt::format("{} kernel={} strides={} gaps={} padding={}{}", dnnl_alg_kind2str(kind),
                          kernel, strides, gaps, left, right));

    Call forward(test, "forward");
    const Borrowed from = forward.reads(DNNL_ARG_SRC, src);
    const Borrowed to = forward.writes(DNNL_ARG_DST, or_any(test, dst));
    if (!trains) forward.draw_post_ops(dst);
    if (!forward.run(dnnl_pooling_forward_primitive_desc_create, kind_of(trains), kind, from, to,
                     strides.data(), kernel.data(), gaps.data(), left.data(), right.data()) ||
        !trains) {
        return;
    }
    Call backward(test, "backward");
    const Borrowed diff_src = backward.writes(DNNL_ARG_DIFF_SRC, or_any(test, src));
    backward.run(dnnl_pooling_backward_primitive_desc_create, kind, diff_src,
                 backward.reads(DNNL_ARG_DIFF_DST, dst), strides.data(), kernel.data(), gaps.data(),
                 left.data(), right.data(), backward.follow(forward));
}

void resampling(Case& test) {
    const auto kind = test.pick({dnnl_resampling_nearest, dnnl_resampling_linear});
    const Tensor src = draw_image(test, draw_type(test));
    test.use_grid(kind == dnnl_resampling_nearest);
    Tensor dst = src;
    for (int dim = 2; dim < src.rank(); ++dim) {
        dst.dims[dim] = test.chance(0.4) ? 2 * src.dims[dim] : test.between(1, 2 * src.dims[dim]);
    }
    const bool trains = !is_integer(src.type) && test.chance(0.6);
    test.note(dnnl_alg_kind2str(kind));

    const float* factors = nullptr;
    Call forward(test, "forward");
    const Borrowed from = forward.reads(DNNL_ARG_SRC, src);
    const Borrowed to = forward.writes(DNNL_ARG_DST, or_any(test, dst));
    if (!trains) forward.draw_post_ops(dst);
    if (!forward.run(dnnl_resampling_forward_primitive_desc_create, kind_of(trains), kind, factors,
                     from, to) ||
        !trains) {
        return;
    }
    Call backward(test, "backward");
    backward.run(dnnl_resampling_backward_primitive_desc_create, kind, factors,
                 backward.writes(DNNL_ARG_DIFF_SRC, src), backward.reads(DNNL_ARG_DIFF_DST, dst),
                 backward.follow(forward));
}

void response_norm(Case& test) {
    const auto kind = test.pick({dnnl_lrn_across_channels, dnnl_lrn_within_channel});
    const Tensor src = draw_image(test, draw_float_type(test));
    const Index size = test.pick({1, 3, 5, 5, 7});
    const float alpha = test.pick({0.01F, 0.5F});
    const float beta = test.pick({0.75F, 0.75F, 0.4F, 1.0F});
    const float k = test.pick({1.0F, 2.0F});
    test.note(fmt::format("{}({},{},{},{})", dnnl_alg_kind2str(kind), size, alpha, beta, k));
    // oneDNN's kernels keep a narrow workspace for narrow data, and err in gradients of windows
    // over 5.
    if (src.type != dnnl_f32 || size > 5) test.simplify();

    Call forward(test, "forward");
    const Borrowed from = forward.reads(DNNL_ARG_SRC, src, Range{-3, 3});
    if (!forward.run(dnnl_lrn_forward_primitive_desc_create, dnnl_forward_training, kind, from,
                     forward.writes(DNNL_ARG_DST, or_any(test, src)), size, alpha, beta, k)) {
        return;
    }
    Call backward(test, "backward");
    backward.run(dnnl_lrn_backward_primitive_desc_create, kind,
                 backward.writes(DNNL_ARG_DIFF_SRC, src), backward.reads(DNNL_ARG_DIFF_DST, src),
                 backward.reads(DNNL_ARG_SRC, src, Range{-3, 3}), size, alpha, beta, k,
                 backward.follow(forward));
}

void reduction(Case& test) {
    const auto kind = static_cast<dnnl_alg_kind_t>(
        test.between(dnnl_reduction_max, dnnl_reduction_norm_lp_power_p_sum));
    const bool is_plain = kind <= dnnl_reduction_sum;
    const Tensor src{draw_dims(test, test.between(1, 5)),
                     is_plain ? draw_type(test) : draw_float_type(test), draw_format(test)};
    test.use_grid(is_plain && (src.type != dnnl_f32 || test.chance(0.5)));
    Tensor dst{draw_broadcast(test, src.dims), test.pick({src.type, dnnl_f32})};
    if (dst.dims == src.dims) dst.dims.back() = 1;
    const float power = test.pick({1.0F, 2.0F, 2.0F, 3.0F});
    const float epsilon = test.pick({0.0F, 0.5F});
    test.note(fmt::format("{}({},{})", dnnl_alg_kind2str(kind), power, epsilon));

    Call call(test, "reduction");
    const Borrowed from =
        call.reads(DNNL_ARG_SRC, src, kind == dnnl_reduction_mul ? Range{0.97, 1.03} : Range{});
    const Borrowed to = call.writes(DNNL_ARG_DST, or_any(test, dst));
    call.draw_post_ops(dst);
    call.run(dnnl_reduction_primitive_desc_create, kind, from, to, power, epsilon);
}

void batch_norm(Case& test) {
    const Tensor src{draw_dims(test, test.pick({2, 3, 4, 4, 4, 5})), draw_float_type(test),
                     draw_format(test)};
    Normalization norm(test, src, {src.dims[1]}, src.dims[1]);
    if (test.chance(0.3)) norm.flags |= dnnl_fuse_norm_relu;

    Call forward(test, "forward");
    const auto [from, to] = norm.pass_forward(forward, src);
    if (!forward.run(dnnl_batch_normalization_forward_primitive_desc_create, kind_of(norm.trains),
                     from, to, Normalization::epsilon, norm.flags) ||
        !norm.trains) {
        return;
    }
    norm.run_backward(
        forward, [&](Call& call, auto kind, auto diff_src, auto diff_dst, auto data, auto hint) {
            call.run(dnnl_batch_normalization_backward_primitive_desc_create, kind, diff_src,
                     diff_dst, data, Normalization::epsilon, norm.flags, hint);
        });
}

void group_norm(Case& test) {
    Tensor src = draw_image(test, draw_float_type(test));
    const Index groups = test.between(1, 4);
    src.dims[1] = groups * test.pick({1, 2, 3, 8, 16});
    const Normalization norm(test, src, {src.dims[0], groups}, src.dims[1]);
    const Tensor dst = draw_normalized(test, norm);

    Call forward(test, "forward");
    const auto [from, to] = norm.pass_forward(forward, dst);
    if (is_integer(dst.type)) forward.scale(DNNL_ARG_DST, dst, 0, 0x1p-5);
    if (!norm.trains) forward.draw_post_ops(dst);
    if (!forward.run(dnnl_group_normalization_forward_primitive_desc_create, kind_of(norm.trains),
                     from, to, groups, Normalization::epsilon, norm.flags) ||
        !norm.trains) {
        return;
    }
    norm.run_backward(
        forward, [&](Call& call, auto kind, auto diff_src, auto diff_dst, auto data, auto hint) {
            call.run(dnnl_group_normalization_backward_primitive_desc_create, kind, diff_src,
                     diff_dst, data, groups, Normalization::epsilon, norm.flags, hint);
        });
}

void layer_norm(Case& test) {
    Tensor src{Dims(test.between(2, 4)), draw_float_type(test),
               test.pick({Format::plain, Format::plain, Format::plain, Format::transposed})};
    for (Index& size : src.dims) size = test.between(1, 5);
    const Dims rows(src.dims.begin(), src.dims.end() - 1);
    src.dims.back() = test.between(1, test.chance(0.2) ? 300 : 40);
    Normalization norm(test, src, rows, src.dims.back());
    if (test.chance(0.25)) norm.flags |= dnnl_rms_norm;
    const Tensor dst = draw_normalized(test, norm);
    const Descriptor statistics = norm.statistics.describe();

    Call forward(test, "forward");
    const auto [from, to] = norm.pass_forward(forward, dst);
    if (is_integer(dst.type)) forward.scale(DNNL_ARG_DST, dst, 0, 0x1p-5);
    if (!norm.trains) forward.draw_post_ops(dst);
    // oneDNN's gradient of the RMS norm is not its derivative; `differences` checks ours.
    if (!forward.run(dnnl_layer_normalization_forward_primitive_desc_create, kind_of(norm.trains),
                     from, to, statistics.get(), Normalization::epsilon, norm.flags) ||
        !norm.trains || norm.has(dnnl_rms_norm)) {
        return;
    }
    norm.run_backward(
        forward, [&](Call& call, auto kind, auto diff_src, auto diff_dst, auto data, auto hint) {
            call.run(dnnl_layer_normalization_backward_primitive_desc_create, kind, diff_src,
                     diff_dst, data, statistics.get(), Normalization::epsilon, norm.flags, hint);
        });
}

}  // namespace lanewise::test
