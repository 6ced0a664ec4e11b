#include "lanewise/pooling.hpp"

#include "primitive.hpp"

namespace lanewise::bench {

Primitives pooling_primitives(const Problem& problem, const Plan& plan) {
    const Pooling& op = *problem.as<Pooling>();
    Window window(op);
    const Dims size = window.per_axis(op.window, 1);

    // oneDNN has no ceil mode, but takes the padding that the last window needs.
    for (std::size_t i = 0; i < window.axes; ++i) {
        const std::int64_t needed = (plan.dst().shape()[i + 2] - 1) * window.stride[i] +
                                    (size[i] - 1) * (window.gaps[i] + 1) + 1 -
                                    op.src.shape()[i + 2] - window.padding[i];
        if (needed <= window.padding_end[i]) continue;
        if (op.kind == Pooling::Kind::average_with_padding) {
            throw Unsupported("it has no divisor for alg=avg_pad with ceil=1");
        }
        window.padding_end[i] = needed;
    }

    auto algorithm = dnnl::algorithm::pooling_max;
    if (op.kind == Pooling::Kind::average) {
        algorithm = dnnl::algorithm::pooling_avg_exclude_padding;
    } else if (op.kind == Pooling::Kind::average_with_padding) {
        algorithm = dnnl::algorithm::pooling_avg_include_padding;
    }

    Primitive primitive(problem, plan, true);
    primitive.descriptor = dnnl::pooling_forward::primitive_desc(
        engine(), inference, algorithm, primitive.pass(DNNL_ARG_SRC, Role::src),
        primitive.pass(DNNL_ARG_DST, Role::dst), window.stride, size, window.gaps, window.padding,
        window.padding_end, primitive.attributes);
    return {primitive};
}

}  // namespace lanewise::bench
