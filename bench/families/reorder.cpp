#include "lanewise/reorder.hpp"

#include "lanewise/concat.hpp"
#include "lanewise/shuffle.hpp"
#include "primitive.hpp"

namespace lanewise::bench {
namespace {

int from_front(int axis, const Plan& plan) { return axis < 0 ? axis + plan.dst().rank() : axis; }

dnnl::primitive_desc_base concat(const Concat& op, const Plan& plan, Primitive& primitive) {
    std::vector<Descriptor> sources(op.sources.size());
    for (int i = 0; i < std::ssize(sources); ++i)
        sources[i] = primitive.pass(DNNL_ARG_MULTIPLE_SRC + i, Role::sources, i);
    return dnnl::concat::primitive_desc(engine(), primitive.pass(DNNL_ARG_DST, Role::dst),
                                        from_front(op.axis, plan), sources, primitive.attributes);
}

// oneDNN is told the size of a group.
dnnl::primitive_desc_base shuffle(const Shuffle& op, bool is_forward, const Plan& plan,
                                  Primitive& primitive) {
    const Descriptor src = primitive.pass(is_forward ? DNNL_ARG_SRC : DNNL_ARG_DIFF_SRC,
                                          is_forward ? Role::src : Role::src_gradient);
    const Descriptor dst = primitive.pass(is_forward ? DNNL_ARG_DST : DNNL_ARG_DIFF_DST,
                                          is_forward ? Role::dst : Role::dst_gradient);
    const int axis = from_front(op.axis, plan);
    const auto members = static_cast<int>(op.src.size(axis) / op.groups);
    dnnl::shuffle_forward::primitive_desc forward(engine(), training, src, dst, axis, members,
                                                  primitive.attributes);
    if (is_forward) return forward;
    return dnnl::shuffle_backward::primitive_desc(engine(), src, dst, axis, members, forward,
                                                  primitive.attributes);
}

}  // namespace

Primitives reorder_primitives(const Problem& problem, const Plan& plan) {
    Primitive primitive(problem, plan);
    if (const auto* joined = problem.as<Concat>()) {
        primitive.descriptor = concat(*joined, plan, primitive);
    } else if (const auto* forward = problem.as<Shuffle>()) {
        primitive.descriptor = shuffle(*forward, true, plan, primitive);
    } else if (const auto* gradient = problem.as<SrcGradient<Shuffle>>()) {
        primitive.descriptor = shuffle(gradient->forward, false, plan, primitive);
    } else {
        for (const Role role : {Role::src, Role::dst}) primitive.pass_quantization(role);
        primitive.descriptor = dnnl::reorder::primitive_desc(
            engine(), primitive.pass(DNNL_ARG_FROM, Role::src), engine(),
            primitive.pass(DNNL_ARG_TO, Role::dst), primitive.attributes);
    }
    return {primitive};
}

}  // namespace lanewise::bench
