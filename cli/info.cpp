#include <fmt/core.h>

#include "commands.hpp"
#include "common/targets.hpp"
#include "common/timing.hpp"
#include "lanewise/gpu_device.hpp"
#include "roofline.hpp"

namespace lanewise::cli {
namespace {

std::string size_text(std::size_t bytes) {
    constexpr std::size_t mebibyte = std::size_t{1} << 20;
    if (bytes == 0) return "none";
    if (bytes < mebibyte) return fmt::format("{} KiB", bytes / 1024);
    return fmt::format("{:g} MiB", static_cast<double>(bytes) / mebibyte);
}

void print_machine(const Machine& host) {
    fmt::print("Lanewise {}\n\n", version());
    fmt::print("CPU      {}, {}\n", host.cpu, counted(host.cores, "logical core"));
    fmt::print("Caches   L1 {}, L2 {}, L3 {}\n\n", size_text(host.l1_bytes),
               size_text(host.l2_bytes), size_text(host.l3_bytes));

    constexpr auto row = "{:<13}{:<14}{:>4}  {}\n";
    fmt::print(row, "Target", "architecture", "bits", "on this CPU");
    for (const TargetInfo& target : host.targets) {
        const char* const use = target.name == host.default_target ? "runs; the default" : "runs";
        fmt::print(row, target.name, target.architecture.empty() ? "any" : target.architecture,
                   target.vector_bits, target.runnable ? use : "can be explained");
    }
}

void print_devices() {
    constexpr auto row = "{:<18}{:<18}{}\n";
    fmt::print("\n");
    fmt::print(row, "Device", "table", "");
    for (const gpu::DeviceInfo& device : gpu::devices()) {
        const bool is_table = device.runtime == gpu::Runtime::simulator;
        const std::string use = is_table ? "can be explained and simulated" : device.model;
        fmt::print(row, device.name, device.table.empty() ? "-" : device.table,
                   device.refusal.empty() ? use : "unusable: " + device.refusal);
    }
}

Json devices_json() {
    std::vector<Json> devices;
    for (const gpu::DeviceInfo& device : gpu::devices()) {
        devices.push_back(Json::object({{"name", device.name},
                                        {"model", device.model},
                                        {"table", device.table},
                                        {"refusal", device.refusal}}));
    }
    return devices;
}

Json targets_json(const Machine& host) {
    std::vector<Json> targets;
    targets.reserve(host.targets.size());
    for (const TargetInfo& target : host.targets) {
        targets.push_back(Json::object({{"name", target.name},
                                        {"architecture", target.architecture},
                                        {"vector_bits", target.vector_bits},
                                        {"runnable", target.runnable}}));
    }
    return targets;
}

}  // namespace

void info(const Options& options) {
    const Machine host = machine();
    const std::string target = runnable_target(host, options.plan.target);
    const LoadWatch load;
    const Roofline all = Roofline::measure(host, target, options.threads);
    std::vector<Roofline> rooflines{all};
    if (options.threads == 0 && all.threads > 1) {
        rooflines.insert(rooflines.begin(), Roofline::measure(host, target, 1));
    }
    load.warn_if_busy();

    if (!options.json) {
        print_machine(host);
        print_devices();
        fmt::print("\nPeaks of {}, measured\n", target);
        for (const Roofline& roofline : rooflines) {
            fmt::print("{:<13}{}\n", counted(roofline.threads, "thread"), roofline.peaks_text());
        }
        return;
    }

    std::vector<Json> peaks;
    peaks.reserve(rooflines.size());
    for (const Roofline& roofline : rooflines) peaks.push_back(roofline.peaks_json());
    Json::object({{"version", version()},
                  {"cpu", host.cpu},
                  {"cores", host.cores},
                  {"l1_bytes", host.l1_bytes},
                  {"l2_bytes", host.l2_bytes},
                  {"l3_bytes", host.l3_bytes},
                  {"targets", targets_json(host)},
                  {"default_target", host.default_target},
                  {"devices", devices_json()},
                  {"target", target},
                  {"peaks", peaks}})
        .print();
}

}  // namespace lanewise::cli
