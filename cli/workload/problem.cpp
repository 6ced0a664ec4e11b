#include "workload/problem.hpp"

#include "common/fail.hpp"

namespace lanewise::cli {

Plan Problem::plan(const PlanOptions& options) const {
    return at_place(place, [&] { return planner(options); });
}

std::vector<Parameter> Problem::parameters(const Plan& plan) const {
    std::vector<Parameter> all = plan.parameters();
    if (!forward) return all;
    const Plan first = forward({});
    for (Parameter parameter : first.parameters()) {
        if (parameter.role == Role::dst) parameter.role = Role::forward_dst;
        parameter.written = false;
        const Parameter* shared = find(all, parameter.role, parameter.number);
        if (shared == nullptr) {
            all.push_back(parameter);
        } else if (shared->tensor.bytes() != parameter.tensor.bytes()) {
            fail("the forward run and the gradient differ in their {}", name_of(parameter.role));
        }
    }
    return all;
}

const Parameter* find(const std::vector<Parameter>& parameters, Role role, int number) {
    for (const Parameter& parameter : parameters) {
        if (parameter.role == role && parameter.number == number) return &parameter;
    }
    return nullptr;
}

double bytes_of(const std::vector<Parameter>& parameters) {
    double total = 0;
    for (const Parameter& each : parameters) total += static_cast<double>(each.tensor.bytes());
    return total;
}

}  // namespace lanewise::cli
