#include "api/make_plan.hpp"
#include "cpu/convolution/strategies.hpp"
#include "cpu/transposed/strategies.hpp"

namespace lanewise {

Plan plan(const Convolution& convolution, const PlanOptions& options) {
    return make_plan(convolution, cpu::convolution_strategies, options);
}

Plan plan(const SrcGradient<Convolution>& gradient, const PlanOptions& options) {
    return make_plan(gradient, cpu::transposed_strategies, options);
}

Plan plan(const TransposedConvolution& convolution, const PlanOptions& options) {
    return make_plan(convolution, cpu::transposed_strategies, options);
}

Plan plan(const SrcGradient<TransposedConvolution>& gradient, const PlanOptions& options) {
    return make_plan(gradient, cpu::convolution_strategies, options);
}

}  // namespace lanewise
