#include "api/make_plan.hpp"
#include "cpu/windows/strategies.hpp"

namespace lanewise {

Plan plan(const Pooling& pooling, const PlanOptions& options) {
    return make_plan(pooling, cpu::pooling_strategies, options);
}

Plan plan(const SrcGradient<Pooling>& gradient, const PlanOptions& options) {
    return make_plan(gradient, cpu::pooling_gradient_strategies, options);
}

Plan plan(const Resampling& resampling, const PlanOptions& options) {
    return make_plan(resampling, cpu::resampling_strategies, options);
}

Plan plan(const SrcGradient<Resampling>& gradient, const PlanOptions& options) {
    return make_plan(gradient, cpu::resampling_strategies, options);
}

Plan plan(const LocalResponseNorm& norm, const PlanOptions& options) {
    return make_plan(norm, cpu::response_strategies, options);
}

Plan plan(const SrcGradient<LocalResponseNorm>& gradient, const PlanOptions& options) {
    return make_plan(gradient, cpu::response_strategies, options);
}

}  // namespace lanewise
