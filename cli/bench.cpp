#include <fmt/core.h>

#include <cmath>
#include <cstring>

#include "commands.hpp"
#include "common/pinning.hpp"
#include "common/targets.hpp"
#include "common/timing.hpp"
#include "common/trial.hpp"
#include "lanewise/reorder.hpp"
#include "roofline.hpp"

namespace lanewise::cli {
namespace {

struct Result {
    std::string strategy;
    Effort effort;
    Bound bound;
    double seconds = 0;
};

// Reads and writes so many bytes in all, in a share for each thread.
class Memcpy {
public:
    Memcpy(double bytes, int threads)
        : src_(Buffer::random(Tensor::dense(u8, {static_cast<std::int64_t>(bytes / 2)}), 1)),
          dst_(src_.bytes().size()),
          threads_(threads),
          executor_(threads) {}

    void run() {
        const auto copy = [](void* context, int worker) noexcept {
            const Memcpy& self = *static_cast<Memcpy*>(context);
            const auto edge = [&](int share) {
                return self.src_.bytes().size() * share / self.threads_;
            };
            std::memcpy(self.dst_.data() + edge(worker), self.src_.data() + edge(worker),
                        edge(worker + 1) - edge(worker));
        };
        executor_.run(threads_, {copy, this});
    }

private:
    Buffer src_;
    Buffer dst_;
    int threads_;  // Inside a parallel region, the executor would answer 1.
    OpenMpExecutor executor_;
};

Result measure(const Problem& problem, const Options& options, const Roofline& roofline) {
    const Trial trial(problem, options.plan, roofline.threads);
    const std::list<Trial> copies = cold_copies(problem, trial);
    const Effort effort(problem, trial.plan());
    Result result{std::string(trial.plan().strategy()), effort, roofline.bound(effort)};
    std::vector<Work> contenders{in_turn(trial, copies)};
    std::optional<Memcpy> copy;
    if (problem.as<Reorder>() != nullptr) {
        copy.emplace(effort.bytes, roofline.threads);
        contenders.emplace_back([&] { copy->run(); });
    }
    const std::vector<double> times = best_times(contenders, options.seconds);
    result.seconds = times.front();
    if (copy) result.bound = {times.back(), "memcpy"};
    return result;
}

template <class... Cells>
void print_row(std::size_t width, std::string_view problem, const Cells&... cells) {
    fmt::print("{:<{}}  {:<14} {:>8} {:>14}  {}\n", problem, width, cells...);
}

void print(std::size_t width, const Problem& problem, const Result& result) {
    const double share = result.bound.seconds / result.seconds;
    print_row(
        width, problem.text, result.strategy, time_text(result.seconds),
        result.effort.rate_text(result.seconds),
        std::isnan(share) ? "   -" : fmt::format("{:3.0f}% of {}", 100 * share, result.bound.name));
}

Json to_json(const Problem& problem, const Result& result) {
    return Json::object({{"problem", problem.text},
                         {"count", problem.count},
                         {"strategy", result.strategy},
                         {"operations", result.effort.operations},
                         {"bytes", result.effort.bytes},
                         {"seconds", result.seconds},
                         {"roofline_share", result.bound.seconds / result.seconds},
                         {"bound", result.bound.name}});
}

// Prints its table as it goes, unless JSON is asked for.
Json bench_workload(const Workload& workload, const Options& options, const Roofline& roofline) {
    const std::size_t width = problem_width(workload);
    if (!options.json) {
        fmt::print("\n");
        print_row(width, workload.name, "strategy", "time", "rate", "roofline");
    }

    std::vector<Json> records;
    double total = 0;
    for (const Problem& problem : workload.problems) {
        const Result result = [&] {
            const Progress progress(records.size(), workload.problems.size(), problem.text);
            return measure(problem, options, roofline);
        }();
        total += static_cast<double>(problem.count) * result.seconds;
        records.push_back(to_json(problem, result));
        if (!options.json) print(width, problem, result);
    }
    if (!options.json && workload.is_network()) fmt::print("sum by count: {}\n", time_text(total));
    return Json::object({{"workload", workload.name}, {"seconds", total}, {"problems", records}});
}

}  // namespace

void bench(const Options& options) {
    if (!options.device.empty()) return bench_on_device(options);
    const Machine host = machine();
    const std::string target = runnable_target(host, options.plan.target);
    const std::vector<Workload> workloads = read_workloads(options.arguments);

    // A mistake in the last line should not wait for the others to be timed.
    for (const Workload& workload : workloads) {
        for (const Problem& problem : workload.problems) {
            Tensors::check(problem, problem.plan(options.plan));
        }
    }

    const LoadWatch load;
    const Roofline roofline = Roofline::measure(host, target, options.threads);
    if (!options.json) {
        fmt::print("{}, {}, {}\npeaks: {}\n", host.cpu, target, counted(roofline.threads, "thread"),
                   roofline.peaks_text());
    }
    const Pinning pinning(roofline.threads);
    std::vector<Json> records;
    records.reserve(workloads.size());
    for (const Workload& workload : workloads) {
        records.push_back(bench_workload(workload, options, roofline));
    }
    load.warn_if_busy();
    if (options.json) {
        Json::object({{"version", version()},
                      {"cpu", host.cpu},
                      {"target", target},
                      {"peaks", roofline.peaks_json()},
                      {"workloads", records}})
            .print();
    }
}

}  // namespace lanewise::cli
