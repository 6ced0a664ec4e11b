#include "roofline.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <limits>

#include "common/pinning.hpp"

namespace lanewise::cli {

Roofline Roofline::measure(const Machine& host, const std::string& target, int threads) {
    OpenMpExecutor executor = threads > 0 ? OpenMpExecutor(threads) : OpenMpExecutor();
    const Pinning pinning(executor.threads());
    return {host, executor.threads(), measure_peaks(&executor, target)};
}

Bound Roofline::bound(const Effort& effort) const {
    if (effort.integers && effort.operations > 0) {
        return {std::numeric_limits<double>::quiet_NaN(), ""};
    }

    const auto beyond = [&](std::size_t held) {
        return effort.bytes - (effort.cold ? 0 : static_cast<double>(held));
    };
    const std::size_t l1 = host.l1_bytes * threads;
    const std::size_t l2 = host.l2_bytes * threads;
    return std::ranges::max(
        {Bound{effort.operations / peaks.f32_flops, "f32"},
         Bound{effort.bytes / peaks.l1_bandwidth, "L1"},
         Bound{beyond(l1) / peaks.l2_bandwidth, "L2"}, Bound{beyond(l2) / peaks.l3_bandwidth, "L3"},
         Bound{beyond(l2 + host.l3_bytes) / peaks.memory_bandwidth, "memory"}},
        {}, &Bound::seconds);
}

std::string Roofline::peaks_text() const {
    return fmt::format(
        "f32 {:.1f} GFLOP/s; reads from L1 {:.1f}, L2 {:.1f}, L3 {:.1f}, memory {:.1f} GB/s",
        peaks.f32_flops / 1e9, peaks.l1_bandwidth / 1e9, peaks.l2_bandwidth / 1e9,
        peaks.l3_bandwidth / 1e9, peaks.memory_bandwidth / 1e9);
}

Json Roofline::peaks_json() const {
    return Json::object({{"threads", threads},
                         {"f32_flops", peaks.f32_flops},
                         {"l1_bandwidth", peaks.l1_bandwidth},
                         {"l2_bandwidth", peaks.l2_bandwidth},
                         {"l3_bandwidth", peaks.l3_bandwidth},
                         {"memory_bandwidth", peaks.memory_bandwidth}});
}

}  // namespace lanewise::cli
