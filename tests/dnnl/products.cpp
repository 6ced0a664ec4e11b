// Convolutions, inner products and matmuls.

#include <fmt/ranges.h>

#include <algorithm>

#include "call.hpp"

namespace lanewise::test {
namespace {

// The tensors of a product, and values for which its sums are exact in oneDNN too.
struct Product {
    Tensor src;
    Tensor weights;
    Tensor dst;
    std::optional<Tensor> bias;
    Range src_range;
    Range weights_range;
    double unit = 1;  // A scale that brings the sums near the range of 8 bits.

    bool is_quantized() const { return is_integer(src.type); }
};

// For integer problems on which oneDNN's AVX2 kernels disagree with its own reference code.
void avoid_avx2_kernels(const Case& test, const Product& product) {
    if (product.is_quantized() && dnnl_get_effective_cpu_isa() != dnnl_cpu_isa_avx512_core)
        test.simplify();
}

Product draw_product(Case& test) {
    Product product;
    if (test.chance(0.65)) {
        product.src.type = product.weights.type = draw_float_type(test);
        product.dst.type = test.chance(0.7) ? product.src.type : dnnl_f32;
        test.use_grid(product.src.type != dnnl_f32 || test.chance(0.5));
        return product;
    }
    test.use_grid();
    product.src.type = test.pick({dnnl_u8, dnnl_s8});
    product.weights.type = dnnl_s8;
    product.dst.type = test.pick({dnnl_u8, dnnl_s8, dnnl_s32, dnnl_f32});
    // Without VNNI oneDNN sums pairs in 16 bits, and halves the weights for a signed source.
    const bool is_signed = product.src.type == dnnl_s8;
    product.weights_range = {-4, 4, is_signed ? 2.0 : 1.0};
    if (test.chance(0.5)) {
        product.src_range = is_signed ? Range{-128, 127} : Range{0, 255};
        product.weights_range = {-62, 62, product.weights_range.step};
        product.unit = 0x1p-9;
    }
    return product;
}

// Adds the bias and all attributes to a forward call. `filters` is the mask of output channels.
Borrowed finish_forward(Case& test, Call& call, const Product& product, int filters,
                        bool takes_zero_points) {
    const Borrowed bias = product.bias ? call.reads(DNNL_ARG_BIAS, *product.bias) : nullptr;
    if (product.is_quantized()) {
        if (product.unit != 1 || test.chance(0.5)) {
            call.scale(DNNL_ARG_WEIGHTS, product.weights, test.pick({0, filters}), product.unit);
        }
        if (test.chance(0.4)) call.scale(DNNL_ARG_SRC, product.src, 0);
        if (test.chance(0.4)) call.scale(DNNL_ARG_DST, product.dst, 0);
        if (takes_zero_points && test.chance(0.3)) call.shift(DNNL_ARG_SRC, product.src, 0);
        if (takes_zero_points && test.chance(0.3)) call.shift(DNNL_ARG_DST, product.dst, 0);
    }
    call.draw_post_ops(product.dst, true);
    return bias;
}

void draw_activation_formats(Case& test, Product& product) {
    product.src.format = test.chance(0.35) ? Format::any : draw_format(test);
    product.dst.format = test.chance(0.85) ? product.src.format : draw_format(test);
    product.weights.format =
        test.chance(0.7) ? Format::any : test.pick({Format::plain, Format::channels_last});
}

struct Window {
    Dims strides;
    Dims gaps;
    Dims left;
    Dims right;
};

// Draws a convolution from `large` to `small`, with `groups` and weights of small x large channels.
Window draw_convolution(Case& test, Dims& large, Dims& weights, Dims& small, bool transposed) {
    const Index space = test.pick({1, 2, 2, 2, 3});
    const bool suits_winograd = space == 2 && test.chance(0.12);
    const bool is_depthwise = !suits_winograd && test.chance(0.2);
    const Index groups = is_depthwise ? test.between(2, 40) : test.pick({1, 1, 1, 1, 2, 3});
    const auto channels = [&]() -> Index {
        if (is_depthwise || suits_winograd) return is_depthwise ? 1 : 32;
        return test.chance(0.3) ? 16 : test.between(1, 36 / groups);
    };
    weights = {channels(), channels()};
    large = {test.chance(0.02) ? 0 : test.between(1, 2), groups * weights[1]};
    small = {large[0], groups * weights[0]};
    const bool is_pointwise = test.chance(0.2);
    Window window;
    bool is_matmul = true;
    for (Index dim = 0; dim < space; ++dim) {
        const Index kernel = suits_winograd ? 3 : is_pointwise ? 1 : test.between(1, 5 - space);
        Index stride = suits_winograd ? 1 : test.pick({1, 1, 2, 3});
        // oneDNN gets such a deconvolution wrong in plain layouts; `differences` checks ours.
        is_matmul &= kernel == 1 && stride == 1;
        if (transposed && is_matmul && dim == space - 1) stride = 2;
        const Index gap = suits_winograd ? 0 : test.pick({0, 0, 0, 1});
        const Index span = (kernel - 1) * (gap + 1) + 1;
        const Index left = test.between(0, span - 1);
        const Index right = test.between(0, span - 1);
        const Index room = suits_winograd ? 11 : test.between(0, space == 1 ? 40 : 15 - 4 * space);
        large.push_back(std::max<Index>(span - left - right, 1) + room);
        small.push_back((large.back() - span + left + right) / stride + 1);
        weights.push_back(kernel);
        window.strides.push_back(stride);
        window.gaps.push_back(gap);
        window.left.push_back(left);
        window.right.push_back(right);
    }
    if (groups > 1 || test.chance(0.05)) weights.insert(weights.begin(), groups);
    test.note(fmt::format("strides={} gaps={} padding={}{}", window.strides, window.gaps,
                          window.left, window.right));
    return window;
}

// Inference with attributes, or a training step. The three functions run a Call with its tensors.
template <class Forward, class Data, class Weights>
void run_all_passes(Case& test, const Product& product, int filters, bool takes_zero_points,
                    Forward forward, Data data, Weights weights) {
    const bool trains = !product.is_quantized() && test.chance(0.5);
    Call call(test, "forward");
    const Borrowed src = call.reads(DNNL_ARG_SRC, product.src, product.src_range);
    const Borrowed filter = call.reads(DNNL_ARG_WEIGHTS, product.weights, product.weights_range);
    const Borrowed dst = call.writes(DNNL_ARG_DST, product.dst);
    Borrowed bias = nullptr;
    if (!trains) {
        bias = finish_forward(test, call, product, filters, takes_zero_points);
    } else if (product.bias) {
        bias = call.reads(DNNL_ARG_BIAS, *product.bias);
    }
    const auto kind = trains ? dnnl_forward_training : dnnl_forward_inference;
    if (!forward(call, kind, src, filter, bias, dst) || !trains) return;

    const Tensor gradient = product.dst.of(product.src.type);
    Call of_src(test, "backward data");
    data(of_src, of_src.writes(DNNL_ARG_DIFF_SRC, product.src),
         of_src.reads(DNNL_ARG_WEIGHTS, product.weights), of_src.reads(DNNL_ARG_DIFF_DST, gradient),
         of_src.follow(call));

    // With an empty batch, oneDNN leaves these gradients unwritten.
    if (product.src.elements() == 0) return;
    Call of_weights(test, "backward weights");
    weights(of_weights, of_weights.reads(DNNL_ARG_SRC, product.src),
            of_weights.writes(DNNL_ARG_DIFF_WEIGHTS, product.weights.of(product.dst.type)),
            product.bias ? of_weights.writes(DNNL_ARG_DIFF_BIAS, *product.bias) : nullptr,
            of_weights.reads(DNNL_ARG_DIFF_DST, gradient), of_weights.follow(call));
}

void run_convolution(Case& test, bool transposed) {
    Product product = draw_product(test);
    Dims& filter = product.weights.dims;
    const Window w =
        transposed ? draw_convolution(test, product.dst.dims, filter, product.src.dims, true)
                   : draw_convolution(test, product.src.dims, filter, product.dst.dims, false);
    const bool is_grouped = product.weights.rank() > product.src.rank();
    if (transposed) std::swap(filter[is_grouped ? 1 : 0], filter[is_grouped ? 2 : 1]);
    draw_activation_formats(test, product);
    if (test.chance(0.6)) product.bias = Tensor{{product.dst.dims[1]}};
    // At the edges, oneDNN's depthwise deconvolution misapplies a zero point.
    if (transposed && is_grouped && product.is_quantized()) test.simplify();
    const auto taps = filter.end() - std::ssize(w.strides);
    const bool skips_outputs =
        !std::equal(w.strides.begin(), w.strides.end(), taps, std::less_equal());
    if (transposed && skips_outputs) avoid_avx2_kernels(test, product);

    auto algorithm = transposed ? dnnl_deconvolution_direct : dnnl_convolution_direct;
    if (!transposed && test.chance(0.3)) {
        algorithm = dnnl_convolution_auto;
        test.note("auto");
        test.tolerance.exact &= product.is_quantized();
    }
    const auto forward = transposed ? dnnl_deconvolution_forward_primitive_desc_create
                                    : dnnl_convolution_forward_primitive_desc_create;
    const auto data = transposed ? dnnl_deconvolution_backward_data_primitive_desc_create
                                 : dnnl_convolution_backward_data_primitive_desc_create;
    const auto weights = transposed ? dnnl_deconvolution_backward_weights_primitive_desc_create
                                    : dnnl_convolution_backward_weights_primitive_desc_create;
    using Hint = const_dnnl_primitive_desc_t;
    run_all_passes(
        test, product, is_grouped ? 3 : 1, true,
        [&](Call& call, dnnl_prop_kind_t kind, auto... tensors) {
            return call.run(forward, kind, algorithm, tensors..., w.strides.data(), w.gaps.data(),
                            w.left.data(), w.right.data());
        },
        [&](Call& call, Borrowed src, Borrowed filters, Borrowed dst, Hint hint) {
            call.run(data, algorithm, src, filters, dst, w.strides.data(), w.gaps.data(),
                     w.left.data(), w.right.data(), hint);
        },
        [&](Call& call, Borrowed src, Borrowed filters, Borrowed bias, Borrowed dst, Hint hint) {
            call.run(weights, algorithm, src, filters, bias, dst, w.strides.data(), w.gaps.data(),
                     w.left.data(), w.right.data(), hint);
        });
}

Format draw_matrix_format(Case& test) {
    return test.pick(
        {Format::any, Format::plain, Format::plain, Format::transposed, Format::gapped});
}

}  // namespace

void convolution(Case& test) { run_convolution(test, false); }

void deconvolution(Case& test) { run_convolution(test, true); }

void inner_product(Case& test) {
    Product product = draw_product(test);
    product.src.dims = product.weights.dims = draw_dims(test, test.pick({2, 2, 2, 3, 4, 5}));
    product.dst.dims = {test.between(1, 12), test.between(1, product.src.rank() > 2 ? 9 : 70)};
    product.src.dims[0] = product.dst.dims[0];
    product.weights.dims[0] = product.dst.dims[1];
    draw_activation_formats(test, product);
    product.dst.format = test.pick({Format::any, Format::plain});
    if (test.chance(0.6)) product.bias = Tensor{{product.dst.dims[1]}};
    avoid_avx2_kernels(test, product);
    run_all_passes(
        test, product, 1, false,
        [](Call& call, auto... arguments) {
            return call.run(dnnl_inner_product_forward_primitive_desc_create, arguments...);
        },
        [](Call& call, auto... arguments) {
            call.run(dnnl_inner_product_backward_data_primitive_desc_create, arguments...);
        },
        [](Call& call, auto... arguments) {
            call.run(dnnl_inner_product_backward_weights_primitive_desc_create, arguments...);
        });
}

void matmul(Case& test) {
    Product product = draw_product(test);
    if (!product.is_quantized() && test.chance(0.1)) {
        product.src.type = product.weights.type = test.pick({dnnl_f8_e4m3, dnnl_f8_e5m2});
        product.dst.type = dnnl_f32;
        test.use_grid();
    }
    Dims batch(test.pick({0, 0, 0, 1, 1, 2, 4}));
    for (Index& size : batch) size = test.between(1, batch.size() > 2 ? 2 : 3);
    product.dst.dims = product.src.dims = batch;
    product.weights.dims = draw_broadcast(test, batch.empty() ? Dims{1} : batch);
    product.weights.dims.resize(batch.size());
    if (!batch.empty() && product.weights.dims == batch)
        product.src.dims = draw_broadcast(test, batch);

    const Index longest = batch.size() > 1 ? 20 : 70;
    const Index m = test.chance(0.3) ? test.between(0, 4) : test.between(1, longest);
    const Index n = test.chance(0.1) ? 1 : test.between(1, longest);
    const Index k = test.between(1, test.chance(0.1) ? 4 * longest : longest);
    product.src.dims.insert(product.src.dims.end(), {m, k});
    product.weights.dims.insert(product.weights.dims.end(), {k, n});
    product.dst.dims.insert(product.dst.dims.end(), {m, n});
    product.src.format = draw_matrix_format(test);
    product.weights.format = draw_matrix_format(test);
    product.dst.format = test.pick({Format::any, Format::plain, Format::plain, Format::gapped});
    if (test.chance(0.5)) {
        product.bias = Tensor{Dims(product.dst.rank(), 1)};
        product.bias->dims.back() = n;
        if (test.chance(0.2)) product.bias->dims = draw_broadcast(test, product.dst.dims);
    }

    if (n == 1) avoid_avx2_kernels(test, product);

    const int columns = 1 << (product.dst.rank() - 1);
    const int rows = columns / 2;
    Call call(test, "matmul");
    if (m == 0 || test.chance(0.85)) {
        const Borrowed src = call.reads(DNNL_ARG_SRC, product.src, product.src_range);
        const Borrowed weights =
            call.reads(DNNL_ARG_WEIGHTS, product.weights, product.weights_range);
        const Borrowed dst = call.writes(DNNL_ARG_DST, product.dst);
        if (product.is_quantized() && test.chance(0.2)) {
            call.shift(DNNL_ARG_WEIGHTS, product.weights, 0);
        }
        call.run(dnnl_matmul_primitive_desc_create, src, weights,
                 finish_forward(test, call, product, columns, true), dst);
        return;
    }

    // M is left to run time, and now and then N and K are too.
    const bool all = test.chance(0.5);
    call.reads(DNNL_ARG_SRC, product.src.in(Format::plain), product.src_range);
    const Borrowed src = call.at_run_time(rows | (all ? columns : 0));
    Borrowed weights =
        call.reads(DNNL_ARG_WEIGHTS, all ? product.weights.in(Format::plain) : product.weights,
                   product.weights_range);
    if (all) weights = call.at_run_time(rows | columns);
    call.writes(DNNL_ARG_DST, product.dst.in(Format::plain));
    const Borrowed dst = call.at_run_time(rows | (all ? columns : 0));
    if (product.is_quantized()) call.scale(DNNL_ARG_WEIGHTS, product.weights, 0, product.unit);
    call.run(dnnl_matmul_primitive_desc_create, src, weights, Borrowed{}, dst);
}

void weight_only_matmul(Case& test) {
    test.use_grid();
    const Index group = test.pick({32, 64});
    const Index k = group * test.between(1, 3);
    const Index n = 2 * test.between(1, 40);
    const Tensor src{{test.pick({1, 1, 2, 5, 17}), k}, draw_float_type(test)};
    const Tensor weights{{k, n},
                         test.pick({dnnl_s8, dnnl_u8, dnnl_s4, dnnl_u4}),
                         test.pick({Format::any, Format::plain, Format::transposed})};
    const int mask = test.pick({0, 2, 3, 3});
    const Dims groups = mask == 3 ? Dims{group, 1} : Dims{};

    Call call(test, "matmul");
    const Borrowed left = call.reads(DNNL_ARG_SRC, src);
    const Borrowed right = call.reads(DNNL_ARG_WEIGHTS, weights);
    const Borrowed dst =
        call.writes(DNNL_ARG_DST, {{src.dims[0], n}, test.pick({src.type, dnnl_f32})});
    call.scale(DNNL_ARG_WEIGHTS, weights, mask, 0.25, groups, test.pick({src.type, dnnl_f32}));
    if (test.chance(0.5)) {
        call.shift(DNNL_ARG_WEIGHTS, weights, mask, groups,
                   test.pick({mask == 0 ? dnnl_s32 : weights.type, dnnl_s8}));
    }
    check(dnnl_primitive_attr_set_fpmath_mode_v2(call.attributes(), dnnl_fpmath_mode_strict, 1),
          "a mode");
    call.run(dnnl_matmul_primitive_desc_create, left, right, Borrowed{}, dst);
}

}  // namespace lanewise::test
