#include "api/make_plan.hpp"
#include "ops/convolution.hpp"

namespace lanewise {

Plan plan(const TransposedConvolution& convolution, const PlanOptions& options) {
    return make_plan(ops::check(convolution), {}, options);
}

Plan plan(const SrcGradient<Convolution>& gradient, const PlanOptions& options) {
    return make_plan(ops::check(gradient), {}, options);
}

}  // namespace lanewise
