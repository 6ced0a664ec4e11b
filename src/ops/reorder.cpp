#include "ops/reorder.hpp"

#include "core/fail.hpp"
#include "ops/quantization.hpp"

namespace lanewise::ops {
namespace {

void check_conversion(const char* name, std::string_view argument, DataType from, DataType to) {
    const auto is_index = [](DataType type) { return type == s32 || type == s64; };
    if ((from != s64 && to != s64) || (is_index(from) && is_index(to))) return;
    unsupported(name, "{} is {} and dst is {}, but s64 goes only to and from s32 and s64", argument,
                name_of(from), name_of(to));
}

}  // namespace

ReorderProblem check(const Reorder& reorder) {
    constexpr const char* name = "reorder";
    ReorderProblem problem;
    problem.name = name;
    problem.src = reorder.src;
    problem.dst =
        resolve_output(name, reorder.dst, Tensor::dense(reorder.src.type, reorder.src.shape()));
    problem.epilogue = resolve_epilogue(name, reorder.epilogue, problem.dst, bias_dim(problem.dst));
    constexpr Variation any{.grouped = ~0U};
    add_quantization(problem, Role::src, problem.src, reorder.src_quantization, any, any);
    add_quantization(problem, Role::dst, problem.dst, reorder.dst_quantization, any, any);
    check_conversion(name, "src", problem.src.type, problem.dst.type);
    if ((problem.src.type == s64 || problem.dst.type == s64) && !problem.is_copy()) {
        unsupported(name, "it has a tensor of s64, and so cannot have quantisation or an epilogue");
    }
    return problem;
}

std::string ConcatProblem::attributes() const { return text("axis {}", axis); }

ConcatProblem check(const Concat& concat) {
    constexpr const char* name = "concat";
    const Types types = {f32, bf16, f16, f8_e4m3, f8_e5m2, s32, s8, u8, s64};
    if (concat.sources.empty()) reject(name, "sources is empty, but must have a tensor or more");
    const Tensor& first = concat.sources.front();
    ConcatProblem problem;
    problem.name = name;
    problem.roles.src = Role::sources;
    problem.sources = concat.sources;
    const int axis = problem.axis = checked_axis(name, concat.axis, "source 0", first);

    Dims shape = first.shape();
    Index total = 0;
    for (int number = 0; const Tensor& source : concat.sources) {
        const std::string argument = text("source {}", number++);
        if (source.rank() == first.rank()) shape[axis] = source.size(axis);
        if (source.shape() != shape) {
            reject(name, "{} has shape {}, but must match source 0 {} outside axis {}", argument,
                   tuple_text(source.shape()), tuple_text(first.shape()), axis);
        }
        require_type(name, argument, source, types);
        check_conversion(name, argument, source.type, concat.dst.type.value_or(first.type));
        const std::optional<Index> more = checked_multiply_add(1, shape[axis], total);
        if (!more) reject(name, "the sum of the sizes along axis {} overflows", axis);
        total = *more;
    }
    shape[axis] = total;
    const Tensor& largest = *std::ranges::max_element(concat.sources, {}, &Tensor::elements);
    problem.dst =
        resolve_output(name, concat.dst, {first.type, nested_like(largest.layout, shape)});
    require_type(name, "dst", problem.dst, types);
    return problem;
}

std::string ShuffleProblem::attributes() const { return text("axis {}, {} groups", axis, groups); }

ShuffleProblem check(const Shuffle& shuffle) {
    constexpr const char* name = "shuffle";
    const Tensor& src = shuffle.src;
    ShuffleProblem problem;
    problem.name = name;
    problem.src = src;
    problem.axis = checked_axis(name, shuffle.axis, "src", src);
    problem.groups = shuffle.groups;
    if (shuffle.groups < 1 || src.size(problem.axis) % shuffle.groups != 0) {
        reject(name, "groups is {}, but must be 1 or more and divide the {} elements of axis {}",
               shuffle.groups, src.size(problem.axis), problem.axis);
    }
    problem.dst = resolve_output(name, shuffle.dst, {src.type, nested_like(src.layout)});
    require_type(name, "src", src, number_types);
    require_type(name, "dst", problem.dst, number_types);
    return problem;
}

ShuffleProblem check(const SrcGradient<Shuffle>& gradient) {
    constexpr const char* name = "shuffle gradient";
    const Tensor& src = gradient.forward.src;
    ShuffleProblem problem = check(gradient.forward);
    problem.name = name;
    problem.roles = {.src = Role::dst_gradient, .dst = Role::src_gradient};
    problem.groups = src.size(problem.axis) / problem.groups;
    problem.src = resolve_input(name, "dst_gradient", gradient.dst_gradient, problem.dst);
    problem.dst = resolve_output(name, gradient.src_gradient, {src.type, nested_like(src.layout)},
                                 "src_gradient");
    require_type(name, "dst_gradient", problem.src, number_types);
    require_type(name, "src_gradient", problem.dst, number_types);
    problem.epilogue =
        resolve_epilogue(name, gradient.epilogue, problem.dst, bias_dim(problem.dst));
    return problem;
}

Tensor spread(const Tensor& part, const Dims& shape) {
    std::vector<std::vector<Layout::Piece>> pieces;
    for (int dim = 0; dim < part.rank(); ++dim) {
        pieces.push_back(
            {{part.size(dim), part.layout.stride(dim)}, {shape[dim] / part.size(dim), 0}});
    }
    return {part.type, Layout::from_pieces(shape, pieces, part.layout.offset())};
}

}  // namespace lanewise::ops
