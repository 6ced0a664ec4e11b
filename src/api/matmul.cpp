#include "lanewise/matmul.hpp"

#include "api/make_plan.hpp"
#include "cpu/matmul/strategies.hpp"

namespace lanewise {

Plan plan(const Matmul& matmul, const PlanOptions& options) {
    auto problem = ops::check(matmul);
    if (!problem.src.layout.is_strided() || !problem.dst.layout.is_strided() ||
        !problem.weights->layout.is_strided() || !ops::is_contiguous(problem.src.layout, -1))
        throw Error(Error::Kind::unsupported,
                    "matmul: tensors must be strided, and src must be adjacent along K");
    return make_plan(std::move(problem), cpu::matmul_strategies(), options);
}

}  // namespace lanewise
