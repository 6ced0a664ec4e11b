// Times workloads on Lanewise and on oneDNN. README.md has the method.

#include <algorithm>
#include <cmath>
#include <cstdio>
#include <limits>

#include "common/command_line.hpp"
#include "common/fail.hpp"
#include "common/json.hpp"
#include "common/pinning.hpp"
#include "common/report.hpp"
#include "common/targets.hpp"
#include "common/timing.hpp"
#include "lanewise/machine.hpp"
#include "peer.hpp"

namespace lanewise::bench {
namespace {

using namespace cli;

constexpr double quick_seconds = 0.1;
constexpr double not_measured = std::numeric_limits<double>::quiet_NaN();

struct Options {
    std::vector<std::string> arguments;
    std::vector<int> threads;
    PlanOptions plan;
    double seconds = 0.6;
    bool quick = false;
    bool json = false;
};

struct Result {
    std::string error;
    std::string unsupported;  // Why oneDNN cannot compute it.
    std::string strategy;
    std::string implementation;
    Effort effort;
    double difference = not_measured;
    double ours = not_measured;
    double theirs = not_measured;
};

void race(const Problem& problem, const Trial& trial, double seconds, Result& result) {
    const std::list<Trial> copies = cold_copies(problem, trial);
    const Work ours = in_turn(trial, copies);
    try {
        Peer peer(problem, trial.plan());
        peer.bind(trial.tensors());
        result.implementation = peer.implementation();
        result.difference = peer.check_against(trial, problem.tolerance);
        std::list<Peer> others;
        for (const Trial& copy : copies)
            others.emplace_back(problem, copy.plan()).bind(copy.tensors());
        const std::vector<double> times = best_times({ours, in_turn(peer, others)}, seconds);
        result.ours = times[0];
        result.theirs = times[1];
    } catch (const Unsupported& reason) {
        result.unsupported = reason.what();
        result.ours = best_times({ours}, seconds / 2).front();
    }
}

Result measure(const Problem& problem, const Options& options, int threads) {
    Result result;
    try {
        const Trial trial(problem, options.plan, threads);
        result.strategy = trial.plan().strategy();
        result.effort = Effort(problem, trial.plan());
        race(problem, trial, options.quick ? quick_seconds : options.seconds, result);
    } catch (const std::exception& error) {
        result.error = result.strategy + (result.strategy.empty() ? "" : ": ") + error.what();
    }
    return result;
}

// One workload at one number of threads. A failed line leaves it without a figure. One that oneDNN
// cannot compute is left out of it.
class Table {
public:
    Table(const Workload& workload, const Options& options, int threads)
        : workload_(workload), threads_(threads), width_(problem_width(workload)) {
        if (!options.json) {
            fmt::print("\n{}\n", title());
            print_row("problem", "strategy", "Lanewise", "rate", "oneDNN", "rate", "ratio");
        }
        Peer::set_threads(threads);
        const Pinning pinning(threads);
        const LoadWatch load;
        for (const Problem& problem : workload.problems) {
            const Result result = [&] {
                if (!options.json) return measure(problem, options, threads);
                const Progress progress(lines_.size(), workload.problems.size(), problem.text);
                return measure(problem, options, threads);
            }();
            add(problem, result);
            if (!options.json) print(problem, result);
        }
        if (!options.json && workload.problems.size() > 1) fmt::print("{}\n", figure_text());
        load.warn_if_busy();
    }

    [[nodiscard]] std::size_t failures() const { return failures_; }

    [[nodiscard]] std::string title() const {
        return fmt::format("{}, {}", workload_.name, counted(threads_, "thread"));
    }

    [[nodiscard]] std::string figure_text() const {
        if (failures_ > 0) return fmt::format("no ratio: {} failed", counted(failures_, "line"));
        if (unsupported_ == lines_.size()) return "no ratio: oneDNN can compute no line";
        const std::string method =
            workload_.is_network()
                ? fmt::format("sums by count: {} against {}", time_text(ours_), time_text(theirs_))
                : "geometric mean";
        const std::string without =
            fmt::format(", without {} that oneDNN cannot compute", counted(unsupported_, "line"));
        return fmt::format("ratio {:.2f} ({}){}", figure(), method,
                           unsupported_ > 0 ? without : "");
    }

    [[nodiscard]] Json to_json() const {
        return Json::object({{"workload", workload_.name},
                             {"threads", threads_},
                             {"network", workload_.is_network()},
                             {"ratio", figure()},
                             {"seconds", ours_},
                             {"peer_seconds", theirs_},
                             {"problems", lines_}});
    }

private:
    [[nodiscard]] double figure() const {
        if (workload_.is_network()) return theirs_ / ours_;
        return std::exp(log_ratios_ / static_cast<double>(lines_.size() - unsupported_));
    }

