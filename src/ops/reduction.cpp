#include "ops/reduction.hpp"

#include <array>
#include <cmath>

#include "core/fail.hpp"

namespace lanewise::ops {
namespace {

using Kind = Reduction::Kind;

constexpr const char* name = "reduction";
constexpr std::array kind_names{"sum",     "mean",      "maximum", "minimum",
                                "product", "power_sum", "norm"};

bool has_powers(Kind kind) { return kind == Kind::power_sum || kind == Kind::norm; }

std::bitset<max_rank> resolve_axes(const Dims& axes, const Tensor& src) {
    const int rank = src.rank();
    std::bitset<max_rank> reduced(axes.empty() ? (1U << rank) - 1 : 0);
    for (const Index axis : axes) {
        if (axis < -rank || axis >= rank) {
            reject(name, "axes are {}, but src {} has no axis {}", tuple_text(axes),
                   tuple_text(src.shape()), axis);
        }
        const Index dim = axis < 0 ? axis + rank : axis;
        if (reduced[dim]) reject(name, "axes {} name dimension {} twice", tuple_text(axes), dim);
        reduced.set(dim);
    }
    return reduced;
}

void check_powers(const Reduction& reduction) {
    if (!std::isnormal(reduction.p) || reduction.p < 0) {
        reject(name, "p is {}, but must be positive and finite", reduction.p);
    }
    for (const auto& [field, value] :
         {std::pair("epsilon", reduction.epsilon), std::pair("at_least", reduction.at_least)}) {
        if (!std::isfinite(value) || value < 0) {
            reject(name, "{} is {}, but must be finite and not negative", field, value);
        }
    }
}

DataType default_type(const Reduction& reduction) {
    const Kind kind = reduction.kind;
    if (is_float(reduction.src.type)) return reduction.src.type;
    if (!reduction.epilogue.empty()) return f32;
    if (kind == Kind::maximum || kind == Kind::minimum) return reduction.src.type;
    return kind == Kind::sum ? s32 : f32;
}

Layout default_layout(const ReductionProblem& problem, bool keep_dims) {
    const Layout& src = problem.src.layout;
    Dims shape;
    std::vector<std::vector<Layout::Piece>> pieces;
    for (int dim = 0; dim < src.rank(); ++dim) {
        if (!problem.reduced[dim]) {
            shape.push_back(src.size(dim));
            pieces.emplace_back(src.pieces(dim).begin(), src.pieces(dim).end());
        } else if (keep_dims) {
            shape.push_back(1);
            pieces.emplace_back();
        }
    }
    return nested_like(Layout::from_pieces(shape, pieces));
}

}  // namespace

Index ReducingProblem::terms() const {
    Index count = 1;
    for (int dim = 0; dim < src.rank(); ++dim) count *= reduced[dim] ? src.size(dim) : 1;
    return count;
}

Dims ReducingProblem::collapsed(Dims shape) const {
    for (int dim = 0; dim < src.rank(); ++dim) {
        if (reduced[dim]) shape[dim] = 1;
    }
    return shape;
}

Tensor ReductionProblem::with_axes(const Tensor& tensor) const {
    if (tensor.rank() == src.rank()) return tensor;
    std::vector<std::vector<Layout::Piece>> pieces(src.rank());
    for (int dim = 0, kept = 0; dim < src.rank(); ++dim) {
        if (reduced[dim]) continue;
        const auto own = tensor.layout.pieces(kept++);
        pieces[dim].assign(own.begin(), own.end());
    }
    return {tensor.type, Layout::from_pieces(collapsed(src.shape()), pieces)};
}

std::string ReductionProblem::attributes() const {
    Dims axes;
    for (int dim = 0; dim < src.rank(); ++dim) {
        if (reduced[dim]) axes.push_back(dim);
    }
    return text("{} over {}", kind_names[static_cast<int>(kind)], tuple_text(axes)) +
           (has_powers(kind) ? text(", p {}, epsilon {}, at_least {}", p, epsilon, at_least) : "");
}

ReductionProblem check(const Reduction& reduction) {
    require_type(name, "src", reduction.src, reducible_types);
    if (static_cast<std::size_t>(reduction.kind) >= kind_names.size()) {
        reject(name, "kind is {}, which is no Reduction::Kind", static_cast<int>(reduction.kind));
    }
    if (has_powers(reduction.kind)) check_powers(reduction);
    ReductionProblem problem;
    problem.name = name;
    problem.src = reduction.src;
    problem.reduced = resolve_axes(reduction.axes, reduction.src);
    problem.kind = reduction.kind;
    problem.p = reduction.p;
    problem.epsilon = reduction.epsilon;
    problem.at_least = reduction.at_least;
    problem.dst =
        resolve_output(name, reduction.dst,
                       {default_type(reduction), default_layout(problem, reduction.keep_dims)});
    require_type(name, "dst", problem.dst, number_types);
    problem.epilogue =
        resolve_epilogue(name, reduction.epilogue, problem.dst, problem.dst.rank() - 1);
    return problem;
}

}  // namespace lanewise::ops
