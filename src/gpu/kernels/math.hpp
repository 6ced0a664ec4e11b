#pragma once

#include "gpu/ir/builder.hpp"
#include "ops/step_math.hpp"

namespace lanewise::gpu {

using Math = ops::StepMath<Builder, Value, Compare>;

}  // namespace lanewise::gpu
