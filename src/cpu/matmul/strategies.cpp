#include "cpu/matmul/strategies.hpp"

#include <array>
#include <utility>

#include "cpu/gemm/layouts.hpp"
#include "cpu/matmul/matrices.hpp"
#include "cpu/staged.hpp"

namespace lanewise::cpu {
namespace {

using ops::MatmulProblem;

ProductLayouts brgemm_layouts(const MatmulProblem& problem) {
    return {.src_k_dim = has_transposed_src(problem) ? -1 : problem.src.rank() - 1,
            .column_dim = problem.column_dim()};
}

DataType staged_src_type(const MatmulProblem& problem, const jit::Target& target) {
    return has_transposed_src(problem) ? problem.src.type : brgemm_src_type(problem, target);
}

bool fits(const MatmulProblem& problem, const jit::Target& target) {
    return brgemm_layouts(problem).fit(problem) &&
           problem.src.type == staged_src_type(problem, target);
}

// A row that a broadcast repeats is held once.
Layout dense_but_for_repeats(const Layout& src) {
    Dims shape = src.shape();
    for (int dim = 0; src.is_strided() && dim + 1 < src.rank(); ++dim) {
        if (src.stride(dim) == 0 && src.elements() > 0) shape[dim] = 1;
    }
    return Layout::dense(shape).broadcast_to(src.shape());
}

MatmulProblem simplify(MatmulProblem problem, const jit::Target& target) {
    const Tensor given = problem.src;
    brgemm_layouts(problem).simplify(problem);
    problem.src.type = staged_src_type(problem, target);
    if (problem.src != given) problem.src.layout = dense_but_for_repeats(given.layout);
    return problem;
}

// Whether a tensor of 4 bits has every stride even, but for one of 1 along `dim`.
bool pairs_along(const Tensor& tensor, int dim) {
    for (int other = 0; other < tensor.rank(); ++other) {
        const Index stride = tensor.layout.stride(other);
        if (stride % 2 != 0 && (other != dim || stride != 1)) return false;
    }
    return true;
}

bool weights_pair_up(const MatmulProblem& problem) {
    const Tensor& weights = *problem.weights;
    if (!is_int4(weights.type)) return true;
    const MatrixStrides strides(problem, weights);
    if (strides.n == 1) return pairs_along(weights, problem.has_n() ? weights.rank() - 1 : -1);
    return strides.k == 1 && pairs_along(weights, problem.weights_k_dim());
}

bool part_fits(const MatmulProblem& problem, const ops::Extra& part) {
    const bool is_own = part.role == Role::weights_zero_points ||
                        (part.role == Role::weights_scales && problem.has_groups(part.role));
    if (!is_own) return true;
    const int n_dim = problem.has_n() ? part.tensor.rank() - 1 : -1;
    const Index stride = n_dim < 0 ? 0 : part.tensor.layout.stride(n_dim);
    return (stride == 0 || stride == 1) &&
           (!is_int4(part.tensor.type) || pairs_along(part.tensor, n_dim));
}

// It copies src in any case.
ProductLayouts gemv_layouts(const MatmulProblem& problem) {
    return {.src_k_dim = -1, .column_dim = problem.column_dim()};
}

bool fits_gemv(const MatmulProblem& problem) {
    return gemv_layouts(problem).fit(problem) && weights_pair_up(problem) &&
           std::ranges::all_of(problem.extras,
                               [&](const ops::Extra& part) { return part_fits(problem, part); });
}

MatmulProblem simplify_for_gemv(MatmulProblem problem) {
    gemv_layouts(problem).simplify(problem);
    if (!weights_pair_up(problem)) {
        // Column by column, each from the start of a byte.
        const Dims& shape = problem.weights->shape();
        const int k_dim = problem.weights_k_dim();
        Dims strides(shape.size(), 1);
        Index stride = round_up(problem.k, 2);
        for (auto dim = static_cast<int>(shape.size()); dim-- > 0;) {
            if (dim != k_dim) strides[dim] = std::exchange(stride, stride * shape[dim]);
        }
        problem.weights->layout = Layout::strided(shape, strides);
    }
    for (ops::Extra& part : problem.extras) {
        if (part_fits(problem, part)) continue;
        part.tensor =
            Tensor::dense(is_int4(part.tensor.type) ? s8 : part.tensor.type, part.tensor.shape());
    }
    return problem;
}

constexpr ProductLayouts any_strides{.src_k_dim = -1, .column_dim = -1};

bool has_no_blocks(const MatmulProblem& problem) { return any_strides.fit(problem); }

MatmulProblem without_blocks(MatmulProblem problem) {
    any_strides.simplify(problem);
    return problem;
}

}  // namespace

std::span<const MatmulStrategy> matmul_strategies() {
    static const std::array list{
        either<MatmulProblem, fits, brgemm_matmul,
               staged<MatmulProblem, simplify, brgemm_matmul>>(),
        either<MatmulProblem, fits_gemv, gemv_matmul,
               staged<MatmulProblem, simplify_for_gemv, gemv_matmul>>(),
        either<MatmulProblem, has_no_blocks, few_columns_matmul,
               staged<MatmulProblem, without_blocks, few_columns_matmul>>(),
    };
    return list;
}

}  // namespace lanewise::cpu
