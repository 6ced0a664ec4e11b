#pragma once

#include <memory>
#include <string>

#include "cpu/jit/kernel.hpp"
#include "lanewise/machine.hpp"

namespace lanewise::jit {

// The kernel of this name for this target, generated if the process's cache lacks it. The name is
// the key, so it must tell apart any two generators that differ. Safe on any thread and after fork.
std::shared_ptr<const Kernel> fetch_kernel(const Target& target, std::string name,
                                           Generator generator);

CodeCacheStatistics cache_statistics();
void set_cache_capacity(std::size_t bytes);

}  // namespace lanewise::jit
