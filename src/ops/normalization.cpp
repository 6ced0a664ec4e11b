#include "ops/normalization.hpp"

#include <array>
#include <cmath>

#include "core/fail.hpp"
#include "ops/quantization.hpp"

namespace lanewise::ops {
namespace {

constexpr std::array statistics_names{"computed", "written", "given"};

NormalizationProblem by_layer(const char* name, const Tensor& src, int axis) {
    NormalizationProblem problem;
    problem.name = name;
    problem.src = src;
    for (int dim = checked_axis(name, axis, "src", src); dim < src.rank(); ++dim)
        problem.reduced.set(dim);
    return problem;
}

NormalizationProblem by_channel(const char* name, const Tensor& src) {
    if (src.rank() < 2) {
        reject(name, "src has shape {}, but must be (N, C, space...)", tuple_text(src.shape()));
    }
    NormalizationProblem problem;
    problem.name = name;
    problem.src = src;
    problem.by_channel = true;
    for (int dim = 2; dim < src.rank(); ++dim) problem.reduced.set(dim);
    return problem;
}

void add_parameter(NormalizationProblem& problem, Role role, const std::optional<Tensor>& given) {
    if (!given) return;
    require_type(problem.name, name_of(role), *given, wide_floats);
    if (given->shape() != problem.weights_shape()) {
        reject(problem.name, "{} has shape {}, but for src {} it must be {}", name_of(role),
               tuple_text(given->shape()), tuple_text(problem.src.shape()),
               tuple_text(problem.weights_shape()));
    }
    if (!given->layout.is_strided()) {
        unsupported(problem.name, "{} is blocked, but must be strided", name_of(role));
    }
    problem.extras.push_back({role, *given});
}

void add_statistics(NormalizationProblem& problem) {
    if (static_cast<std::size_t>(problem.statistics) >= statistics_names.size()) {
        reject(problem.name, "statistics is {}, which is no Statistics",
               static_cast<int>(problem.statistics));
    }
    if (problem.statistics == Statistics::computed) return;
    const Tensor tensor = Tensor::dense(f32, problem.statistics_shape());
    const bool written = problem.statistics == Statistics::written;
    if (problem.centred) problem.extras.push_back({Role::mean, tensor, written});
    problem.extras.push_back({Role::variance, tensor, written});
}

// Takes the fields that all four operators have.
template <class Operator>
NormalizationProblem complete(NormalizationProblem problem, const Operator& given) {
    const char* name = problem.name;
    require_type(name, "src", given.src, reducible_types);
    if (!std::isfinite(given.epsilon) || given.epsilon < 0) {
        reject(name, "epsilon is {}, but must be finite and not negative", given.epsilon);
    }
    problem.epsilon = given.epsilon;
    problem.statistics = given.statistics;
    problem.in_place = true;
    problem.dst = resolve_output(name, given.dst, {given.src.type, nested_like(given.src.layout)});
    require_type(name, "dst", problem.dst, number_types);
    add_parameter(problem, Role::weights, given.weights);
    add_parameter(problem, Role::bias, given.bias);
    add_statistics(problem);
    problem.epilogue = resolve_epilogue(name, given.epilogue, problem.dst,
                                        problem.by_channel ? 1 : given.src.rank() - 1);
    quantize_result(problem, given.dst_quantization);
    return problem;
}

}  // namespace

Dims NormalizationProblem::weights_shape() const {
    Dims shape;
    for (int dim = 0; dim < src.rank(); ++dim) {
        if (weights_vary(dim)) shape.push_back(src.size(dim));
    }
    return shape;
}

Dims NormalizationProblem::statistics_shape() const {
    Dims shape;
    for (int dim = 0; dim < src.rank(); ++dim) {
        if (!reduced[dim]) shape.push_back(src.size(dim) / (dim == 1 ? group : 1));
    }
    return shape;
}

std::string NormalizationProblem::attributes() const {
    return text("{} statistics {}, epsilon {}", statistics_names[static_cast<int>(statistics)],
                tuple_text(statistics_shape()), epsilon);
}

NormalizationProblem check(const LayerNormalization& normalization) {
    return complete(by_layer("layer normalization", normalization.src, normalization.axis),
                    normalization);
}

NormalizationProblem check(const RmsNormalization& normalization) {
    auto problem = by_layer("rms normalization", normalization.src, normalization.axis);
    problem.centred = false;
    return complete(std::move(problem), normalization);
}

NormalizationProblem check(const GroupNormalization& normalization) {
    auto problem = by_channel("group normalization", normalization.src);
    const Index channels = problem.src.size(1);
    if (normalization.groups < 1 || channels % normalization.groups != 0) {
        reject(problem.name,
               "groups is {}, but must be 1 or more and divide the {} channels of src",
               normalization.groups, channels);
    }
    problem.group = std::max<Index>(channels / normalization.groups, 1);
    return complete(std::move(problem), normalization);
}

NormalizationProblem check(const BatchNormalization& normalization) {
    auto problem = by_channel("batch normalization", normalization.src);
    problem.reduced.set(0);
    return complete(std::move(problem), normalization);
}

NormalizationProblem differentiate(NormalizationProblem forward, const GradientResults& results) {
    NormalizationProblem problem = std::move(forward);
    const char* name = problem.name;
    require_type(name, "src", problem.src, wide_floats);
    const Tensor dst_gradient =
        resolve_input(name, "dst_gradient", results.dst_gradient, problem.dst);
    require_type(name, "dst_gradient", dst_gradient, wide_floats);
    problem.roles.dst = Role::src_gradient;
    problem.dst =
        resolve_output(name, results.src_gradient,
                       {problem.src.type, nested_like(problem.src.layout)}, "src_gradient");
    require_type(name, "src_gradient", problem.dst, wide_floats);
    problem.epilogue.clear();
    problem.trailing_steps.clear();
    problem.saturates = false;

    std::erase_if(problem.extras, [](const Extra& extra) {
        return extra.role != Role::weights && extra.role != Role::mean &&
               extra.role != Role::variance;
    });
    for (Extra& extra : problem.extras) extra.written = false;
    problem.extras.push_back(
        {.role = Role::dst_gradient, .tensor = dst_gradient, .in_place = true});
    const Tensor sums = Tensor::dense(f32, problem.weights_shape());
    if (results.weights_gradient) problem.extras.push_back({Role::weights_gradient, sums, true});
    if (results.bias_gradient) problem.extras.push_back({Role::bias_gradient, sums, true});
    return problem;
}

}  // namespace lanewise::ops
