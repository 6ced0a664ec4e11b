#include "api/make_plan.hpp"
#include "cpu/matmul/strategies.hpp"

namespace lanewise {

Plan plan(const Matmul& matmul, const PlanOptions& options) {
    return make_plan(matmul, cpu::matmul_strategies, options);
}

}  // namespace lanewise