    void add(const Problem& problem, const Result& result) {
        if (!result.unsupported.empty()) {
            ++unsupported_;
            lines_.push_back(Json::object({{"problem", problem.text},
                                           {"strategy", result.strategy},
                                           {"seconds", result.ours},
                                           {"peer_cannot", result.unsupported}}));
            return;
        }
        ours_ += static_cast<double>(problem.count) * result.ours;
        theirs_ += static_cast<double>(problem.count) * result.theirs;
        log_ratios_ += std::log(result.theirs / result.ours);
        if (!result.error.empty()) {
            ++failures_;
            lines_.push_back(Json::object({{"problem", problem.text}, {"error", result.error}}));
            return;
        }
        lines_.push_back(Json::object({{"problem", problem.text},
                                       {"count", problem.count},
                                       {"strategy", result.strategy},
                                       {"peer_implementation", result.implementation},
                                       {"operations", result.effort.operations},
                                       {"bytes", result.effort.bytes},
                                       {"difference", result.difference},
                                       {"seconds", result.ours},
                                       {"peer_seconds", result.theirs},
                                       {"ratio", result.theirs / result.ours}}));
    }

    void print(const Problem& problem, const Result& result) const {
        if (!result.unsupported.empty()) {
            print_row(problem.text, result.strategy, time_text(result.ours),
                      result.effort.rate_text(result.ours), "cannot:", result.unsupported, "");
        } else if (result.error.empty()) {
            print_row(problem.text, result.strategy, time_text(result.ours),
                      result.effort.rate_text(result.ours), time_text(result.theirs),
                      result.effort.rate_text(result.theirs),
                      fmt::format("{:.2f}", result.theirs / result.ours));
        } else {
            fmt::print("{:<{}}  FAILED: {}\n", problem.text, width_, result.error);
        }
        std::fflush(stdout);
    }

    template <class... Cells>
    void print_row(std::string_view problem, const Cells&... cells) const {
        fmt::print("{:<{}}  {:<14} {:>8} {:>14}  {:>8} {:>14}  {:>6}\n", problem, width_, cells...);
    }

    const Workload& workload_;
    int threads_;
    std::size_t width_;
    std::vector<Json> lines_;
    std::size_t failures_ = 0;
    std::size_t unsupported_ = 0;
    double ours_ = 0;
    double theirs_ = 0;
    double log_ratios_ = 0;
};

void compare(const Options& options) {
    const std::vector<Workload> workloads = read_workloads(options.arguments, LANEWISE_WORKLOADS);
    const Machine host = machine();
    const std::string target = runnable_target(host, options.plan.target);
    Peer::match_target(target);

    std::vector<int> thread_counts = options.threads;
    if (thread_counts.empty()) {
        const int all = OpenMpExecutor().threads();
        thread_counts = all > 1 ? std::vector{1, all} : std::vector{1};
    }
    if (!options.json) {
        fmt::print(
            "Lanewise {} ({}) beside {} on {}\nA ratio above 1 means that Lanewise is faster.\n",
            version(), target, Peer::name(), host.cpu);
    }

    std::vector<Table> tables;
    for (const int threads : thread_counts) {
        for (const Workload& workload : workloads) tables.emplace_back(workload, options, threads);
    }

    std::size_t failures = 0;
    std::vector<Json> records;
    std::string summary;
    for (const Table& table : tables) {
        failures += table.failures();
        records.push_back(table.to_json());
        summary += fmt::format("{:<28} {}\n", table.title(), table.figure_text());
    }
    if (options.json) {
        Json::object({{"cpu", host.cpu},
                      {"version", version()},
                      {"target", target},
                      {"peer", Peer::name()},
                      {"workloads", records}})
            .print();
    } else if (tables.size() > 1) {
        fmt::print("\n{}", summary);
    }
    if (failures > 0) fail("{} failed", counted(failures, "line"));
}

}  // namespace
}  // namespace lanewise::bench

int main(int argc, char** argv) {
    using namespace lanewise;
    bench::Options options;
    return cli::run_program(
        "lanewise-compare", "Times operators on Lanewise and on oneDNN.", argc, argv,
        [&](cli::Command command) {
            command.words("arguments", options.arguments,
                          "Workloads, files, problems and key=value; by default all workloads");
            command.option("--threads", options.threads, "By default 1, then all cores");
            command.option("--target", options.plan.target, "Lanewise's; avx2 caps oneDNN too");
            command.option("--strategy", options.plan.strategy, "Forces Lanewise's strategy");
            command.option("--seconds", options.seconds, "The time to spend on a line; 0.6");
            command.flag("--quick", options.quick, "Spends 0.1 s on a line");
            command.flag("--json", options.json, "Prints JSON in place of tables");
            command.footer(
                "Examples:\n"
                "  lanewise-compare resnet50 algorithm=direct --threads 1\n"
                "  lanewise-compare conv ic=64 oc=64 in=56x56 k=3 pad=1 --target avx2");
            command.action([&] { bench::compare(options); });
        });
}
