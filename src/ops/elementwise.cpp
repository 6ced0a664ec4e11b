#include "ops/elementwise.hpp"

#include <cmath>

#include "core/fail.hpp"

namespace lanewise::ops {
namespace {

using Kind = Step::Kind;
using Value = ElementwiseProblem::Value;

struct Input {
    std::string name;
    const Tensor& tensor;
};

Tensor broadcast(const Tensor& tensor, const Tensor& dst) {
    return {tensor.type, tensor.layout.broadcast_to(dst.shape())};
}

Dims common_shape(const char* name, const std::vector<Input>& inputs) {
    Dims shape;
    for (const auto& [argument, tensor] : inputs) {
        Dims wider = shape;
        wider.insert(wider.begin(), std::max<Index>(tensor.rank() - std::ssize(shape), 0), 1);
        auto size = wider.end() - tensor.rank();
        for (const Index own : tensor.shape()) {
            if (*size == 1) *size = own;
            if (*size++ == own || own == 1) continue;
            reject(name, "{} has shape {}, which does not broadcast with {}", argument,
                   tuple_text(tensor.shape()), tuple_text(shape));
        }
        shape = std::move(wider);
    }
    return shape;
}

// Gives the problem its dst and its epilogue, and the first input as its src.
ElementwiseProblem check_map(const char* name, std::vector<Input> inputs, const Output& dst,
                             const Epilogue& epilogue) {
    for (int number = 0; const Step& step : epilogue) {
        if (step.takes_pointer() && step.kind != Kind::bias) {
            inputs.push_back({text("the operand of epilogue step {}", number), step.operand});
        }
        ++number;
    }
    for (const Input& input : inputs) require_type(name, input.name, input.tensor, number_types);
    const Dims shape = common_shape(name, inputs);
    const auto whole = std::ranges::find_if(
        inputs, [&](const Input& input) { return input.tensor.shape() == shape; });
    const Tensor& first = inputs.front().tensor;

    ElementwiseProblem problem;
    problem.name = name;
    problem.in_place = true;
    problem.dst =
        resolve_output(name, dst,
                       {first.type, whole == inputs.end() ? Layout::dense(shape)
                                                          : nested_like(whole->tensor.layout)});
    require_type(name, "dst", problem.dst, number_types);
    problem.src = broadcast(first, problem.dst);
    problem.epilogue = resolve_epilogue(name, epilogue, problem.dst, bias_dim(problem.dst));
    return problem;
}

template <class Gradient>
ElementwiseProblem check_gradient(const char* name, const Gradient& gradient, const Tensor& dst) {
    const Tensor& src = gradient.forward.src;
    ElementwiseProblem problem;
    problem.name = name;
    problem.in_place = true;
    problem.value = Value::gradient;
    problem.roles = {.src = Role::dst_gradient, .dst = Role::src_gradient};
    problem.src = resolve_input(name, "dst_gradient", gradient.dst_gradient, dst);
    problem.dst = resolve_output(name, gradient.src_gradient, {src.type, nested_like(src.layout)},
                                 "src_gradient");
    require_type(name, "dst_gradient", problem.src, number_types);
    require_type(name, "src_gradient", problem.dst, number_types);
    problem.extras.push_back({.role = Role::src, .tensor = src, .in_place = true});
    return problem;
}

bool result_tells_slope(const Step& step) {
    switch (step.kind) {
        case Kind::relu:
        case Kind::clip:
        case Kind::tanh:
        case Kind::sigmoid:
        case Kind::exp:
        case Kind::sqrt: return true;
        case Kind::leaky_relu:
        case Kind::elu: return step.parameters[0] >= 0;
        default: return false;
    }
}

}  // namespace

std::string ElementwiseProblem::attributes() const {
    if (value == Value::gradient || value == Value::gradient_from_dst)
        return "of " + step.to_string();
    std::string list;
    for (const float scale : scales) list += text("{} {}", list.empty() ? "scales" : ",", scale);
    return list;
}

ElementwiseProblem check(const Elementwise& elementwise) {
    return check_map("elementwise", {{"src", elementwise.src}}, elementwise.dst,
                     elementwise.epilogue);
}

ElementwiseProblem check(const SrcGradient<Elementwise>& gradient) {
    constexpr const char* name = "elementwise gradient";
    const Elementwise& forward = gradient.forward;
    if (forward.epilogue.size() != 1) {
        reject(name, "the forward epilogue has {} steps, but must have one",
               forward.epilogue.size());
    }
    const Step& step = forward.epilogue.front();
    if (has_operand(step.kind)) {
        reject(name, "{} has an operand: compute such a gradient with Elementwise and Reduction",
               step.to_string());
    }
    const Tensor dst = check(forward).dst;
    ElementwiseProblem problem = check_gradient(name, gradient, dst);
    problem.step = {step.kind, {}, step.parameters};
    problem.epilogue =
        resolve_epilogue(name, gradient.epilogue, problem.dst, bias_dim(problem.dst));
    if (forward.gradient_from_dst) {
        if (!result_tells_slope(step)) {
            reject(name, "gradient_from_dst is set, but the gradient of {} needs src",
                   step.to_string());
        }
        problem.value = Value::gradient_from_dst;
        problem.extras = {{.role = Role::forward_dst, .tensor = dst, .in_place = true}};
    }
    return problem;
}

ElementwiseProblem check(const Select& select) {
    ElementwiseProblem problem =
        check_map("select", {{"src", select.src}, {"other", select.other}, {"mask", select.mask}},
                  select.dst, select.epilogue);
    problem.value = Value::selection;
    problem.extras = {
        {.role = Role::other, .tensor = broadcast(select.other, problem.dst), .in_place = true},
        {.role = Role::mask, .tensor = broadcast(select.mask, problem.dst), .in_place = true},
    };
    return problem;
}

ElementwiseProblem check(const Sum& sum) {
    constexpr const char* name = "sum";
    const std::size_t count = sum.sources.size();
    if (count == 0) reject(name, "sources is empty, but must have a tensor or more");
    if (!sum.scales.empty() && sum.scales.size() != count) {
        reject(name, "scales has {} numbers, but there are {} sources", sum.scales.size(), count);
    }
    for (int number = 0; const float scale : sum.scales) {
        if (!std::isfinite(scale))
            reject(name, "scale {} is {}, but must be finite", number, scale);
        ++number;
    }
    std::vector<Input> inputs;
    for (const Tensor& source : sum.sources)
        inputs.push_back({text("source {}", inputs.size()), source});

    ElementwiseProblem problem = check_map(name, std::move(inputs), sum.dst, sum.epilogue);
    problem.value = Value::sum;
    problem.roles.src = Role::sources;
    for (const Tensor& source : sum.sources)
        problem.sources.push_back(broadcast(source, problem.dst));
    problem.scales = sum.scales;
    problem.scales.resize(count, 1);
    return problem;
}

ElementwiseProblem check(const Prelu& prelu) {
    constexpr const char* name = "prelu";
    const std::vector<Input> inputs{{"src", prelu.src}, {"weights", prelu.weights}};
    if (common_shape(name, inputs) != prelu.src.shape()) {
        reject(name, "weights have shape {}, which does not broadcast to src {}",
               tuple_text(prelu.weights.shape()), tuple_text(prelu.src.shape()));
    }
    ElementwiseProblem problem = check_map(name, inputs, prelu.dst, {});
    problem.extras = {{Role::weights, prelu.weights}};
    problem.epilogue = {lanewise::prelu(broadcast(prelu.weights, problem.dst))};
    problem.leading_steps = {Role::weights};
    return problem;
}

ElementwiseProblem check(const Gradients<Prelu>& gradients) {
    constexpr const char* name = "prelu gradients";
    if (gradients.bias_gradient) reject(name, "bias_gradient is set, but there is no bias");
    const Tensor& weights = gradients.forward.weights;
    ElementwiseProblem problem = check_gradient(name, gradients, check(gradients.forward).dst);
    problem.step.kind = Kind::prelu;
    problem.extras.push_back({Role::weights, weights});
    if (gradients.weights_gradient) {
        problem.extras.push_back(
            {Role::weights_gradient, Tensor::dense(f32, weights.shape()), true});
    }
    return problem;
}

}  // namespace lanewise::ops
