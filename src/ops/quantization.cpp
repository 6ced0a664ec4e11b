#include "ops/quantization.hpp"

#include "core/fail.hpp"

namespace lanewise::ops {
namespace {

void add_part(Problem& problem, Role role, Role of, const Tensor& tensor, const Tensor& part,
              Variation variation) {
    const auto refuse = [&](const std::string& rule) {
        reject(problem.name, "{} have shape {}, but for {} {} {}", name_of(role),
               tuple_text(part.shape()), name_of(of), tuple_text(tensor.shape()), rule);
    };
    if (part.rank() > tensor.rank()) refuse("they must have no more dimensions");
    if (!part.layout.is_strided()) {
        unsupported(problem.name, "{} are blocked, but must be strided", name_of(role));
    }
    Dims shape = part.shape();
    shape.insert(shape.begin(), tensor.rank() - part.rank(), 1);
    for (int dim = 0; dim < tensor.rank(); ++dim) {
        const Index size = shape[dim];
        const Index whole = tensor.size(dim);
        if (size == 1) continue;
        if ((variation.grouped >> dim & 1U) != 0) {
            if (size == whole || (size > 0 && size < whole && whole % size == 0)) continue;
            refuse(text("their size along dimension {} must divide {}", dim, whole));
        }
        if ((variation.varying >> dim & 1U) == 0)
            refuse(text("they cannot vary along dimension {}", dim));
        if (size != whole)
            refuse(text("their size along dimension {} must be 1 or {}", dim, whole));
    }
    problem.extras.push_back({role, {part.type, part.layout.broadcast_to(shape)}});
}

// A part with the rank of dst, as an operand.
Tensor along_dst(const Problem& problem, const Tensor& part) {
    return {part.type, part.layout.broadcast_to(problem.dst.shape())};
}

}  // namespace

void add_quantization(Problem& problem, Role role, const Tensor& tensor, const Quantization& given,
                      Variation scales, Variation zero_points) {
    const auto [scales_role, zero_points_role] =
        role == Role::src       ? std::pair(Role::src_scales, Role::src_zero_points)
        : role == Role::weights ? std::pair(Role::weights_scales, Role::weights_zero_points)
                                : std::pair(Role::dst_scales, Role::dst_zero_points);
    if (given.scales) {
        require_type(problem.name, name_of(scales_role), *given.scales, wide_floats);
        add_part(problem, scales_role, role, tensor, *given.scales, scales);
    }
    if (!given.zero_points) return;
    if (is_float(tensor.type)) {
        reject(problem.name, "{} is {} and has zero points, but only integers can", name_of(role),
               name_of(tensor.type));
    }
    if (given.zero_points->type != tensor.type) {
        require_type(problem.name, name_of(zero_points_role), *given.zero_points, {s32, s8, u8});
    }
    add_part(problem, zero_points_role, role, tensor, *given.zero_points, zero_points);
}

void limit_src_zero_points(Problem& problem) {
    for (Extra& extra : problem.extras) {
        if (extra.role == Role::src_zero_points && extra.tensor.type != problem.src.type)
            extra.limited_to = problem.src.type;
    }
}

void scale_result(Problem& problem, Role scales, const Dims& strides) {
    const Tensor* part = problem.extra(scales);
    if (part == nullptr) return;
    problem.epilogue.insert(
        problem.epilogue.begin() + std::ssize(problem.leading_steps),
        multiply(Tensor::strided(part->type, problem.dst.shape(), strides, part->layout.offset())));
    problem.leading_steps.push_back(scales);
}

std::optional<Step> saturation(const Problem& problem) {
    if (!is_float8(problem.dst.type) || problem.extra(Role::dst_scales) == nullptr)
        return std::nullopt;
    const float largest = problem.dst.type == f8_e4m3 ? 448 : 57'344;
    return clip(-largest, largest);
}

void quantize_result(Problem& problem, const Quantization& given, Variation variation) {
    add_quantization(problem, Role::dst, problem.dst, given, variation, variation);
    if (const Tensor* scales = problem.extra(Role::dst_scales)) {
        problem.epilogue.push_back(multiply_by_reciprocal(along_dst(problem, *scales)));
        problem.trailing_steps.push_back(Role::dst_scales);
    }
    if (const Tensor* zero_points = problem.extra(Role::dst_zero_points)) {
        problem.epilogue.push_back(add(along_dst(problem, *zero_points)));
        problem.trailing_steps.push_back(Role::dst_zero_points);
    }
    if (const std::optional<Step> step = saturation(problem)) {
        problem.epilogue.push_back(*step);
        problem.saturates = true;
    }
}

}  // namespace lanewise::ops
