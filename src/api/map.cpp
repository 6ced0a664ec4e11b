#include "api/make_plan.hpp"
#include "cpu/map/strategies.hpp"

namespace lanewise {

Plan plan(const Reorder& reorder, const PlanOptions& options) {
    return make_plan(reorder, cpu::reorder_strategies, options);
}

Plan plan(const Concat& concat, const PlanOptions& options) {
    return make_plan(concat, cpu::concat_strategies, options);
}

Plan plan(const Shuffle& shuffle, const PlanOptions& options) {
    return make_plan(shuffle, cpu::shuffle_strategies, options);
}

Plan plan(const SrcGradient<Shuffle>& gradient, const PlanOptions& options) {
    return make_plan(gradient, cpu::shuffle_strategies, options);
}

Plan plan(const Elementwise& elementwise, const PlanOptions& options) {
    return make_plan(elementwise, cpu::elementwise_strategies, options);
}

Plan plan(const SrcGradient<Elementwise>& gradient, const PlanOptions& options) {
    return make_plan(gradient, cpu::elementwise_strategies, options);
}

Plan plan(const Select& select, const PlanOptions& options) {
    return make_plan(select, cpu::elementwise_strategies, options);
}

Plan plan(const Sum& sum, const PlanOptions& options) {
    return make_plan(sum, cpu::elementwise_strategies, options);
}

Plan plan(const Prelu& prelu, const PlanOptions& options) {
    return make_plan(prelu, cpu::elementwise_strategies, options);
}

Plan plan(const Gradients<Prelu>& gradients, const PlanOptions& options) {
    return make_plan(gradients, cpu::elementwise_strategies, options);
}

}  // namespace lanewise
