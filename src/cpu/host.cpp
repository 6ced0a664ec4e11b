#include "cpu/host.hpp"

#include <sched.h>

#include <array>
#include <bit>
#include <cstdlib>
#include <fstream>
#include <thread>

#include "core/first_line.hpp"
#include "core/text.hpp"

namespace lanewise::cpu {
namespace {

// From sysfs, which is right where CPUID's leaves and sysconf are not.
Caches read_caches() {
    Caches caches{.l1 = 32 << 10, .l2 = 512 << 10, .l3 = 0};
    for (int index = 0;; ++index) {
        const std::string folder = text("/sys/devices/system/cpu/cpu0/cache/index{}/", index);
        const std::string level = first_line(folder + "level");
        if (level.empty()) return caches;
        const Index bytes = std::strtoll(first_line(folder + "size").c_str(), nullptr, 10) << 10;
        if (bytes <= 0 || first_line(folder + "type") == "Instruction") continue;
        if (level == "1") caches.l1 = bytes;
        if (level == "2") caches.l2 = bytes;
        if (level != "3") continue;
        Index sharers = 0;
        for (const char digit : first_line(folder + "shared_cpu_map"))
            sharers += std::popcount(std::strtoul(std::array{digit, '\0'}.data(), nullptr, 16));
        caches.l3 = bytes;
        caches.all_l3 = bytes * ceil_div(std::max(std::thread::hardware_concurrency(), 1U),
                                         std::max<Index>(sharers, 1));
    }
}

}  // namespace

const Caches& host_caches() {
    static const Caches caches = read_caches();
    return caches;
}

std::string host_cpu_name() {
    std::ifstream file("/proc/cpuinfo");
    for (std::string line; std::getline(file, line);) {
        const std::size_t value = line.find(": ");
        if (value == std::string::npos) continue;
        if (line.starts_with("model name")) return line.substr(value + 2);
        if (line.starts_with("CPU part")) return "Arm part " + line.substr(value + 2);
    }
    return "unknown";
}

int host_cores() {
    cpu_set_t allowed;
    if (sched_getaffinity(0, sizeof allowed, &allowed) == 0) return CPU_COUNT(&allowed);
    return std::max(1, static_cast<int>(std::thread::hardware_concurrency()));
}

}  // namespace lanewise::cpu
