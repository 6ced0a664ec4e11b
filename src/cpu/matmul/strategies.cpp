#include "cpu/matmul/strategies.hpp"

#include "cpu/gemm/layouts.hpp"
#include "cpu/staged.hpp"

namespace lanewise::cpu {
namespace {

using ops::MatmulProblem;

ProductLayouts row_major(const MatmulProblem& problem) {
    return {.src_k_dim = problem.src.rank() - 1, .column_dim = problem.column_dim()};
}

MatmulProblem simplify(MatmulProblem problem) {
    row_major(problem).simplify(problem);
    return problem;
}

}  // namespace

std::span<const MatmulStrategy> matmul_strategies(const MatmulProblem& problem) {
    return staged_unless<MatmulProblem, simplify, brgemm_matmul>(row_major(problem).fit(problem));
}

}  // namespace lanewise::cpu
