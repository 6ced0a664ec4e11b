#include "commands.hpp"
#include "common/device_trial.hpp"
#include "common/fail.hpp"
#include "common/json.hpp"
#include "common/report.hpp"
#include "lanewise/machine.hpp"

// `explain` and `bench` with --device.
namespace lanewise::cli {
namespace {

gpu::Device device_of(const Options& options) {
    if (!options.plan.target.empty() || !options.plan.strategy.empty() || options.assembly ||
        options.threads > 0) {
        fail("--device: --target, --strategy, --asm and --threads are for the CPU");
    }
    return gpu::Device(options.device);
}

Json bench_workload(const Workload& workload, const Options& options, const gpu::Queue& queue) {
    constexpr auto row = "{:<{}}  {:>8} {:>16}  {}\n";
    const std::size_t width = problem_width(workload);
    if (!options.json)
        fmt::print(row, "\n" + workload.name, width + 1, "time", "rate", "of a copy's speed");
    std::vector<Json> records;
    double total = 0;
    for (const Problem& given : workload.problems) {
        const Problem problem = for_gpu(given);
        const DeviceTrial trial(problem, queue);
        const Effort effort(problem, trial.host_plan());
        const std::vector<double> times =
            trial.times({[&] { trial.run(); }, [&] { trial.copy(); }}, options.seconds);
        total += static_cast<double>(problem.count) * times[0];
        records.push_back(Json::object({{"problem", problem.text},
                                        {"count", problem.count},
                                        {"strategy", trial.plan().strategy()},
                                        {"operations", effort.operations},
                                        {"bytes", effort.bytes},
                                        {"seconds", times[0]},
                                        {"copy_seconds", times[1]}}));
        if (options.json) continue;
        fmt::print(
            row, problem.text, width, time_text(times[0]), effort.rate_text(times[0]),
            effort.operations > 0 ? "   -" : fmt::format("{:3.0f}%", 100 * times[1] / times[0]));
    }
    if (!options.json && workload.is_network()) fmt::print("sum by count: {}\n", time_text(total));
    return Json::object({{"workload", workload.name}, {"seconds", total}, {"problems", records}});
}

}  // namespace

void explain_on_device(const Options& options) {
    const gpu::Device device = device_of(options);
    std::string text;
    for (const Workload& workload : read_workloads(options.arguments)) {
        for (const Problem& problem : workload.problems) {
            const gpu::Plan plan = plan_for(for_gpu(problem), device);
            text +=
                fmt::format("{}# {}\n{}", text.empty() ? "" : "\n", problem.text, plan.explain());
            if (options.brief) continue;
            for (const gpu::KernelListing& kernel : plan.kernels()) {
                text += fmt::format("\nIR of {0}\n{1}\nsource of {0}, for {2}\n{3}", kernel.name,
                                    kernel.ir, kernel.options, kernel.source);
            }
        }
    }
    fmt::print("{}", text);
}

void bench_on_device(const Options& options) {
    const gpu::Queue queue(device_of(options));
    const gpu::DeviceInfo& info = queue.device().info();
    if (info.runtime == gpu::Runtime::simulator) {
        fail(
            "--device: {} is only a table, and the simulator's times mean nothing; info lists the "
            "devices",
            info.name);
    }
    const std::vector<Workload> workloads = read_workloads(options.arguments);

    // A mistake in the last line should not wait for the others to be timed.
    for (const Workload& workload : workloads) {
        for (const Problem& problem : workload.problems) plan_for(for_gpu(problem), queue.device());
    }
    if (!options.json) fmt::print("{}, {}, table {}\n", info.name, info.model, info.table);
    std::vector<Json> records;
    records.reserve(workloads.size());
    for (const Workload& workload : workloads)
        records.push_back(bench_workload(workload, options, queue));
    if (!options.json) return;
    Json::object({{"version", version()},
                  {"device", info.name},
                  {"model", info.model},
                  {"table", info.table},
                  {"workloads", records}})
        .print();
}

}  // namespace lanewise::cli
