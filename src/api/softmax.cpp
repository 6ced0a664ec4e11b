#include "api/make_plan.hpp"
#include "cpu/attention/strategies.hpp"
#include "cpu/softmax/strategies.hpp"

namespace lanewise {

Plan plan(const Softmax& softmax, const PlanOptions& options) {
    return make_plan(softmax, cpu::softmax_strategies, options);
}

Plan plan(const SrcGradient<Softmax>& gradient, const PlanOptions& options) {
    return make_plan(gradient, cpu::softmax_strategies, options);
}

Plan plan(const Attention& attention, const PlanOptions& options) {
    return make_plan(attention, cpu::attention_strategies, options);
}

}  // namespace lanewise
