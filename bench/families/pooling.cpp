#include "lanewise/pooling.hpp"

#include "lanewise/local_response_norm.hpp"
#include "lanewise/resampling.hpp"
#include "primitive.hpp"

namespace lanewise::bench {
namespace {

template <class Operator>
const Operator& forward_of(const Problem& problem) {
    const auto* gradient = problem.as<SrcGradient<Operator>>();
    return gradient != nullptr ? gradient->forward : *problem.as<Operator>();
}

// `forward(propagation, src, dst, attributes)` describes the operator. `backward(primitive,
// src_gradient, dst_gradient, hint)` describes its gradient, for which the operator runs once.
template <class Forward, class Backward>
Primitives translate(const Problem& problem, const Plan& plan, const Epilogue& epilogue,
                     const Forward& forward, const Backward& backward) {
    const bool is_gradient = problem.direction != Direction::forward;
    Primitive primitive(problem, plan, true);
    primitive.pass_epilogue(epilogue);
    const auto hint =
        forward(is_gradient || primitive.tensor(Role::indices) != nullptr ? training : inference,
                primitive.pass(DNNL_ARG_SRC, Role::src),
                primitive.pass(DNNL_ARG_DST, is_gradient ? Role::forward_dst : Role::dst),
                primitive.attributes);
    primitive.descriptor = hint;
    if (!is_gradient) return {primitive};

    Primitive gradient(problem, plan, true);
    gradient.forward = std::make_shared<Primitive>(primitive);
    gradient.descriptor = backward(gradient, gradient.pass(DNNL_ARG_DIFF_SRC, Role::src_gradient),
                                   gradient.pass(DNNL_ARG_DIFF_DST, Role::dst_gradient), hint);
    return {gradient};
}

// oneDNN has no ceil mode, but takes the padding that the last window needs. Adaptive windows must
// be alike.
Window window_of(Pooling& op) {
    const Dims outputs = plan(op).dst().shape();
    for (std::size_t dim = 2; !op.output_size.empty() && dim < outputs.size(); ++dim) {
        const std::int64_t inputs = op.src.shape()[dim];
        if (outputs[dim] == 0 || inputs % outputs[dim] != 0) {
            throw Unsupported("it has no adaptive windows");
        }
        op.stride.push_back(op.window.emplace_back(inputs / outputs[dim]));
    }
    Window window(op);
    op.window = window.per_axis(op.window, 1);
    for (std::size_t i = 0; i < window.axes; ++i) {
        const std::int64_t needed = (outputs[i + 2] - 1) * window.stride[i] +
                                    (op.window[i] - 1) * (window.gaps[i] + 1) + 1 -
                                    op.src.shape()[i + 2] - window.padding[i];
        if (needed <= window.padding_end[i]) continue;
        if (op.kind == Pooling::Kind::average_with_padding) {
            throw Unsupported("it has no divisor for alg=avg_pad with ceil=1");
        }
        window.padding_end[i] = needed;
    }
    return window;
}

}  // namespace

Primitives pooling_primitives(const Problem& problem, const Plan& plan) {
    using enum dnnl::algorithm;
    Pooling op = forward_of<Pooling>(problem);
    const Window window = window_of(op);
    const auto algorithm = std::array{pooling_max, pooling_avg_exclude_padding,
                                      pooling_avg_include_padding}[static_cast<int>(op.kind)];
    return translate(
        problem, plan, op.epilogue,
        [&](auto propagation, const auto& src, const auto& dst, const auto& attributes) {
            return dnnl::pooling_forward::primitive_desc(
                engine(), propagation, algorithm, src, dst, window.stride, op.window, window.gaps,
                window.padding, window.padding_end, attributes);
        },
        [&](Primitive& gradient, const auto& src, const auto& dst, const auto& hint) {
            return dnnl::pooling_backward::primitive_desc(
                engine(), algorithm, src, dst, window.stride, op.window, window.gaps,
                window.padding, window.padding_end, hint, gradient.attributes);
        });
}

Primitives resampling_primitives(const Problem& problem, const Plan& plan) {
    using enum dnnl::algorithm;
    const auto& op = forward_of<Resampling>(problem);
    if (op.align_corners) throw Unsupported("it does not align corners");
    if (op.kind == Resampling::Kind::nearest) throw Unsupported("its nearest is nearest_exact");
    const auto algorithm =
        op.kind == Resampling::Kind::linear ? resampling_linear : resampling_nearest;
    return translate(
        problem, plan, op.epilogue,
        [&](auto propagation, const auto& src, const auto& dst, const auto& attributes) {
            return dnnl::resampling_forward::primitive_desc(engine(), propagation, algorithm, src,
                                                            dst, attributes);
        },
        [&](Primitive& gradient, const auto& src, const auto& dst, const auto& hint) {
            return dnnl::resampling_backward::primitive_desc(engine(), algorithm, src, dst, hint,
                                                             gradient.attributes);
        });
}

Primitives response_norm_primitives(const Problem& problem, const Plan& plan) {
    using enum dnnl::algorithm;
    const auto& op = forward_of<LocalResponseNorm>(problem);
    const auto algorithm = op.kind == LocalResponseNorm::Kind::across_channels ? lrn_across_channels
                                                                               : lrn_within_channel;
    return translate(
        problem, plan, op.epilogue,
        [&](auto propagation, const auto& src, const auto& dst, const auto& attributes) {
            return dnnl::lrn_forward::primitive_desc(engine(), propagation, algorithm, src, dst,
                                                     op.size, op.alpha, op.beta, op.k, attributes);
        },
        [&](Primitive& gradient, const auto& src, const auto& dst, const auto& hint) {
            return dnnl::lrn_backward::primitive_desc(
                engine(), algorithm, src, dst, gradient.pass(DNNL_ARG_SRC, Role::src), op.size,
                op.alpha, op.beta, op.k, hint, gradient.attributes);
        });
}

}  // namespace lanewise::bench
