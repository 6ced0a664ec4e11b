#pragma once

#include <functional>

#include "common/trial.hpp"

namespace lanewise::cli {

// Runs both sides on the same tensors, and compares the results of the `roles`. Returns the largest
// difference beyond one step of a narrow type, over the tensor's largest magnitude. Throws if that
// exceeds `tolerance`, or if there is a NaN. With a tolerance of 0 the results must be equal.
double check_agreement(const Tensors& tensors, const std::vector<Role>& roles, double tolerance,
                       const std::function<void()>& ours, const std::function<void()>& theirs);

}  // namespace lanewise::cli
