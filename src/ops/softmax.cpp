#include "ops/softmax.hpp"

#include "core/fail.hpp"
#include "ops/quantization.hpp"

namespace lanewise::ops {

std::string SoftmaxProblem::attributes() const {
    return text("axis {}{}{}{}", axis, log ? ", log" : "", masked ? ", masked" : "",
                relaxed ? ", relaxed" : "");
}

SoftmaxProblem check(const Softmax& softmax) {
    const char* name = "softmax";
    const Tensor& src = softmax.src;
    require_type(name, "src", src, number_types);
    SoftmaxProblem problem;
    problem.name = name;
    problem.src = src;
    const DataType type = src.type == bf16 || src.type == f16 ? src.type : f32;
    problem.dst = resolve_output(name, softmax.dst, {type, nested_like(src.layout)});
    require_type(name, "dst", problem.dst, number_types);
    problem.in_place = true;
    problem.axis = checked_axis(name, softmax.axis, "src", src);
    problem.log = softmax.log;
    problem.masked = softmax.masked;
    problem.relaxed = softmax.relaxed;
    problem.epilogue = resolve_epilogue(name, softmax.epilogue, problem.dst, problem.axis);
    add_quantization(problem, Role::src, src, softmax.src_quantization, {.varying = 0},
                     {.varying = 0});
    quantize_result(problem, softmax.dst_quantization);
    return problem;
}

SoftmaxProblem check(const SrcGradient<Softmax>& gradient) {
    const char* name = "softmax src gradient";
    const SoftmaxProblem forward = check(gradient.forward);
    if (!forward.epilogue.empty() || !forward.extras.empty()) {
        unsupported(name,
                    "forward has an epilogue or quantisation, but forward_dst must be the softmax "
                    "itself");
    }
    SoftmaxProblem problem;
    problem.name = name;
    problem.roles = {.src = Role::dst_gradient, .dst = Role::src_gradient};
    problem.src = resolve_input(name, "dst_gradient", gradient.dst_gradient, forward.dst);
    problem.dst =
        resolve_output(name, gradient.src_gradient,
                       {forward.src.type, nested_like(forward.src.layout)}, "src_gradient");
    problem.extras = {{.role = Role::forward_dst, .tensor = forward.dst, .in_place = true}};
    require_type(name, "forward_dst", forward.dst, wide_floats);
    require_type(name, "dst_gradient", problem.src, wide_floats);
    require_type(name, "src_gradient", problem.dst, wide_floats);
    problem.in_place = true;
    problem.axis = forward.axis;
    problem.log = forward.log;
    problem.gradient = true;
    problem.epilogue = resolve_epilogue(name, gradient.epilogue, problem.dst, problem.axis);
    return problem;
}

}  // namespace lanewise::ops
