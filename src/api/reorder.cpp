#include "api/make_plan.hpp"
#include "cpu/reorder/strategies.hpp"

namespace lanewise {

Plan plan(const Reorder& reorder, const PlanOptions& options) {
    return make_plan(ops::check(reorder), cpu::reorder_strategies(), options);
}

}  // namespace lanewise
