#include "api/make_plan.hpp"
#include "cpu/map/strategies.hpp"

namespace lanewise {

Plan plan(const Reorder& reorder, const PlanOptions& options) {
    return make_plan(ops::check(reorder), cpu::reorder_strategies(), options);
}

Plan plan(const Concat& concat, const PlanOptions& options) {
    return make_plan(ops::check(concat), cpu::concat_strategies(), options);
}

Plan plan(const Shuffle& shuffle, const PlanOptions& options) {
    return make_plan(ops::check(shuffle), cpu::shuffle_strategies(), options);
}

Plan plan(const SrcGradient<Shuffle>& gradient, const PlanOptions& options) {
    return make_plan(ops::check(gradient), cpu::shuffle_strategies(), options);
}

Plan plan(const Elementwise& elementwise, const PlanOptions& options) {
    return make_plan(ops::check(elementwise), cpu::elementwise_strategies(), options);
}

Plan plan(const SrcGradient<Elementwise>& gradient, const PlanOptions& options) {
    return make_plan(ops::check(gradient), cpu::elementwise_strategies(), options);
}

Plan plan(const Select& select, const PlanOptions& options) {
    return make_plan(ops::check(select), cpu::elementwise_strategies(), options);
}

Plan plan(const Sum& sum, const PlanOptions& options) {
    return make_plan(ops::check(sum), cpu::elementwise_strategies(), options);
}

Plan plan(const Prelu& prelu, const PlanOptions& options) {
    return make_plan(ops::check(prelu), cpu::elementwise_strategies(), options);
}

Plan plan(const Gradients<Prelu>& gradients, const PlanOptions& options) {
    return make_plan(ops::check(gradients), cpu::elementwise_strategies(), options);
}

}  // namespace lanewise
