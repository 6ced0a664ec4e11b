#include "lanewise/matmul.hpp"

#include "common/elements.hpp"
#include "primitive.hpp"

namespace lanewise::bench {

Primitives matmul_primitives(const Problem& problem, const Plan& plan) {
    const Matmul& op = *problem.as<Matmul>();
    if (op.quantize_rows) throw Unsupported("it cannot quantise rows");
    if (bits_of(op.weights.type) == 4 && op.weights.size(-1) % 2 != 0)
        throw Unsupported("its rows of 4-bit weights must be whole bytes");
    Primitive primitive(problem, plan);
    const bool weight_only = !cli::is_integer(op.src.type) &&
                             (cli::is_integer(op.weights.type) || op.weights_quantization.scales);
    if (weight_only) primitive.attributes.set_fpmath_mode(dnnl::fpmath_mode::strict, true);
    const Descriptor src = primitive.pass(DNNL_ARG_SRC, Role::src);
    const Descriptor weights = primitive.pass(DNNL_ARG_WEIGHTS, Role::weights);
    const Descriptor dst = primitive.pass(DNNL_ARG_DST, Role::dst);
    const Descriptor bias = primitive.pass_epilogue(op.epilogue);
    for (const Role role : {Role::src, Role::weights, Role::dst}) primitive.pass_quantization(role);
    primitive.descriptor = dnnl::matmul::primitive_desc(
        engine(), src, op.constant_weights ? any_layout(weights) : weights, bias, dst,
        primitive.attributes);
    if (weight_only && std::string_view(primitive.descriptor.impl_info_str()).starts_with("ref")) {
        throw Unsupported("it has only its reference implementation");
    }
    return {primitive};
}

}  // namespace lanewise::bench
