#include "lanewise/convolution.hpp"

#include "api/make_plan.hpp"
#include "cpu/convolution/strategies.hpp"

namespace lanewise {

Plan plan(const Convolution& convolution, const PlanOptions& options) {
    auto problem = ops::check(convolution);
    if (!problem.src.layout.is_strided() || !problem.dst.layout.is_strided() ||
        !problem.weights->layout.is_strided() || !ops::is_contiguous(problem.src.layout, 1))
        throw Error(Error::Kind::unsupported,
                    "convolution: tensors must be strided, and src must have adjacent channels");
    return make_plan(std::move(problem), cpu::convolution_strategies(), options);
}

}  // namespace lanewise
