#pragma once

#include <string>

#include "lanewise/machine.hpp"

namespace lanewise::cli {

// The target of this name, or the default one if that is empty. Throws if there is none.
const TargetInfo& find_target(const Machine& host, const std::string& name);

// Its name. Throws also if this CPU cannot run it.
std::string runnable_target(const Machine& host, const std::string& name);

}  // namespace lanewise::cli
