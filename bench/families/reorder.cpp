#include "lanewise/reorder.hpp"

#include "primitive.hpp"

namespace lanewise::bench {

Primitives reorder_primitives(const Problem& problem, const Plan& plan) {
    Primitive primitive(problem, plan);
    for (const Role role : {Role::src, Role::dst}) primitive.pass_quantization(role);
    primitive.descriptor =
        dnnl::reorder::primitive_desc(engine(), primitive.pass(DNNL_ARG_FROM, Role::src), engine(),
                                      primitive.pass(DNNL_ARG_TO, Role::dst), primitive.attributes);
    return {primitive};
}

}  // namespace lanewise::bench
