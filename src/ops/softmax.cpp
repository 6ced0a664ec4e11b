#include "ops/softmax.hpp"

#include "core/fail.hpp"
#include "ops/reorder.hpp"

namespace lanewise::ops {

std::string SoftmaxProblem::attributes() const {
    return text("axis {}{}", axis, log ? ", log" : "");
}

SoftmaxProblem check(const Softmax& softmax) {
    const char* name = "softmax";
    const int rank = softmax.src.rank();
    require_type(name, "src", softmax.src, f32);
    if (rank == 0) reject(name, "src is a scalar, but must have an axis");
    if (softmax.axis < -rank || softmax.axis >= rank) {
        reject(name, "axis is {}, but for src {} it must be from {} to {}", softmax.axis,
               tuple_text(softmax.src.shape()), -rank, rank - 1);
    }
    SoftmaxProblem problem;
    problem.name = name;
    problem.src = softmax.src;
    problem.dst = resolve_output(name, softmax.dst, {f32, nested_like(softmax.src.layout)});
    require_type(name, "dst", problem.dst, f32);
    problem.in_place = true;
    problem.axis = softmax.axis < 0 ? softmax.axis + rank : softmax.axis;
    problem.log = softmax.log;
    return problem;
}

}  // namespace lanewise::ops
