#include "api/make_plan.hpp"
#include "cpu/pooling/strategies.hpp"

namespace lanewise {

Plan plan(const Pooling& pooling, const PlanOptions& options) {
    return make_plan(ops::check(pooling), cpu::pooling_strategies(), options);
}

}  // namespace lanewise
