#include "lanewise/machine.hpp"

#include "core/fail.hpp"
#include "cpu/host.hpp"
#include "cpu/jit/code_cache.hpp"
#include "cpu/jit/target.hpp"
#include "cpu/peaks.hpp"

namespace lanewise {

Machine machine() {
    const cpu::Caches& caches = cpu::host_caches();
    Machine host{
        .cpu = cpu::host_cpu_name(),
        .cores = cpu::host_cores(),
        .l1_bytes = static_cast<std::size_t>(caches.l1),
        .l2_bytes = static_cast<std::size_t>(caches.l2),
        .l3_bytes = static_cast<std::size_t>(caches.l3),
        .targets = {},
        .default_target = jit::find_target({}).name,
    };
    for (const jit::Target& target : jit::targets()) {
        host.targets.push_back({.name = target.name,
                                .architecture = target.architecture,
                                .vector_bits = static_cast<int>(8 * target.vector_bytes()),
                                .runnable = target.runnable});
    }
    return host;
}

Peaks measure_peaks(Executor* executor, std::string_view target) {
    const jit::Target& found = jit::find_target(target);
    if (!found.runnable) unsupported("measure_peaks", "this CPU cannot run {}", found.name);
    OpenMpExecutor standard;
    return cpu::measure_peaks(found, executor != nullptr ? *executor : standard);
}

CodeCacheStatistics code_cache_statistics() { return jit::cache_statistics(); }

void set_code_cache_capacity(std::size_t bytes) { jit::set_cache_capacity(bytes); }

std::string_view version() { return LANEWISE_VERSION; }

}  // namespace lanewise
