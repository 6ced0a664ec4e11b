#include "api/make_plan.hpp"
#include "cpu/convolution/strategies.hpp"

namespace lanewise {

Plan plan(const Convolution& convolution, const PlanOptions& options) {
    ops::ConvolutionProblem problem = ops::check(convolution);
    const auto strategies = cpu::convolution_strategies(problem);
    return make_plan(std::move(problem), strategies, options);
}

}  // namespace lanewise
