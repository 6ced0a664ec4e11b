#include "api/make_plan.hpp"
#include "cpu/convolution/strategies.hpp"

namespace lanewise {

Plan plan(const Convolution& convolution, const PlanOptions& options) {
    return make_plan(ops::check(convolution), cpu::convolution_strategies(), options);
}

Plan plan(const SrcGradient<TransposedConvolution>& gradient, const PlanOptions& options) {
    return make_plan(ops::check(gradient), cpu::convolution_strategies(), options);
}

}  // namespace lanewise
