#include "cpu/matmul/strategies.hpp"

#include <array>

#include "cpu/gemm/layouts.hpp"
#include "cpu/staged.hpp"

namespace lanewise::cpu {
namespace {

using ops::MatmulProblem;

ProductLayouts row_major(const MatmulProblem& problem) {
    return {.src_k_dim = problem.src.rank() - 1, .column_dim = problem.column_dim()};
}

bool fits(const MatmulProblem& problem) { return row_major(problem).fit(problem); }

MatmulProblem simplify(MatmulProblem problem) {
    row_major(problem).simplify(problem);
    return problem;
}

}  // namespace

std::span<const MatmulStrategy> matmul_strategies() {
    static const std::array list{either<MatmulProblem, fits, brgemm_matmul,
                                        staged<MatmulProblem, simplify, brgemm_matmul>>()};
    return list;
}

}  // namespace lanewise::cpu
