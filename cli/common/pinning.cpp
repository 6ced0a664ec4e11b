#include "common/pinning.hpp"

#include <fmt/core.h>

#include <cstdlib>
#include <fstream>
#include <vector>

#include "lanewise/executor.hpp"

namespace lanewise::cli {
namespace {

bool is_first_of_its_core(int cpu) {
    int first = cpu;
    std::ifstream(
        fmt::format("/sys/devices/system/cpu/cpu{}/topology/thread_siblings_list", cpu)) >>
        first;
    return first == cpu;
}

// A mask for each allowed CPU. One of every core comes before any that share a core.
std::vector<cpu_set_t> single_cpus(const cpu_set_t& allowed) {
    std::vector<cpu_set_t> masks;
    for (const bool first : {true, false}) {
        for (int cpu = 0; cpu < CPU_SETSIZE; ++cpu) {
            if (!CPU_ISSET(cpu, &allowed) || is_first_of_its_core(cpu) != first) continue;
            cpu_set_t& mask = masks.emplace_back();
            CPU_SET(cpu, &mask);
        }
    }
    return masks;
}

void set_affinities(std::vector<cpu_set_t> masks) {
    const auto threads = static_cast<int>(masks.size());
    const auto set = [](void* context, int worker) noexcept {
        sched_setaffinity(0, sizeof(cpu_set_t), static_cast<cpu_set_t*>(context) + worker);
    };
    OpenMpExecutor(threads).run(threads, {set, masks.data()});
}

}  // namespace

Pinning::Pinning(int threads) {
    for (const char* name : {"OMP_PROC_BIND", "OMP_PLACES", "GOMP_CPU_AFFINITY"}) {
        if (std::getenv(name) != nullptr) return;
    }
    if (threads < 2 || sched_getaffinity(0, sizeof allowed_, &allowed_) != 0) return;
    if (threads > CPU_COUNT(&allowed_)) return;

    std::vector<cpu_set_t> masks = single_cpus(allowed_);
    masks.resize(threads);
    set_affinities(std::move(masks));
    pinned_ = threads;
}

Pinning::~Pinning() {
    if (pinned_ > 0) set_affinities(std::vector<cpu_set_t>(pinned_, allowed_));
}

}  // namespace lanewise::cli
