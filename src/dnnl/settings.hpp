#pragma once

#include <chrono>
#include <string>

#include "lanewise/plan.hpp"

// What the environment and the process-wide calls have set.
namespace lanewise::adapter {

// With the target that ONEDNN_MAX_CPU_ISA allows. The first call fixes that.
const PlanOptions& plan_options();

// LANEWISE_DNNL_WINOGRAD.
bool direct_allows_winograd();

// What ONEDNN_VERBOSE may ask for.
enum class Trace : unsigned { errors = 1, executions = 2, creations = 4 };
bool traces(Trace what);

using Clock = std::chrono::steady_clock;

// Prints one line of ONEDNN_VERBOSE, which ends with the milliseconds since `started`.
void trace(const char* event, const std::string& what, Clock::time_point started);

}  // namespace lanewise::adapter
