#include "api/make_plan.hpp"
#include "cpu/filter_gradient/strategies.hpp"

namespace lanewise {

Plan plan(const WeightsGradient<Convolution>& gradient, const PlanOptions& options) {
    return make_plan(gradient, cpu::filter_gradient_strategies, options);
}

Plan plan(const WeightsGradient<TransposedConvolution>& gradient, const PlanOptions& options) {
    return make_plan(gradient, cpu::filter_gradient_strategies, options);
}

}  // namespace lanewise
