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

bool fits(const MatmulProblem& problem, const jit::Target& target) {
    return row_major(problem).fit(problem) && problem.src.type == brgemm_src_type(problem, target);
}

MatmulProblem simplify(MatmulProblem problem, const jit::Target& target) {
    row_major(problem).simplify(problem);
    if (const DataType type = brgemm_src_type(problem, target); type != problem.src.type) {
        problem.src = Tensor::dense(type, problem.src.shape());
    }
    return problem;
}

}  // namespace

std::span<const MatmulStrategy> matmul_strategies() {
    static const std::array list{either<MatmulProblem, fits, brgemm_matmul,
                                        staged<MatmulProblem, simplify, brgemm_matmul>>()};
    return list;
}

}  // namespace lanewise::cpu
