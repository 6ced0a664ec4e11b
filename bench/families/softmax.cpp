#include "lanewise/softmax.hpp"

#include "primitive.hpp"

namespace lanewise::bench {

Primitives softmax_primitives(const Problem& problem, const Plan& plan) {
    const Softmax& op = *problem.as<Softmax>();
    Primitive primitive(problem, plan);
    primitive.descriptor = dnnl::softmax_forward::primitive_desc(
        engine(), inference,
        op.log ? dnnl::algorithm::softmax_log : dnnl::algorithm::softmax_accurate,
        primitive.pass(DNNL_ARG_SRC, Role::src), primitive.pass(DNNL_ARG_DST, Role::dst),
        op.axis < 0 ? op.axis + op.src.rank() : op.axis, primitive.attributes);
    return {primitive};
}

}  // namespace lanewise::bench
