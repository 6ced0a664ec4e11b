#include "api/make_plan.hpp"
#include "cpu/reduction/strategies.hpp"

namespace lanewise {

Plan plan(const Reduction& reduction, const PlanOptions& options) {
    return make_plan(reduction, cpu::reduction_strategies, options);
}

Plan plan(const LayerNormalization& normalization, const PlanOptions& options) {
    return make_plan(normalization, cpu::normalization_strategies, options);
}

Plan plan(const Gradients<LayerNormalization>& gradients, const PlanOptions& options) {
    return make_plan(gradients, cpu::normalization_strategies, options);
}

Plan plan(const RmsNormalization& normalization, const PlanOptions& options) {
    return make_plan(normalization, cpu::normalization_strategies, options);
}

Plan plan(const Gradients<RmsNormalization>& gradients, const PlanOptions& options) {
    return make_plan(gradients, cpu::normalization_strategies, options);
}

Plan plan(const GroupNormalization& normalization, const PlanOptions& options) {
    return make_plan(normalization, cpu::normalization_strategies, options);
}

Plan plan(const Gradients<GroupNormalization>& gradients, const PlanOptions& options) {
    return make_plan(gradients, cpu::normalization_strategies, options);
}

Plan plan(const BatchNormalization& normalization, const PlanOptions& options) {
    return make_plan(normalization, cpu::normalization_strategies, options);
}

Plan plan(const Gradients<BatchNormalization>& gradients, const PlanOptions& options) {
    return make_plan(gradients, cpu::normalization_strategies, options);
}

}  // namespace lanewise
