#include "lanewise/matmul.hpp"

#include "primitive.hpp"

namespace lanewise::bench {

Primitives matmul_primitives(const Problem& problem, const Plan& plan) {
    const Matmul& op = *problem.as<Matmul>();
    Primitive primitive(problem, plan);
    const Descriptor src = primitive.pass(DNNL_ARG_SRC, Role::src);
    const Descriptor weights = primitive.pass(DNNL_ARG_WEIGHTS, Role::weights);
    const Descriptor dst = primitive.pass(DNNL_ARG_DST, Role::dst);
    const Descriptor bias = primitive.pass_epilogue(op.epilogue);
    for (const Role role : {Role::src, Role::weights, Role::dst}) primitive.pass_quantization(role);
    primitive.descriptor = dnnl::matmul::primitive_desc(
        engine(), src, op.constant_weights ? any_layout(weights) : weights, bias, dst,
        primitive.attributes);
    return {primitive};
}

}  // namespace lanewise::bench
