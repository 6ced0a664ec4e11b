#include "api/make_plan.hpp"
#include "cpu/matmul/strategies.hpp"

namespace lanewise {

Plan plan(const Matmul& matmul, const PlanOptions& options) {
    ops::MatmulProblem problem = ops::check(matmul);
    const auto strategies = cpu::matmul_strategies(problem);
    return make_plan(std::move(problem), strategies, options);
}

}  // namespace lanewise
